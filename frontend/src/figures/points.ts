// Trials as points, for the figures that scatter them.

import type { Trial } from "../data/store";
import { STATES } from "../data/wire";
import type { Dragged, LegendEntry, Line, Point, Scene } from "../plot/scene";
import { change, setting } from "../view/address";
import { type Colouring, colouring, colourKey } from "../view/colouring";
import { axisOf, type Dimension } from "../view/dimensions";
import { brushSetting, selected, unselected } from "../view/selection";
import { chosen, trials } from "../view/trials";

type Place = (trial: Trial) => number;

const JITTER = 0.3;
const GOLDEN_RATIO = 0.618034;

export function pointRadius(count: number): number {
  if (count > 2500) return 1.4;
  return count > 400 ? 2.4 : 3.6;
}

export function shapeOf(trial: Trial): Point["shape"] {
  if (trial.fields.feasible === false) return "cross";
  return trial.state === "stopped" ? "ring" : undefined;
}

/** An infeasible trial ranks last, but its cross would not show in the pale colour of the last ranks. */
export function pointColour(colours = colouring.value): (trial: Trial) => string {
  const isByRank = !colours.hasGroups && colourKey.value === "rank";
  return (trial) => (isByRank && trial.fields.feasible === false ? "muted" : colours.of(trial));
}

function isPlaced(point: Point): boolean {
  return !Number.isNaN(point.x + point.y);
}

/** Returns a point for each trial: faint if it is not selected, hollow if it was stopped, and the best on top. */
export function trialPoints(x: Place, y: Place, colours = colouring.value): Point[] {
  const radius = pointRadius(trials.value.length);
  const colourOf = pointColour(colours);
  const at = (trial: Trial, colour: string): Point => ({
    type: "point",
    x: x(trial),
    y: y(trial),
    radius,
    colour,
    trial,
  });
  const faint = unselected.value.map((trial) => ({ ...at(trial, "faint"), opacity: 0.6 }));
  const strong = selected.value.toReversed().map((trial) => {
    const point = at(trial, colourOf(trial));
    point.radius = pointRadius(selected.value.length);
    point.opacity = 0.85;
    point.shape = shapeOf(trial);
    return point;
  });
  const rings = chosen.value.map((trial): Point => ({ ...at(trial, "ink"), radius: 7, shape: "ring" }));
  return [...faint, ...strong, ...rings].filter(isPlaced);
}

export function pointLegend(points: Point[], colours = colouring.value): LegendEntry[] {
  // A trial that failed often has no place in a plot.
  const placed = new Set(points.map((point) => point.trial?.state));
  const absent: string[] = colours.hasGroups ? [] : STATES.filter((state) => !placed.has(state));
  const entries = colours.legend.filter(({ label }) => !absent.includes(label));
  if (selected.value.some((trial) => trial.state === "stopped")) {
    entries.push({ label: "stopped early", colour: "muted", shape: "ring" });
  }
  if (selected.value.some((trial) => trial.fields.feasible === false)) {
    entries.push({ label: "infeasible", colour: "muted", shape: "cross" });
  }
  return entries;
}

/** Returns the colours for points among the lines of some groups: those of their lines, unless the user has chosen. */
export function amongLines(groups: Colouring): Colouring {
  return groups.hasGroups && !setting("colour") ? groups : colouring.value;
}

/** Spreads the trials of one level sideways, so that they do not hide one another. */
function jittered({ levels, at }: Dimension): Place {
  return levels ? (trial) => at(trial) + JITTER * (((trial.number * GOLDEN_RATIO) % 1) - 0.5) : at;
}

/** Returns a scatter plot of two fields, in which a drag brushes both. */
export function scatter(x: Dimension, y: Dimension, colours = colouring.value): Scene {
  const brush = (dimension: Dimension, [from, to]: [number, number]) => {
    const reach = dimension.levels ? JITTER / 2 : 0;
    const takesAll = from - reach <= dimension.low && to + reach >= dimension.high;
    return takesAll ? {} : brushSetting(dimension, from - reach, to + reach);
  };
  const points = trialPoints(jittered(x), jittered(y), colours);
  return {
    x: axisOf(x),
    y: axisOf(y),
    marks: points,
    legend: pointLegend(points, colours),
    select: (dragged: Dragged) => change({ ...brush(x, dragged.x), ...brush(y, dragged.y) }),
  };
}

/** Returns a line that stays level until each next point. */
export function staircase(points: [x: number, y: number][], colour: string, width = 2): Line {
  const xs = points.flatMap(([x], index) => (index ? [x, x] : [x]));
  const ys = points.flatMap(([, y], index) => (index ? [points[index - 1]?.[1] as number, y] : [y]));
  return { type: "line", xs, ys, colour, width };
}
