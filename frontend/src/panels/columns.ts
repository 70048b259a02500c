// The columns of the table of trials, and the order of its rows.

import { computed } from "@preact/signals";
import { max } from "d3-array";
import {
  costField,
  type Field,
  metricFields,
  ownField,
  paramField,
  paramFields,
  SWEEP_FIELD,
  scoreFields,
} from "../data/fields";
import { acrossSweeps, configurationOf, sweeps } from "../data/store";
import type { Value } from "../data/values";
import { thinned } from "../plot/scene";
import { setting } from "../view/address";
import { formatValue } from "../view/format";
import { selected } from "../view/selection";
import { textWidth } from "../view/textWidth";
import { trials } from "../view/trials";

const DIGITS = 5;
const MOST_METRICS = 8;
const MOST_PARAMS = 30;
// Only the rows in sight are laid out, so widths are fixed beforehand: those of texts from a sample of the trials.
const SAMPLE = 200;
const IS_PHONE = innerWidth < 720;
const MOST_PIXELS = IS_PHONE ? 130 : 250;
const PADDING_PIXELS = 22;
const BADGE_PIXELS = 14;

export interface Column {
  field: Field;
  header: string;
  width: number;
  isNumeric: boolean;
}

export const RANK_FIELD: Field = {
  key: "rank",
  label: "#",
  kind: "own",
  name: "rank",
  of: (trial) => configurationOf(trial)?.rank ?? null,
};

export function cellText(value: Value): string {
  return value === null ? "" : formatValue(value, DIGITS);
}

/** Returns a text as wide as any of a column of numbers can be, since a number that is cut short reads as another. */
function widestNumber(field: Field): string {
  let length = 0;
  for (const trial of trials.value) {
    const value = field.of(trial);
    if (typeof value === "number") length = Math.max(length, mostCharacters(value));
  }
  return "0".repeat(length);
}

/** Returns the most characters that `cellText` gives a number of this size, without the time that making it takes. */
function mostCharacters(number: number): number {
  if (Number.isInteger(number) || !Number.isFinite(number)) return cellText(number).length;
  const power = Math.floor(Math.log10(Math.abs(number)));
  const rest = power < -4 || power >= 9 ? `.e${power}`.length : Math.max(1 - power, power + 1 - DIGITS, 1);
  return Number(number < 0) + DIGITS + rest;
}

/** The header that the sweep's `columns` gives each name. */
const headers = computed(() => new Map(sweeps.value.flatMap((sweep) => sweep.summary.about.columns)));

/** The parameters and metrics that `columns` names. A sweep without it gets those that vary, and the first metrics. */
const usualFields = computed(() => {
  const params = acrossSweeps((summary) => summary.names.params);
  const named = [...headers.value.keys()].flatMap((name) => {
    const leaves = params.filter((path) => path === name || path.startsWith(`${name}.`));
    return leaves.length ? leaves.map(paramField) : metricFields.value.filter((field) => field.name === name);
  });
  const others = sweeps.value.every((sweep) => sweep.summary.about.columns.length)
    ? []
    : [...paramFields.value.slice(0, MOST_PARAMS), ...metricFields.value.slice(0, MOST_METRICS)];
  return [...new Map([...named, ...others].map((field) => [field.key, field])).values()];
});

/** The parameters and metrics that the table shows only on request. */
export const furtherFields = computed(() => {
  const usual = new Set(usualFields.value.map((field) => field.key));
  return [...paramFields.value, ...metricFields.value].filter((field) => !usual.has(field.key));
});

export const columns = computed(() => {
  const has = (name: string, test: (value: unknown) => boolean) =>
    trials.value.some((trial) => test(trial.fields[name])) ? [ownField(name)] : [];
  const fields = [
    ...(scoreFields.value.length ? [RANK_FIELD] : []),
    ...(IS_PHONE ? scoreFields.value : []),
    ownField("name"),
    ...(sweeps.value.length > 1 ? [SWEEP_FIELD] : []),
    ownField("state"),
    ...(IS_PHONE ? [] : scoreFields.value),
    ...has("confirmation", (value) => value === true),
    ...has("feasible", (value) => value === false || value === null),
    ...usualFields.value,
    ...(setting("columns") ? furtherFields.value : []),
    ...has("step", (value) => value !== null),
    ...has("rep", (value) => Number(value) > 0),
    ...(costField.value ? [costField.value] : []),
    ownField("seconds"),
    ownField("id"),
  ];
  const sample = thinned(trials.value, SAMPLE);
  return fields.map((field): Column => {
    const own = field.kind === "own" ? undefined : headers.value.get(field.name);
    const header = own ? own + field.label.slice(field.name.length) : field.label;
    const values = sample.map(field.of);
    const isNumeric = values.every((value) => value === null || typeof value === "number");
    const texts = isNumeric ? [widestNumber(field)] : [...new Set(values.map(cellText))];
    const widest = max(texts, (text) => textWidth(text, field.kind === "score")) ?? 0;
    const content = field.key === "trial.state" ? widest + BADGE_PIXELS : widest;
    const width = Math.min(Math.max(textWidth(`${header} ↑`), content), MOST_PIXELS) + PADDING_PIXELS;
    return { field, header, width: Math.ceil(width), isNumeric };
  });
});

export const sorting = computed(() => {
  const key = setting("sort").replace(/^-/, "");
  return {
    field: columns.value.find(({ field }) => field.key === key)?.field,
    isDescending: setting("sort").startsWith("-"),
  };
});

/** The selected trials in the order asked for. As in `results --sort`, those without a value go last either way. */
export const rows = computed(() => {
  const { field, isDescending } = sorting.value;
  if (!field) return selected.value;
  const entries = selected.value.map((trial) => ({ trial, value: field.of(trial) }));
  const isMissing = ({ value }: { value: Value }) => value === null || Number.isNaN(value);
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (one: Value, other: Value) => {
    if (typeof one === "number" && typeof other === "number") return Number(one > other) - Number(one < other);
    return (
      Number(typeof other === "number") - Number(typeof one === "number") ||
      collator.compare(cellText(one), cellText(other))
    );
  };
  const present = entries.filter((entry) => !isMissing(entry));
  present.sort((one, other) => (isDescending ? -1 : 1) * compare(one.value, other.value));
  return [...present, ...entries.filter(isMissing)].map((entry) => entry.trial);
});
