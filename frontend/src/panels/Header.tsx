// The top of the page: what the sweep is, and whether the page is current.

import { isTrusted, outage } from "../data/server";
import { isLive, sweeps } from "../data/store";
import { change } from "../view/address";
import { isDark } from "../view/theme";
import { WorkersForm } from "./Actions";
import { Dot, IconButton } from "./controls";

function status(): { text: string; colour: string } {
  const isRunning = sweeps.value.some((sweep) => sweep.summary.running);
  if (!isLive.value)
    return { text: isRunning ? "Saved while it was still running" : "Saved report", colour: "var(--faint)" };
  if (outage.value) return { text: "Not current", colour: "var(--failed)" };
  const access = isTrusted.value ? "" : " · read-only";
  if (isRunning) return { text: `Live · still running${access}`, colour: "var(--running)" };
  return { text: `Live · no run under way${access}`, colour: "var(--muted)" };
}

export function Header() {
  const all = sweeps.value;
  const only = all.length === 1 ? all[0] : undefined;
  const { text, colour } = status();
  return (
    <header class="masthead">
      <div>
        <p class="eyebrow">{only ? "besom sweep" : `${all.length} besom sweeps`}</p>
        <h1>{only ? only.summary.about.name || only.label : all.map((sweep) => sweep.label).join(" · ")}</h1>
        {only && <p class="facts">{only.summary.facts.join(" · ")}</p>}
      </div>
      <div class="status">
        {only?.summary.running && <WorkersForm sweep={only} />}
        <span class="pill" role="status">
          <Dot colour={colour} />
          {text}
        </span>
        <IconButton
          icon="theme"
          label={isDark.value ? "Use the light theme" : "Use the dark theme"}
          onClick={() => change({ theme: isDark.value ? "light" : "dark" })}
        />
      </div>
    </header>
  );
}

export function OutageBanner() {
  const lost = outage.value;
  if (!lost) return null;
  return (
    <p class="outage" role="alert">
      {lost.reason}. The page shows the sweep as of {lost.since.toLocaleTimeString()}, and keeps trying.
    </p>
  );
}
