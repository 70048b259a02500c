// Learning curves: of the selection, and of a few trials by themselves.

import { computed } from "@preact/signals";
import { sum } from "d3-array";
import { areCurvesComing, pointsAmong } from "../data/curves";
import { acrossSweeps, byConfiguration, configurationOf, isRanked, objectives, type Trial } from "../data/store";
import { Choice, Toggle } from "../panels/controls";
import { axesReset, Figure } from "../plot/Figure";
import type { LegendEntry, Scene } from "../plot/scene";
import { change, setting, settingsUnder } from "../view/address";
import { colouring, seriesColour } from "../view/colouring";
import { counted, formatCount } from "../view/format";
import { sampled } from "../view/sample";
import { selected } from "../view/selection";
import { STATE_COLOURS } from "../view/theme";
import { chosen, trials } from "../view/trials";
import { isAgainstTime, smoothing, traceOf } from "./curveLines";
import { curveMarks, curveScene } from "./curveMarks";

const MOST_CURVES = 200;
const BEST_CURVES = 50;
const RUNNING_CURVES = 100;
const LEADERS = 3;

export const curveMetrics = computed(() => {
  const names = acrossSweeps((summary) => summary.about.curves);
  const leading = objectives.value.map((objective) => objective.name).filter((name) => names.includes(name));
  return [...new Set([...leading, ...names])];
});

const hasReps = computed(() => trials.value.some((trial) => Number(trial.fields.rep) > 0));

/** Returns a trial's name, after its configuration's place in the ranking. */
export function rankedName(trial: Trial, name = trial.name): string {
  const rank = configurationOf(trial)?.rank;
  return rank ? `#${rank} ${name}` : name;
}

function isRunning(reps: Trial[]): boolean {
  return reps.some((trial) => trial.state === "running");
}

/** Returns the curves that there is room for: the best, those that still grow, and a sample of the rest. */
function withinRoom(all: Trial[][]): Trial[][] {
  const firstOf = (groups: Trial[][]) => groups.map((reps) => reps[0] as Trial);
  const wanted = [...all.slice(0, BEST_CURVES), ...all.filter(isRunning).slice(0, RUNNING_CURVES)];
  const kept = new Set(sampled(firstOf(all), MOST_CURVES, firstOf(wanted)));
  return all.filter((reps) => kept.has(reps[0] as Trial));
}

function drawSelection(metric: string): Scene {
  const asBands = hasReps.value && setting("reps") !== "lines";
  const reporting = selected.value.filter((trial) => Object.hasOwn(trial.metrics, metric));
  const all = asBands ? byConfiguration(reporting) : reporting.map((trial) => [trial]);
  const shown = withinRoom(all);
  const points = pointsAmong(sum(shown, (reps) => reps.length));
  const tracesOf = (members: Trial[]) => members.flatMap((trial) => traceOf(trial, metric, points) ?? []);
  const groups = shown.map(tracesOf).filter((reps) => reps.length);
  const singledOut = chosen.value.length
    ? chosen.value.map((trial) => tracesOf([trial]))
    : groups.slice(0, colouring.value.hasGroups ? 1 : LEADERS).filter((reps) => reps[0] && isRanked(reps[0].trial));
  const { of: colourOf, legend: colours, hasGroups } = colouring.value;
  const isFew = groups.length <= 30;
  const marks = groups
    .filter((reps) => !singledOut.includes(reps))
    .reverse()
    .flatMap((reps) => {
      const members = reps.map((each) => each.trial);
      const colour = colourOf(members[0] as Trial);
      if (!isRunning(members)) return curveMarks(reps, colour, 1, isFew ? 0.85 : 0.5);
      // Its rank says little yet, and it is what the user of a live page watches.
      return curveMarks(reps, hasGroups ? colour : STATE_COLOURS.running, 1.5, 1);
    });
  const legend: LegendEntry[] = [];
  for (const [index, reps] of [...singledOut.entries()].reverse()) {
    const trial = reps[0]?.trial;
    if (!trial) continue;
    const colour = highlightColour(index);
    marks.push(...curveMarks(reps, colour, 2.4, 1));
    const name = reps.length > 1 ? `${trial.name} and ${counted(reps.length - 1, "more rep")}` : trial.name;
    legend.unshift({ label: rankedName(trial, name), colour, shape: "line", trial });
  }
  const notes = [];
  if (groups.length < all.length && !areCurvesComing()) {
    const remedy = shown.length < all.length ? "narrow the selection to see others" : "the live view has the others";
    notes.push(`${groups.length} of ${formatCount(all.length)} curves are drawn, the best among them; ${remedy}.`);
  }
  if (asBands) {
    notes.push("A line is the mean of a configuration's reps, and its band runs from the least to the greatest.");
  }
  return curveScene(metric, groups.flat(), marks, [...legend, ...(hasGroups ? colours : [])], notes);
}

/** The chosen trials have the colours of their comparison, and the leaders warm ones that the ranks do not use. */
function highlightColour(index: number): string {
  return chosen.value.length ? seriesColour(index) : (["ink", "#e07b00", "#cc6fa8"][index] as string);
}

const trialPlotSettings = settingsUnder("curves");

/** The choices that all plots of curves share. */
export function CurveControls() {
  function setAgainst(against: string) {
    const zooms = trialPlotSettings.value
      .filter(([key]) => key.endsWith(".zoom-x"))
      .map(([key]) => [`curves${key}`, ""]);
    change({ against: against === "time" ? against : "", ...Object.fromEntries(zooms) });
  }
  return (
    <>
      <Choice
        label="against"
        value={isAgainstTime() ? "time" : "step"}
        options={[
          ["step", "step"],
          ["time", "time"],
        ]}
        onChange={setAgainst}
      />
      <label class="choice">
        <span>smoothing</span>
        <input
          type="range"
          aria-label="smoothing"
          min="0"
          max="0.99"
          step="0.01"
          value={smoothing()}
          onInput={({ currentTarget }) => change({ smoothing: currentTarget.valueAsNumber ? currentTarget.value : "" })}
        />
        <span class="amount">{smoothing().toFixed(2)}</span>
      </label>
    </>
  );
}

const shownMetric = computed(() => {
  const metrics = curveMetrics.value;
  return metrics.find((name) => name === setting("metric")) ?? (metrics[0] as string);
});

export function Curves() {
  const metrics = curveMetrics.value;
  const metric = shownMetric.value;
  return (
    <Figure
      name="curves"
      title={`Learning curves of ${metric}`}
      draw={() => drawSelection(metric)}
      height={300}
      subject={{ metric }}
      tools={metrics.length > 1 && <Toggle name="all-metrics" label="All metrics" />}
    >
      <Choice
        label="metric"
        value={metric}
        options={metrics.map((name) => [name, name])}
        onChange={(metric) => change({ metric, ...axesReset("curves") })}
      />
      <CurveControls />
      {hasReps.value && (
        <Choice
          label="reps"
          value={setting("reps") || "band"}
          options={[
            ["band", "as a band"],
            ["lines", "as lines"],
          ]}
          onChange={(reps) => change({ reps })}
        />
      )}
    </Figure>
  );
}

/** The curves of each other metric, on request. */
export function FurtherCurves() {
  const others = curveMetrics.value.filter((metric) => metric !== shownMetric.value);
  if (!(setting("all-metrics") && others.length)) return null;
  return (
    <div class="wide grid medium">
      {others.map((metric) => (
        <Figure key={metric} name={`curves:${metric}`} title={metric} draw={() => drawSelection(metric)} height={230} />
      ))}
    </div>
  );
}
