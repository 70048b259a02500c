// Learning curves: of the selection, and of a few trials by themselves.

import { computed } from "@preact/signals";
import { extent } from "d3-array";
import { areCurvesComing, COARSE, FINE } from "../data/curves";
import {
  acrossSweeps,
  byConfiguration,
  configurationOf,
  isLive,
  isRanked,
  objectives,
  type Trial,
} from "../data/store";
import { isDrawable } from "../data/values";
import { Choice } from "../panels/controls";
import { axesReset, Figure } from "../plot/Figure";
import { type LegendEntry, type Mark, type Scene, thinned } from "../plot/scene";
import { change, setting, settingsUnder } from "../view/address";
import { byState, colouring, seriesColour } from "../view/colouring";
import { needsLog } from "../view/dimensions";
import { counted, formatCount } from "../view/format";
import { selected } from "../view/selection";
import { STATE_COLOURS } from "../view/theme";
import { chosen, trials } from "../view/trials";
import { isAgainstTime, joinedReps, smoothing, type Trace, traceOf } from "./curveLines";

const MOST_CURVES = 200;
const BEST_CURVES = 50;
const LEADERS = 3;
const ENDED_EARLY = ["stopped", "failed", "diverged"];

export const curveMetrics = computed(() => {
  const names = acrossSweeps((summary) => summary.about.curves);
  const leading = objectives.value.map((objective) => objective.name).filter((name) => names.includes(name));
  return [...new Set([...leading, ...names])];
});

const hasReps = computed(() => trials.value.some((trial) => Number(trial.fields.rep) > 0));

function endMark({ trial, xs, ys }: Trace): Mark[] {
  const last = ys.findLastIndex(isDrawable);
  if (last < 0 || !ENDED_EARLY.includes(trial.state)) return [];
  const place = { x: xs[last] as number, y: ys[last] as number };
  return [
    {
      type: "point",
      ...place,
      radius: 3,
      shape: "cross",
      colour: STATE_COLOURS[trial.state],
      trial,
      remark: trial.why,
    },
  ];
}

/** Returns the marks of one curve, or of the reps of one configuration as a band around their mean. */
function curveMarks(reps: Trace[], colour: string, width: number, opacity: number): Mark[] {
  const [first] = reps;
  if (!first) return [];
  const { trial, xs, ys, raw } = first;
  if (reps.length > 1) {
    const { xs, means, lows, highs } = joinedReps(reps);
    const all = { reps: reps.map((each) => each.trial), remark: `The mean of ${counted(reps.length, "rep")}.` };
    return [
      { type: "band", xs, lows, highs, colour, opacity: 0.22 * opacity },
      { type: "line", xs, ys: means, colour, width, opacity, trial, ...all },
    ];
  }
  if (xs.length === 1)
    return [{ type: "point", x: xs[0] as number, y: ys[0] as number, radius: 2.5, colour, opacity, trial }];
  const unsmoothed: Mark[] =
    raw !== ys && width > 1.5 ? [{ type: "line", xs, ys: raw, colour, width: 1, opacity: 0.25 }] : [];
  return [...unsmoothed, { type: "line", xs, ys, colour, width, opacity, trial }];
}

function curveScene(metric: string, traces: Trace[], marks: Mark[], legend: LegendEntry[], notes: string[]): Scene {
  const [low = 0, high = 0] = extent(traces.flatMap((trace) => extent(trace.ys.filter(isDrawable)) as number[]));
  const endings = byState(traces.map((trace) => trace.trial)).legend.filter((entry) =>
    ENDED_EARLY.includes(entry.label),
  );
  const thinning = traces.some((trace) => trace.isThinned) ? ["Long curves are thinned."] : [];
  const missing = isLive.value
    ? "There is no curve of this metric."
    : "This file has no curve of this metric for these trials.";
  return {
    x: { title: isAgainstTime() ? "seconds of training" : "step" },
    y: { title: metric, log: needsLog(low, high) },
    marks: [...marks, ...traces.flatMap(endMark)],
    legend: [
      ...legend.filter((entry) => !endings.some(({ label }) => label === entry.label)),
      ...endings.map((entry): LegendEntry => ({ ...entry, shape: "cross" })),
    ],
    caption: [...notes, ...thinning].join(" "),
    absence: areCurvesComing() ? "Loading…" : missing,
    isIncomplete: areCurvesComing(),
  };
}

