// Bundles the front end into the Python package. With --check, it fails if the committed bundle is out of date.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "dashboard" },
    { in: "src/styles/index.css", out: "dashboard" },
  ],
  outdir: "../src/besom/dashboard/assets",
  bundle: true,
  minify: true,
  lineLimit: 400,
  target: ["chrome111", "firefox115", "safari17"],
  legalComments: "none",
  metafile: true,
  write: false,
});

/** The licence of each library in the bundle. They travel with every page, since pages are passed on. */
function notices() {
  const paths = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
  const names = paths.map((path) => path.match(/node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1]).filter(Boolean);
  const texts = [...new Set(names)].sort().map((name) => {
    const file = readdirSync(`node_modules/${name}`).find((each) => /^licen[cs]e/i.test(each));
    return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8").trim()}`;
  });
  return `/* Built from frontend/ by \`make frontend\`. It includes these libraries:\n\n${texts.join("\n\n---\n\n")}\n*/\n`;
}

for (const { path, text } of outputFiles) {
  const content = path.endsWith(".js") ? notices() + text : text;
  if (!process.argv.includes("--check")) {
    writeFileSync(path, content);
  } else if (readFileSync(path, "utf8") !== content) {
    console.error(`${path} is out of date; run \`make frontend\``);
    process.exitCode = 1;
  }
}
