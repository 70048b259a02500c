// Laying a scene out: the ends of its axes, their ticks, and the room that those take.

import { range, ticks as roundNumbers } from "d3-array";
import { scaleLinear, scaleLog } from "d3-scale";
import { isDrawable } from "../data/values";
import { formatNumber, shortened } from "../view/format";
import { type Axis, type Mark, type Scene, thinned } from "./scene";

export const CHARACTER_WIDTH = 6.6;
const PADDING = 0.04;
const TICK_GAP = 6;

export interface Tick {
  value: number;
  label: string;
}

export interface Scale {
  axis: Axis;
  log: boolean;
  ticks: Tick[];
  /** Returns a value's pixel, or NaN if the scale has no place for it. */
  toPixel: (value: number) => number;
  toValue: (pixel: number) => number;
}

export interface Frame {
  width: number;
  height: number;
  left: number;
  right: number;
  top: number;
  bottom: number;
  x: Scale;
  y: Scale;
  /** How many values a logarithmic axis has no place for. */
  notPositive: number;
}

/** What the user has chosen for one axis. */
export interface AxisView {
  log?: boolean;
  zoom?: [number, number];
}

export function canBeLogarithmic(axis: Axis): boolean {
  return !(axis.fixed || axis.levels || axis.hidden);
}

function coordinates(mark: Mark, side: "x" | "y"): readonly number[] {
  switch (mark.type) {
    case "point":
      return [mark[side]];
    case "line":
      return side === "x" ? mark.xs : mark.ys;
    case "band":
      return side === "x" ? mark.xs : [...mark.lows, ...mark.highs];
    case "box":
      return mark[side];
    case "label":
      return [];
  }
}

function span(scene: Scene, side: "x" | "y", view: AxisView) {
  const axis = scene[side];
  const log = canBeLogarithmic(axis) && (view.log ?? axis.log ?? false);
  let low = Infinity;
  let high = -Infinity;
  let notPositive = 0;
  for (const mark of scene.marks) {
    for (const value of coordinates(mark, side)) {
      if (!isDrawable(value)) continue;
      if (log && value <= 0) {
        notPositive++;
        continue;
      }
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  const zoom = view.zoom && !axis.fixed && (!log || view.zoom[0] > 0) ? view.zoom : undefined;
  const ofLevels: [number, number] | undefined = axis.levels && [-0.5, axis.levels.length - 0.5];
  const domain = zoom ?? axis.domain ?? ofLevels ?? padded(low, high, log);
  return { axis, log, domain, notPositive, isZoomed: zoom !== undefined };
}

function padded(low: number, high: number, log: boolean): [number, number] {
  if (low > high) return log ? [1, 10] : [0, 1];
  if (log) {
    const factor = low < high ? Math.exp(PADDING * (Math.log(high) - Math.log(low))) : 2;
    return [low / factor, high * factor];
  }
  const margin = (high - low) * PADDING || Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

/** Returns round numbers for the ticks of any stretch of a scale, however far it is zoomed in. */
export function tickValues(low: number, high: number, log: boolean, count: number): number[] {
  if (!log || high < 5 * low) return roundNumbers(low, high, count);
  const powers = range(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)) + 1);
  const inside = (mantissas: number[]) =>
    powers
      .flatMap((power) => mantissas.map((each) => Number(`${each}e${power}`)))
      .filter((each) => each >= low && each <= high);
  const fitting = [
    [1, 2, 3, 5, 7],
    [1, 2, 5],
    [1, 3],
  ]
    .map(inside)
    .find((values) => values.length <= count + 2);
  if (fitting) return fitting;
  const decades = inside([1]);
  return decades.filter((_, index) => index % Math.ceil(decades.length / (count + 1)) === 0);
}

export function tickLabel(value: number): string {
  const exponential = value.toExponential().replace("e+", "e");
  const isLong = value !== 0 && (Math.abs(value) >= 1e6 || Math.abs(value) < 1e-3);
  return isLong && exponential.length < 8 ? exponential : formatNumber(value, 12);
}

function ticksOf({ axis, log, domain, isZoomed }: ReturnType<typeof span>, pixels: number, side: "x" | "y"): Tick[] {
  if (axis.hidden) return [];
  const [low, high] = domain;
  if (axis.levels) {
    const all = axis.levels
      .map((label, value) => ({ value, label }))
      .filter(({ value }) => value >= low && value <= high);
    const shown = thinned(all, Math.max(Math.floor(pixels / (side === "x" ? 36 : 15)), 2));
    const room = side === "x" ? Math.floor(pixels / shown.length / CHARACTER_WIDTH) : 20;
    return shown.map(({ value, label }) => ({ value, label: shortened(label, room) }));
  }
  if (axis.ticks && !isZoomed) return axis.ticks.map((value) => ({ value, label: formatNumber(value) }));
  const values = tickValues(low, high, log, Math.max(Math.floor(pixels / (side === "x" ? 80 : 48)), 3));
  return values
    .filter((value) => !axis.wholeNumbers || Number.isInteger(value))
    .map((value) => ({ value, label: tickLabel(value) }));
}

function scaleOf(spanned: ReturnType<typeof span>, pixels: [number, number], side: "x" | "y"): Scale {
  const { axis, log, domain } = spanned;
  const scale = (log ? scaleLog() : scaleLinear()).domain(domain).range(pixels);
  const toPixel = (value: number) => (isDrawable(value) && (!log || value > 0) ? scale(value) : Number.NaN);
  const ticks: Tick[] = [];
  for (const tick of ticksOf(spanned, Math.abs(pixels[1] - pixels[0]), side)) {
    const previous = ticks.at(-1);
    const needed =
      side === "y"
        ? 12
        : ((tick.label.length + (previous?.label.length ?? 0)) / 2) * CHARACTER_WIDTH + (axis.levels ? 0 : TICK_GAP);
    const isClear = !previous || Math.abs(toPixel(tick.value) - toPixel(previous.value)) >= needed;
    if (isClear && !Number.isNaN(toPixel(tick.value))) ticks.push(tick);
  }
  return { axis, log, ticks, toPixel, toValue: scale.invert };
}

export function layOut(scene: Scene, width: number, height: number, views: Record<"x" | "y", AxisView>): Frame {
  const xSpan = span(scene, "x", views.x);
  const ySpan = span(scene, "y", views.y);
  const top = 8;
  const bottom = height - (scene.x.hidden ? 6 : scene.x.title ? 42 : 24);
  const y = scaleOf(ySpan, [bottom, top], "y");
  const longest = Math.max(0, ...y.ticks.map((tick) => tick.label.length));
  const left = scene.y.hidden ? 6 : Math.ceil(longest * CHARACTER_WIDTH) + (scene.y.title ? 30 : 12);
  const right = width - 12;
  const x = scaleOf(xSpan, [left, right], "x");
  return { width, height, left, right, top, bottom, x, y, notPositive: xSpan.notPositive + ySpan.notPositive };
}

/** Returns the pixels of a box's two sides on one axis, the smaller first. */
export function boxPixels(ends: [number, number], scale: Scale, lowEdge: number, highEdge: number): [number, number] {
  const [from, to] = ends.map((end) => {
    if (end === Infinity) return highEdge;
    return end === -Infinity || (scale.log && end <= 0) ? lowEdge : scale.toPixel(end);
  }) as [number, number];
  return from < to ? [from, to] : [to, from];
}
