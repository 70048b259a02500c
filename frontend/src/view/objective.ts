// The objective that the plots of one score show, where there are several.

import { computed } from "@preact/signals";
import { ascending } from "d3-array";
import { scoreFields } from "../data/fields";
import { aggregateOf, areComparable, configurationOf, objectives } from "../data/store";
import { setting } from "./address";
import { selected } from "./selection";

const index = computed(() =>
  Math.max(
    objectives.value.findIndex(({ name }) => name === setting("objective")),
    0,
  ),
);

export const shownObjective = computed(() => objectives.value[index.value]);
export const shownScore = computed(() => scoreFields.value[index.value]);

/** Returns a figure's name, under which it has a zoom and scales of its own for each objective. */
export function nameWithObjective(name: string): string {
  return index.value ? `${name}:${shownObjective.value?.name}` : name;
}

/** The selected trials of the sweeps that have that objective, the best in it first. */
export const selectedByObjective = computed(() => {
  const objective = shownObjective.value;
  if (!objective || (areComparable.value && !index.value)) return selected.value;
  const sign = objective.maximize ? -1 : 1;
  return selected.value
    .filter((trial) => trial.sweep.summary.about.objectives.some(({ name }) => name === objective.name))
    .map((trial) => {
      const loss = sign * aggregateOf(trial, objective.name);
      return { trial, tier: configurationOf(trial)?.order[0] ?? Infinity, loss: Number.isNaN(loss) ? Infinity : loss };
    })
    .sort((one, other) => ascending(one.tier, other.tier) || ascending(one.loss, other.loss))
    .map(({ trial }) => trial);
});
