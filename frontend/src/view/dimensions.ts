// A field as a scale on which trials can be placed.

import { computed } from "@preact/signals";
import { extent } from "d3-array";
import { type Field, paramFields } from "../data/fields";
import { acrossSweeps, type Trial } from "../data/store";
import { isDrawable, type Value } from "../data/values";
import type { Axis } from "../plot/scene";
import { formatValue } from "./format";
import { trials } from "./trials";

const FEW_VALUES = 12;
const LOG_SPAN = 20; // the ratio of a metric's ends from which the good values need a logarithmic scale

export interface Dimension {
  field: Field;
  /** Its distinct values as text, unless all are numbers. */
  levels?: string[];
  /** Its distinct values, if they are a few numbers of a parameter that is not drawn from a continuous range. */
  values?: number[];
  log: boolean;
  low: number;
  high: number;
  /** Whether some trial has no place on it. */
  hasGaps: boolean;
  /** Returns a trial's number, or the index of its level; NaN if it has none. */
  at: (trial: Trial) => number;
}

export function levelOf(value: Value): string {
  return formatValue(value, 12);
}

/** Whether values span far and crowd at their low end, as losses do and accuracies do not. */
export function needsLog(low: number, high: number, usual: number[]): boolean {
  return low > 0 && high > LOG_SPAN * low && 2 * usual.filter((value) => value < high / 2).length >= usual.length;
}

const cache = computed(() => ({ all: trials.value, byKey: new Map<string, Dimension>() }));

/** Returns a field's scale. It spans all trials, so that it stays still while the selection changes. */
export function dimensionOf(field: Field): Dimension {
  const { all, byKey } = cache.value;
  const dimension = byKey.get(field.key) ?? measure(field, all.map(field.of));
  byKey.set(field.key, dimension);
  return dimension;
}

function measure(field: Field, all: Value[]): Dimension {
  const present = all.filter((value) => value !== null);
  if (present.some((value) => typeof value !== "number")) {
    const shown = field.kind === "param" ? all : present; // None is a value of a parameter like any other
    const levels = [...new Set(shown.map(levelOf))].sort(new Intl.Collator("en", { numeric: true }).compare);
    const places = new Map(levels.map((level, index) => [level, index]));
    const at = (trial: Trial) => places.get(levelOf(field.of(trial))) ?? Number.NaN;
    return { field, levels, log: false, low: 0, high: levels.length - 1, hasGaps: shown.length < all.length, at };
  }
  const numbers = present.filter(isDrawable);
  const [low = 0, high = 0] = extent(numbers);
  const isParam = field.kind === "param";
  const distinct = isParam ? new Set(numbers) : undefined;
  const few = distinct && distinct.size <= FEW_VALUES ? [...distinct].sort((one, other) => one - other) : undefined;
  const values = acrossSweeps((summary) => summary.about.continuous).includes(field.name) ? undefined : few;
  const isLogarithmic = isParam && acrossSweeps((summary) => summary.about.logarithmic).includes(field.name);
  const at = (trial: Trial) => {
    const value = field.of(trial);
    return isDrawable(value) ? value : Number.NaN;
  };
  const log = isParam ? isLogarithmic && low > 0 : needsLog(low, high, numbers);
  return { field, values, log, low, high, hasGaps: numbers.length < all.length, at };
}

export function axisOf({ field, levels, values, log }: Dimension): Axis {
  return { title: field.label, levels, ticks: values, log };
}

/** Returns a number's place on a scale, from 0 to 1. */
export function toUnit({ low, high, log }: Dimension, number: number): number {
  if (low === high) return Number.isNaN(number) ? number : 0.5;
  return log ? Math.log(number / low) / Math.log(high / low) : (number - low) / (high - low);
}

export function fromUnit({ low, high, log }: Dimension, unit: number): number {
  return log ? low * (high / low) ** unit : low + unit * (high - low);
}

/** It is kept as it was when the page opened, or a live page's axes would change places under the user's hand. */
let importantAtFirst: string[] | undefined;

/** The parameters that have several values, those that mattered most first. */
export const leadingParams = computed(() => {
  importantAtFirst ??= acrossSweeps((summary) => summary.importance?.parameters.map((each) => each.path) ?? []);
  const important = importantAtFirst;
  const place = ({ field }: Dimension) => important.indexOf(field.name) + 1 || important.length + 1;
  const varying = paramFields.value.map(dimensionOf).filter((dimension) => dimension.low < dimension.high);
  return varying.sort((one, other) => place(one) - place(other));
});
