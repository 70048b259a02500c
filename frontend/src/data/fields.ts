// Everything about a trial that a table can show, or a plot can place.

import { computed } from "@preact/signals";
import { acrossSweeps, everyTrial, objectives, paramOf, sweeps, type Trial } from "./store";
import { decode, lookup, type Value } from "./values";

export interface Field {
  /** Stands for it in the address. */
  key: string;
  label: string;
  kind: "score" | "param" | "metric" | "own";
  /** The name that the sweep's `columns` has for it. */
  name: string;
  of: (trial: Trial) => Value;
}

export function paramField(path: string): Field {
  return { key: `params.${path}`, label: path, kind: "param", name: path, of: (trial) => paramOf(trial, path) ?? null };
}

export function metricField(name: string, label = name): Field {
  return { key: `metrics.${name}`, label, kind: "metric", name, of: (trial) => lookup(trial.metrics, name) ?? null };
}

export function ownField(name: string): Field {
  return { key: `trial.${name}`, label: name, kind: "own", name, of: (trial) => lookup(trial.fields, name) ?? null };
}

export const SWEEP_FIELD: Field = {
  key: "sweep",
  label: "sweep",
  kind: "own",
  name: "sweep",
  of: (trial) => trial.sweep.label,
};

/** Whether some trial's score is from an earlier report than its last, so that a metric has two values to show. */
const hasEarlierScores = computed(() => everyTrial.value.some((trial) => trial.scored));

export const scoreFields = computed(() =>
  objectives.value.map(({ name }): Field => {
    const indices = sweeps.value.map((sweep) => sweep.summary.about.objectives.findIndex((each) => each.name === name));
    return {
      key: `scores.${name}`,
      label: hasEarlierScores.value ? `${name} (score)` : name,
      kind: "score",
      name,
      of: (trial) => decode(trial.scores[indices[trial.sweep.index] ?? -1] ?? null),
    };
  }),
);

/** The parameters that differ among the trials. */
export const paramFields = computed(() => {
  const paths = new Set(acrossSweeps((summary) => summary.about.varying));
  // What is fixed in each of several sweeps may be just what tells them apart.
  for (const path of acrossSweeps((summary) => Object.keys(summary.constants))) {
    const tried = sweeps.value.filter((sweep) => sweep.trials.size);
    if (new Set(tried.map((sweep) => JSON.stringify(lookup(sweep.summary.constants, path)))).size > 1) paths.add(path);
  }
  // A table that is swept as a whole is shown by its leaves.
  const leaves = acrossSweeps((summary) => summary.names.params);
  const shown = [...paths].flatMap((path) => leaves.filter((leaf) => leaf === path || leaf.startsWith(`${path}.`)));
  return [...new Set(shown)].map(paramField);
});

export const metricFields = computed(() => {
  const names = acrossSweeps((summary) => summary.names.metrics);
  const isScore = (name: string) =>
    sweeps.value.every(({ summary }) => summary.about.objectives.some((objective) => objective.name === name));
  // What is the score of one sweep may be a plain metric of another.
  const plain = (name: string) => (objectives.value.some((each) => each.name === name) ? `${name} (last)` : name);
  if (!hasEarlierScores.value)
    return names.filter((name) => !isScore(name)).map((name) => metricField(name, plain(name)));
  const scored = (name: string): Field => ({
    ...metricField(name, `${name} (at score)`),
    key: `scored.${name}`,
    of: (trial) => lookup(trial.scored ?? trial.metrics, name) ?? null,
  });
  return names.flatMap((name) => [...(isScore(name) ? [] : [scored(name)]), metricField(name, `${name} (last)`)]);
});

/** What each trial cost, if the sweeps that have a `cost` agree on what that is. */
export const costField = computed((): Field | undefined => {
  const [metric, ...others] = acrossSweeps(({ about }) => (about.cost ? [about.cost] : []));
  if (metric === undefined || others.length) return undefined;
  return { key: "cost", label: `cost (${metric})`, kind: "own", name: "cost", of: (trial) => trial.cost ?? null };
});

export const allFields = computed(() => [
  ...scoreFields.value,
  ...paramFields.value,
  ...metricFields.value,
  ...(costField.value ? [costField.value] : []),
  ...(sweeps.value.length > 1 ? [SWEEP_FIELD] : []),
  ...["state", "step", "seconds", "rep", "attempts"].map(ownField),
]);

export function fieldByKey(key: string): Field | undefined {
  return allFields.value.find((field) => field.key === key);
}
