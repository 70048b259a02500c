// From reported curves to lines: against step or time, smoothed, and with reps joined into a band.

import { bisectLeft, bisectRight, greatest, max, mean, min } from "d3-array";
import { curveOf, isThinned } from "../data/curves";
import type { Trial } from "../data/store";
import { isDrawable } from "../data/values";
import { setting } from "../view/address";

export interface Trace {
  trial: Trial;
  steps: number[];
  /** The steps, or the seconds. */
  xs: number[];
  ys: number[];
  /** The values before smoothing. */
  raw: number[];
  isThinned: boolean;
}

export function isAgainstTime(): boolean {
  return setting("against") === "time";
}

export function smoothing(): number {
  return Math.min(Math.max(Number(setting("smoothing")) || 0, 0), 0.99);
}

/** An exponential moving average, corrected for its start. NaN and infinity stay gaps. */
function smoothed(values: number[], weight: number): number[] {
  let sum = 0;
  let total = 0;
  return values.map((value) => {
    if (!isDrawable(value)) return value;
    sum = sum * weight + value;
    total = total * weight + 1;
    return sum / total;
  });
}

/** Returns a trial's curve as the user has asked to see curves. A clone's begins where it left its parent's. */
export function traceOf(trial: Trial, metric: string, points: number): Trace | undefined {
  const curve = curveOf(trial, metric, points);
  if (!curve) return undefined;
  let { steps, values } = curve;
  const parent = trial.sweep.trials.get(trial.parent ?? "");
  const inherited = parent && !isAgainstTime() ? curveOf(parent, metric, points) : undefined;
  const fork = inherited ? bisectRight(inherited.steps, trial.fork ?? 0) - 1 : -1;
  if (inherited && fork >= 0) {
    steps = [inherited.steps[fork] as number, ...steps];
    values = [inherited.values[fork] as number, ...values];
  }
  // Each point of a thinned curve stands for several reports, and so must forget as much as they would.
  const weight = smoothing() ** (curve.total / curve.values.length);
  return {
    trial,
    steps,
    xs: isAgainstTime() ? curve.seconds : steps,
    ys: weight ? smoothed(values, weight) : values,
    raw: values,
    isThinned: isThinned(curve),
  };
}

/** Returns a trace's x or y at a step, between its two nearest reports; NaN outside them all. */
function interpolated(trace: Trace, side: "xs" | "ys", step: number): number {
  const after = bisectLeft(trace.steps, step);
  const [fromStep, toStep] = [trace.steps[after - 1], trace.steps[after]];
  const [from, to] = [trace[side][after - 1], trace[side][after]] as [number, number];
  if (toStep === step) return to;
  if (fromStep === undefined || toStep === undefined) return Number.NaN;
  return from + ((to - from) * (step - fromStep)) / (toStep - fromStep);
}

export interface JoinedReps {
  xs: number[];
  means: number[];
  lows: number[];
  highs: number[];
  /** Whether each mean is of all the reps. One that has ended, or has diverged, is missing from it. */
  areWhole: boolean[];
}

/** Returns the mean of some reps at each step, with the least and the greatest of them. */
export function joinedReps(reps: Trace[]): JoinedReps {
  const steps = greatest(reps, (trace) => trace.steps.at(-1) ?? 0)?.steps ?? [];
  const columns = (side: "xs" | "ys") =>
    steps.map((step) => reps.map((trace) => interpolated(trace, side, step)).filter(isDrawable));
  const values = columns("ys");
  return {
    xs: columns("xs").map((column) => mean(column) ?? Number.NaN),
    means: values.map((column) => mean(column) ?? Number.NaN),
    lows: values.map((column) => min(column) ?? Number.NaN),
    highs: values.map((column) => max(column) ?? Number.NaN),
    areWhole: values.map((column) => column.length === reps.length),
  };
}
