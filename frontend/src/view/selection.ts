// The one selection that the table and every plot share: the trials that pass the filter and all other conditions.

import { computed } from "@preact/signals";
import { type Field, fieldByKey } from "../data/fields";
import { configurationOf, type Trial } from "../data/store";
import { where } from "../filter/where";
import { change, listSetting, parseList, setting, settingsUnder } from "./address";
import { type Dimension, levelOf } from "./dimensions";
import { counted, exactText, shortened } from "./format";
import { trials } from "./trials";

/** One way in which the user has narrowed the selection. */
export interface Condition {
  /** Its key in the address. */
  key: string;
  label: string;
  test: (trial: Trial) => boolean;
}

/** A range of numbers, in which an end that is null is open; or else some levels. */
export type Brush = { range: [low: number | null, high: number | null] } | { levels: string[] };

const BRUSH = "brush.";
const brushSettings = settingsUnder(BRUSH);

export const brushes = computed(() => {
  const byField = new Map<string, Brush>();
  for (const [key, text] of brushSettings.value) {
    const items = parseList(text);
    const end = (item: unknown) => (typeof item === "number" ? item : null);
    if (typeof items[0] === "string") byField.set(key, { levels: items.map(String) });
    else if (items.length) byField.set(key, { range: [end(items[0]), end(items[1])] });
  }
  return byField;
});

function brushCondition(field: Field, brush: Brush): Condition {
  const key = BRUSH + field.key;
  if ("levels" in brush) {
    const levels = new Set(brush.levels);
    const label = `${field.label}: ${shortened(brush.levels.join(", "), 40)}`;
    return { key, label, test: (trial) => levels.has(levelOf(field.of(trial))) };
  }
  const [low, high] = brush.range;
  const test = (trial: Trial) => {
    const value = field.of(trial);
    return typeof value === "number" && value >= (low ?? -Infinity) && value <= (high ?? Infinity);
  };
  const from = low === null ? "" : `${exactText(low)} ≤ `;
  const to = high === null ? "" : ` ≤ ${exactText(high)}`;
  return { key, label: from || to ? from + field.label + to : `any ${field.label}`, test };
}

/** The conditions that the toolbar shows as chips of their own. */
export const conditions = computed(() => {
  const found: Condition[] = [];
  for (const [key, brush] of brushes.value) {
    const field = fieldByKey(key);
    if (field) found.push(brushCondition(field, brush));
  }
  const picked = new Set(listSetting("picked"));
  if (picked.size) {
    found.push({ key: "picked", label: counted(picked.size, "picked trial"), test: (trial) => picked.has(trial.key) });
  }
  const cause = setting("cause");
  if (cause) found.push({ key: "cause", label: "one cause of failure", test: (trial) => causeKey(trial) === cause });
  if (setting("winners")) {
    found.push({ key: "winners", label: "winners", test: (trial) => configurationOf(trial)?.wins ?? false });
  }
  const text = setting("find");
  if (text) {
    const test = (trial: Trial) => `${trial.id} ${trial.name}`.toLowerCase().includes(text.toLowerCase());
    found.push({ key: "find", label: `name or id has ${shortened(text, 30)}`, test });
  }
  return found;
});

/** Returns what failures of one cause share. It is never empty, and is null for a trial that did not fail. */
export function causeKey(trial: Trial): string | null {
  return trial.state === "failed" ? trial.cause || "unknown" : null;
}

export const filtered = computed(() => where(setting("filter"), trials.value));

/** The selection before the states are applied, from which their chips take their counts. */
export const selectedInAnyState = computed(() => {
  const sweeps = listSetting("sweeps").map(Number);
  const tests = conditions.value.map((condition) => condition.test);
  if (sweeps.length) tests.push((trial) => sweeps.includes(trial.sweep.index));
  return tests.reduce((remaining, test) => remaining.filter(test), filtered.value.trials);
});

/** The selected trials, best first. */
export const selected = computed(() => {
  const states = listSetting("states");
  const all = selectedInAnyState.value;
  return states.length ? all.filter((trial) => states.includes(trial.state)) : all;
});

export const unselected = computed(() => {
  if (selected.value.length === trials.value.length) return [];
  const members = new Set(selected.value);
  return trials.value.filter((trial) => !members.has(trial));
});

export const isNarrowed = computed(
  () => conditions.value.length > 0 || ["filter", "states", "sweeps"].some((key) => setting(key) !== ""),
);

export function clearSelection(): void {
  const keys = ["filter", "states", "sweeps", ...conditions.value.map((condition) => condition.key)];
  change(Object.fromEntries(keys.map((key) => [key, ""])));
}

export function pick(picked: Trial[]): void {
  change({ picked: [...new Set(picked.map((trial) => trial.key))].join(",") });
}

/** Returns the setting that selects a stretch of a scale. An end beyond all trials stays open, for those to come. */
export function brushSetting(dimension: Dimension, from: number, to: number): Record<string, string> {
  const key = BRUSH + dimension.field.key;
  if (dimension.levels) {
    const levels = dimension.levels.filter((_, index) => index >= from && index <= to);
    return { [key]: levels.length ? JSON.stringify(levels) : "" };
  }
  const span = dimension.log ? Math.min(to - from, from) : to - from;
  const end = (number: number) => {
    const digits = Math.ceil(Math.log10(Math.abs(number) / span || 1)) + 2;
    return Number(number.toPrecision(Math.min(Math.max(digits, 3), 15)));
  };
  return { [key]: JSON.stringify([from < dimension.low ? null : end(from), to > dimension.high ? null : end(to)]) };
}

export function levelsSetting(field: Field, levels: string[]): Record<string, string> {
  return { [BRUSH + field.key]: JSON.stringify(levels) };
}
