// How learning curves are drawn, in whichever plot.

import { extent } from "d3-array";
import { areCurvesComing } from "../data/curves";
import { isLive, type Trial } from "../data/store";
import { isDrawable } from "../data/values";
import type { LegendEntry, Line, Mark, Point, Scene } from "../plot/scene";
import { byState } from "../view/colouring";
import { needsLog } from "../view/dimensions";
import { counted } from "../view/format";
import { STATE_COLOURS } from "../view/theme";
import { isAgainstTime, joinedReps, type Trace } from "./curveLines";

/** The sign at the end of a curve that is not whole. */
const END_SHAPES = new Map<string, Point["shape"]>([
  ["running", undefined],
  ["stopped", "cross"],
  ["failed", "cross"],
  ["diverged", "cross"],
]);

function endMark({ trial, xs, ys }: Trace): Mark[] {
  const last = ys.findLastIndex(isDrawable);
  if (last < 0 || !END_SHAPES.has(trial.state)) return [];
  const place = { x: xs[last] as number, y: ys[last] as number };
  const style = { radius: 3.2, shape: END_SHAPES.get(trial.state), colour: STATE_COLOURS[trial.state] };
  return [{ type: "point", ...place, ...style, trial, remark: trial.why }];
}

/** Returns a band around the mean of some reps. That is dashed where it lacks one, since it then flatters them. */
function bandMarks(reps: Trace[], style: Pick<Line, "colour" | "width"> & { opacity: number; trial: Trial }): Mark[] {
  const { xs, means, lows, highs, areWhole } = joinedReps(reps);
  const line = { type: "line", xs, ...style, reps: reps.map((each) => each.trial) } as const;
  const where = (test: (index: number) => boolean) => means.map((mean, index) => (test(index) ? mean : Number.NaN));
  const all = counted(reps.length, "rep");
  const marks: Mark[] = [
    { type: "band", xs, lows, highs, colour: style.colour, opacity: 0.22 * style.opacity },
    { ...line, ys: where((index) => areWhole[index] === true), remark: `The mean of ${all}.` },
  ];
  if (areWhole.some((isWhole, index) => !isWhole && isDrawable(means[index]))) {
    const ys = where((index) => areWhole.slice(Math.max(index - 1, 0), index + 2).includes(false));
    marks.push({ ...line, ys, dashed: true, remark: `The mean of those of the ${all} that have a value here.` });
  }
  return marks;
}

/** Returns the marks of one curve, or of the reps of one configuration as a band around their mean. */
export function curveMarks(reps: Trace[], colour: string, width: number, opacity: number): Mark[] {
  const [first] = reps;
  if (!first) return [];
  const { trial, xs, ys, raw } = first;
  if (reps.length > 1) return bandMarks(reps, { colour, width, opacity, trial });
  if (xs.length === 1)
    return [{ type: "point", x: xs[0] as number, y: ys[0] as number, radius: 2.5, colour, opacity, trial }];
  const unsmoothed: Mark[] =
    raw !== ys && width > 1.5 ? [{ type: "line", xs, ys: raw, colour, width: 1, opacity: 0.25 }] : [];
  return [...unsmoothed, { type: "line", xs, ys, colour, width, opacity, trial }];
}

export function curveScene(
  metric: string,
  traces: Trace[],
  marks: Mark[],
  legend: LegendEntry[],
  notes: string[],
): Scene {
  const [low = 0, high = 0] = extent(traces.flatMap((trace) => extent(trace.ys.filter(isDrawable)) as number[]));
  const lasts = traces.map((trace) => trace.ys.findLast(isDrawable)).filter(isDrawable);
  const endings = byState(traces.map((trace) => trace.trial)).legend.filter((entry) => END_SHAPES.has(entry.label));
  const remarks = [...notes];
  if (marks.some((mark) => mark.type === "line" && mark.dashed)) remarks.push("It is dashed where a rep is missing.");
  if (traces.some((trace) => trace.isThinned)) {
    const remedy = isLive.value ? "the fewer are drawn, the more points each has" : "the live view has more points";
    remarks.push(`Long curves are thinned, which may hide a spike; ${remedy}.`);
  }
  const missing = isLive.value
    ? "There is no curve of this metric."
    : "This file has no curve of this metric for these trials.";
  return {
    x: { title: isAgainstTime() ? "seconds of training" : "step" },
    y: { title: metric, log: needsLog(low, high, lasts) },
    marks: [...marks, ...traces.flatMap(endMark)],
    legend: [
      ...legend.filter((entry) => !endings.some(({ label }) => label === entry.label)),
      ...endings.map((entry): LegendEntry => ({ ...entry, shape: END_SHAPES.get(entry.label) })),
    ],
    caption: remarks.join(" "),
    absence: areCurvesComing() ? "Loading…" : missing,
    isIncomplete: areCurvesComing(),
  };
}