/** Returns a trial's name, after its configuration's place in the ranking. */
export function rankedName(trial: Trial, name = trial.name): string {
  return isRanked(trial) ? `#${configurationOf(trial)?.place} ${name}` : name;
}

function drawSelection(metric: string): Scene {
  const asBands = hasReps.value && setting("reps") !== "lines";
  const reporting = selected.value.filter((trial) => Object.hasOwn(trial.metrics, metric));
  const all = asBands ? byConfiguration(reporting) : reporting.map((trial) => [trial]);
  const tracesOf = (members: Trial[]) => members.flatMap((trial) => traceOf(trial, metric, COARSE) ?? []);
  const groups = thinned(all, MOST_CURVES, BEST_CURVES)
    .map(tracesOf)
    .filter((reps) => reps.length);
  const singledOut = chosen.value.length
    ? chosen.value.map((trial) => tracesOf([trial]))
    : groups.slice(0, colouring.value.hasGroups ? 1 : LEADERS).filter((reps) => reps[0] && isRanked(reps[0].trial));
  const { of: colourOf, legend: colours, hasGroups } = colouring.value;
  const isFew = groups.length <= 30;
  const marks = groups
    .toReversed()
    .flatMap((reps) => curveMarks(reps, colourOf((reps[0] as Trace).trial), 1, isFew ? 0.85 : 0.5));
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
  if (asBands)
    notes.push("A line is the mean of a configuration's reps, and its band runs from the least to the greatest.");
  if (groups.length < all.length && !areCurvesComing()) {
    notes.push(
      `${groups.length} of ${formatCount(all.length)} curves are drawn, the best among them; narrow the selection to see others.`,
    );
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

export function Curves() {
  const metrics = curveMetrics.value;
  const metric = metrics.includes(setting("metric")) ? setting("metric") : (metrics[0] as string);
  return (
    <Figure name="curves" title={`Learning curves of ${metric}`} draw={() => drawSelection(metric)} height={300}>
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

/** A trial to draw by itself. One with a label is in the legend. */
export interface Drawn {
  trial: Trial;
  colour: string;
  width: number;
  label?: string;
}

/** A figure for each metric that some of these trials have a curve of. `place` tells them from those elsewhere. */
export function CurvesOfTrials({ place, drawn }: { place: string; drawn: Drawn[] }) {
  function draw(metric: string): Scene {
    const traced = drawn.flatMap((each) => {
      const trace = traceOf(each.trial, metric, each.width > 1.5 ? FINE : COARSE);
      return trace ? [{ ...each, trace }] : [];
    });
    const marks = traced.flatMap(({ trace, colour, width }) => curveMarks([trace], colour, width, 1));
    const labelled = new Map(traced.flatMap(({ label, colour }) => (label ? [[label, colour] as const] : [])));
    const legend = [...labelled].map(([label, colour]): LegendEntry => ({ label, colour, shape: "line" }));
    return {
      ...curveScene(
        metric,
        traced.map((each) => each.trace),
        marks,
        legend,
        [],
      ),
      select: null,
    };
  }
  const metrics = curveMetrics.value.filter((metric) =>
    drawn.some(({ trial }) => Object.hasOwn(trial.metrics, metric)),
  );
  if (!metrics.length) return null;
  return (
    <section>
      <div class="heading">
        <h3>Curves</h3>
        <div class="controls">
          <CurveControls />
        </div>
      </div>
      <div class="grid">
        {metrics.map((metric) => (
          <Figure
            key={metric}
            name={`curves-${place}:${metric}`}
            title={metric}
            draw={() => draw(metric)}
            height={210}
          />
        ))}
      </div>
    </section>
  );
}
