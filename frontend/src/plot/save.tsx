// Saving a figure as SVG. It is always drawn for a white page, whatever the theme on the screen.

import { render } from "preact";
import { download } from "../view/download";
import { shortened } from "../view/format";
import { LIGHT, resolveColour } from "../view/theme";
import { CHARACTER_WIDTH, type Frame } from "./frame";
import { Axes, Labels, Paths, Swatch } from "./Svg";
import type { LegendEntry, Scene } from "./scene";

const MARGIN = 12;
const LINE_HEIGHT = 18;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what XML cannot hold
const NOT_IN_XML = /[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g;

/** Places the entries in rows that fit a width. */
function flowed(entries: LegendEntry[], width: number) {
  let x = 0;
  let row = 0;
  return entries.map((entry) => {
    const label = shortened(entry.label, (width - 28) / CHARACTER_WIDTH);
    const length = label.length * CHARACTER_WIDTH + 28;
    if (x > 0 && x + length > width) {
      x = 0;
      row++;
    }
    x += length;
    return { ...entry, label, x: x - length, row };
  });
}

export function saveSvg(name: string, title: string, scene: Scene, frame: Frame): void {
  const legend = flowed(scene.legend ?? [], frame.width);
  const plotTop = MARGIN + 24 + LINE_HEIGHT * ((legend.at(-1)?.row ?? -1) + 1);
  const width = frame.width + 2 * MARGIN;
  const height = plotTop + frame.height + MARGIN;
  const holder = document.createElement("div");
  render(
    <svg width={width} height={height} viewBox={`0 0 ${width} ${height}`} font-family="Helvetica, Arial, sans-serif">
      <title>{title}</title>
      <desc>{scene.caption}</desc>
      <rect width={width} height={height} fill={LIGHT.paper} />
      <text x={MARGIN} y={MARGIN + 12} font-size="14" font-weight="600" fill={LIGHT.ink}>
        {title}
      </text>
      {legend.map(({ label, colour, shape, x, row }) => (
        <g key={label} transform={`translate(${MARGIN + 6 + x} ${MARGIN + 32 + row * LINE_HEIGHT})`}>
          <Swatch shape={shape} colour={resolveColour(colour, LIGHT)} />
          <text x="10" y="4" font-size="11" fill={LIGHT.ink}>
            {label}
          </text>
        </g>
      ))}
      <g transform={`translate(${MARGIN} ${plotTop})`}>
        <Axes frame={frame} theme={LIGHT} />
        <Paths marks={scene.marks} frame={frame} theme={LIGHT} />
        <Labels marks={scene.marks} frame={frame} theme={LIGHT} />
      </g>
    </svg>,
    holder,
  );
  const text = new XMLSerializer().serializeToString(holder.firstChild as Node).replace(NOT_IN_XML, "\ufffd");
  download(`${name}.svg`, new Blob([text], { type: "image/svg+xml" }));
}
