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
import { acrossSweeps, configurationOf, isRanked, sweeps } from "../data/store";
import type { Value } from "../data/values";
import { thinned } from "../plot/scene";
import { setting } from "../view/address";
import { formatValue } from "../view/format";
import { selected } from "../view/selection";
import { trials } from "../view/trials";

const MOST_METRICS = 8;
const MOST_PARAMS = 30;
const CHARACTER_PIXELS = 7.8;
const MOST_CHARACTERS = innerWidth < 720 ? 14 : 30;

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
  of: (trial) => (isRanked(trial) ? (configurationOf(trial)?.place ?? null) : null),
};

export function cellText(value: Value): string {
  return value === null ? "" : formatValue(value, 5);
}

/** The header that the sweep's `columns` gives each name. */
const headers = computed(() => new Map(sweeps.value.flatMap((sweep) => sweep.summary.about.columns)));

/** The parameters and metrics that `columns` names, or else those that vary and the first few metrics. */
const usualFields = computed(() => {
  if (!headers.value.size)
    return [...paramFields.value.slice(0, MOST_PARAMS), ...metricFields.value.slice(0, MOST_METRICS)];
  const params = acrossSweeps((summary) => summary.names.params);
  return [...headers.value.keys()].flatMap((name) => {
    const leaves = params.filter((path) => path === name || path.startsWith(`${name}.`));
    return leaves.length ? leaves.map(paramField) : metricFields.value.filter((field) => field.name === name);
  });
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
    ownField("name"),
    ...(sweeps.value.length > 1 ? [SWEEP_FIELD] : []),
    ownField("state"),
    ...scoreFields.value,
    ...has("feasible", (value) => value === false || value === null),
    ...usualFields.value,
    ...(setting("columns") ? furtherFields.value : []),
    ...has("step", (value) => value !== null),
    ...has("rep", (value) => Number(value) > 0),
    ...(costField.value ? [costField.value] : []),
    ownField("seconds"),
    ownField("id"),
  ];
  // Only the rows in sight are laid out, so widths are fixed beforehand, from a sample.
  const sample = thinned(trials.value, 200);
  return fields.map((field): Column => {
    const own = field.kind === "own" ? undefined : headers.value.get(field.name);
    const header = own ? own + field.label.slice(field.name.length) : field.label;
    const values = sample.map(field.of);
    const longest = (max(values, (value) => cellText(value).length) ?? 0) + (field.key === "trial.state" ? 3 : 0);
    const characters = Math.min(Math.max(header.length + 2, longest), MOST_CHARACTERS);
    const isNumeric = values.every((value) => value === null || typeof value === "number");
    return { field, header, width: Math.ceil(characters * CHARACTER_PIXELS) + 22, isNumeric };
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
