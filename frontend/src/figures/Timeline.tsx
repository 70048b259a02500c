// Each attempt as a bar in time, on as few lanes as can hold them.

import { computed } from "@preact/signals";
import { max } from "d3-array";
import { now, sweeps, type Trial } from "../data/store";
import { Figure } from "../plot/Figure";
import type { Mark, Scene } from "../plot/scene";
import { byState } from "../view/colouring";
import { formatSeconds, timeUnit } from "../view/format";
import { selected } from "../view/selection";
import { STATE_COLOURS } from "../view/theme";
import { trials } from "../view/trials";

interface Bar {
  trial: Trial;
  attempt: number;
  /** Seconds since its sweep's first attempt began. */
  from: number;
  to: number;
  lane: number;
}

function barsOf(members: Trial[], firstLane: number): Bar[] {
  const latest = now.value ?? max(members, (trial) => max(trial.attempts, ([start, end]) => end ?? start ?? 0)) ?? 0;
  const bars = members.flatMap((trial) =>
    trial.attempts.flatMap(([from, end], attempt) =>
      from === null ? [] : [{ trial, attempt, from, to: end ?? Math.max(latest, from), lane: 0 }],
    ),
  );
  bars.sort((one, other) => one.from - other.from);
  const origin = bars[0]?.from ?? 0;
  const freeAt: number[] = [];
  for (const bar of bars) {
    bar.from -= origin;
    bar.to -= origin;
    const free = freeAt.findIndex((time) => time <= bar.from);
    const lane = free < 0 ? freeAt.length : free;
    freeAt[lane] = bar.to;
    bar.lane = firstLane + lane;
  }
  return bars;
}

const allBars = computed(() => {
  let bars: Bar[] = [];
  for (const sweep of sweeps.value) {
    const members = trials.value.filter((trial) => trial.sweep === sweep);
    bars = bars.concat(barsOf(members, (max(bars, (bar) => bar.lane) ?? 0) + 1));
  }
  return bars;
});

function draw(): Scene {
  const bars = allBars.value;
  const inSelection = new Set(selected.value);
  const [unit, seconds] = timeUnit(max(bars, (bar) => bar.to) ?? 0);
  const marks = bars.map(
    ({ trial, attempt, from, to, lane }): Mark => ({
      type: "box",
      x: [from / seconds, to / seconds],
      y: [lane - 0.36, lane + 0.36],
      spread: bars.length < 500 ? -0.5 : 0,
      colour: inSelection.has(trial) ? STATE_COLOURS[trial.state] : "faint",
      trial,
      remark: `Attempt ${attempt + 1}, ${formatSeconds(to - from)}.`,
    }),
  );
  const apart = sweeps.value.length > 1 ? " Each sweep has its own lanes, and counts from its own start." : "";
  return {
    x: { title: `${unit} since the first trial` },
    y: { title: "worker", wholeNumbers: true, fixed: true },
    marks,
    legend: byState(trials.value).legend,
    caption: `A bar is one attempt, in the colour of its trial's state. Gaps are time in which a worker was idle.${apart}`,
    absence: "No attempt has run yet.",
  };
}

export function Timeline() {
  return <Figure name="timeline" title="Workers" draw={draw} height={200} wide />;
}
