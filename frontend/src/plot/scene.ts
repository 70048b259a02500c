// What a figure shows, in the units of its data. A scene is painted on a canvas for the screen, and as SVG for saving.

import type { Trial } from "../data/store";

export interface Axis {
  title: string;
  /** Whether it is logarithmic until the user says otherwise. */
  log?: boolean;
  /** The names of the places 0, 1, 2 and so on, if it is not a scale of numbers. */
  levels?: string[];
  /** Where its ticks are while it is not zoomed. */
  ticks?: number[];
  /** Its ends. By default it spans the marks. */
  domain?: [number, number];
  /** Whether it can be neither zoomed nor made logarithmic. */
  fixed?: boolean;
  hidden?: boolean;
  wholeNumbers?: boolean;
}

interface Style {
  /** As CSS takes it, or its name in the theme. */
  colour: string;
  opacity?: number;
  /** The trial that it names when it is pointed at, and opens when it is clicked. */
  trial?: Trial;
  /** All the trials that it stands for, if they are several. They are picked together. */
  reps?: Trial[];
  /** More to say when it is pointed at. */
  remark?: string;
}

export interface Point extends Style {
  type: "point";
  x: number;
  y: number;
  radius: number;
  shape?: "ring" | "cross";
}

export interface Line extends Style {
  type: "line";
  xs: number[];
  ys: number[];
  width: number;
  dashed?: boolean;
}

export interface Band extends Style {
  type: "band";
  xs: number[];
  lows: number[];
  highs: number[];
}

/** An end that is infinite lies at the plot's edge. */
export interface Box extends Style {
  type: "box";
  x: [number, number];
  y: [number, number];
  /** Pixels that are added to its left and right. */
  spread?: number;
}

export interface Label extends Style {
  type: "label";
  x: number;
  y: number;
  text: string;
  anchor?: "start" | "middle" | "end";
  /** Pixels by which it is moved. */
  shift?: [number, number];
  /** Whether it has an outline in the paper's colour, to stand out from lines behind it. */
  halo?: boolean;
  bold?: boolean;
}

export type Mark = Point | Line | Band | Box | Label;

export interface LegendEntry {
  label: string;
  colour: string;
  shape?: "line" | "ring" | "cross";
  trial?: Trial;
}

/** A rectangle that the user has dragged, with its lower ends first. */
export interface Dragged {
  x: [number, number];
  y: [number, number];
  /** The x at which the drag began. */
  origin: number;
}

export interface Scene {
  x: Axis;
  y: Axis;
  /** In the order of painting. */
  marks: Mark[];
  legend?: LegendEntry[];
  caption?: string;
  /** What is said in place of the plot if it has no marks. */
  absence?: string;
  /** Whether some of its data are still on their way. */
  isIncomplete?: boolean;
  /** Narrows the selection. By default the trials whose marks a drag touches are picked; with null, a drag zooms. */
  select?: ((dragged: Dragged) => void) | null;
  /** Whether a drag runs only up and down, and selects as it goes. */
  brushesColumns?: boolean;
}

/** Returns up to `limit` items, evenly spread. */
export function thinned<Item>(items: readonly Item[], limit: number): Item[] {
  if (items.length <= limit) return [...items];
  const stride = (items.length - 1) / (limit - 1);
  return Array.from({ length: limit }, (_, index) => items[Math.round(index * stride)] as Item);
}
