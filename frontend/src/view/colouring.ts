// What a trial's colour stands for, which is the same in every plot.

import { computed } from "@preact/signals";
import { paramFields } from "../data/fields";
import { acrossSweeps, byConfiguration, isRanked, objectives, rankings, sweeps, type Trial } from "../data/store";
import { STATES } from "../data/wire";
import type { LegendEntry } from "../plot/scene";
import { setting } from "./address";
import { type Dimension, dimensionOf, leadingParams } from "./dimensions";
import { formatValue } from "./format";
import { SERIES, SHADES, STATE_COLOURS } from "./theme";
import { trials } from "./trials";

export interface Colouring {
  of: (trial: Trial) => string;
  legend: LegendEntry[];
  /** Whether its colours stand for groups that a plot may draw a line for each of. */
  hasGroups: boolean;
}

const NO_GROUPS: Colouring = { of: () => "ink", legend: [], hasGroups: false };

/** The name of each band of the ranking, and the share at which it ends. */
const BANDS: [string, number][] = [
  ["best 5%", 0.05],
  ["to 15%", 0.15],
  ["to 30%", 0.3],
  ["to 50%", 0.5],
  ["to 75%", 0.75],
  ["the rest", 1],
];

export function seriesColour(index: number): string {
  return SERIES[index % SERIES.length] as string;
}

function byRank(): Colouring {
  const ranked = trials.value.filter(isRanked);
  const shades = new Map<Trial, string>();
  for (const ranking of rankings(ranked)) {
    byConfiguration(ranking).forEach((reps, place, all) => {
      const band = BANDS.findIndex(([, end]) => place / all.length < end);
      for (const trial of reps) shades.set(trial, SHADES[band] as string);
    });
  }
  const legend = BANDS.map(([label], band) => ({ label, colour: SHADES[band] as string }));
  const unranked = byState(trials.value.filter((trial) => !shades.has(trial)));
  return {
    of: (trial) => shades.get(trial) ?? unranked.of(trial),
    legend: [...(ranked.length ? legend : []), ...unranked.legend],
    hasGroups: false,
  };
}

export function byState(members: readonly Trial[]): Colouring {
  const present = new Set(members.map((trial) => trial.state));
  return {
    of: (trial) => STATE_COLOURS[trial.state],
    legend: STATES.filter((state) => present.has(state)).map((label) => ({ label, colour: STATE_COLOURS[label] })),
    hasGroups: false,
  };
}

function byGroup(groupOf: (trial: Trial) => string, names: string[]): Colouring {
  const colours = new Map(names.map((name, index) => [name, seriesColour(index)]));
  const legend = [...colours].map(([label, colour]) => ({ label, colour }));
  return { of: (trial) => colours.get(groupOf(trial)) ?? "faint", legend, hasGroups: true };
}

/** Returns a colour for each combination of these parameters' values, if there are few enough to tell apart. */
function byValues(dimensions: Dimension[]): Colouring | undefined {
  if (!dimensions.length || dimensions.some((each) => !(each.levels ?? each.values))) return undefined;
  const nameOf = (trial: Trial) =>
    dimensions.map(({ field }) => `${field.label}=${formatValue(field.of(trial))}`).join(", ");
  const examples = new Map<string, Trial>();
  for (const trial of trials.value) {
    if (examples.set(nameOf(trial), trial).size > SERIES.length) return undefined;
  }
  const inOrder = (one: Trial, other: Trial) => dimensions.map(({ at }) => at(one) - at(other)).find(Boolean) ?? 0;
  return byGroup(nameOf, [...examples.values()].sort(inOrder).map(nameOf));
}

export const comparedParams = computed(() => {
  const paths = acrossSweeps((summary) => summary.about.compared);
  return paramFields.value.filter((field) => paths.includes(field.name)).map(dimensionOf);
});

const byCell = computed(() => byValues(comparedParams.value));

/** What the user can colour by, as keys with their labels. The first is the default. */
export const colourChoices = computed(() => {
  const few = leadingParams.value.filter((each) => ((each.levels ?? each.values)?.length ?? Infinity) <= SERIES.length);
  const choices: [string, string][] = [];
  if (sweeps.value.length > 1) choices.push(["sweep", "sweep"]);
  const [first, second] = sweeps.value[0]?.summary.about.objectives ?? [];
  if (objectives.value.length) choices.push(["rank", first && second ? `rank in ${first.name}` : "rank"]);
  choices.push(["state", "state"]);
  if (comparedParams.value.length > 1 && byCell.value) choices.push(["cell", "cell"]);
  return [...choices, ...few.map(({ field }): [string, string] => [field.key, field.label])];
});

export const colourKey = computed(() => {
  const keys = colourChoices.value.map(([key]) => key);
  return keys.includes(setting("colour")) ? setting("colour") : (keys[0] as string);
});

function bySweep(): Colouring {
  return byGroup(
    (trial) => trial.sweep.label,
    sweeps.value.map((sweep) => sweep.label),
  );
}

export const colouring = computed((): Colouring => {
  const key = colourKey.value;
  if (key === "rank") return byRank();
  if (key === "sweep") return bySweep();
  const grouped =
    key === "cell" ? byCell.value : byValues(leadingParams.value.filter(({ field }) => field.key === key));
  return grouped ?? byState(trials.value);
});

/**
 * Returns the groups for which a plot draws a line each: those of the colours, or else the cells.
 *
 * A parameter that is on the plot's axis, named by `without`, does not tell cells apart.
 */
export function lineGroups(without = ""): Colouring {
  if (colouring.value.hasGroups && colourKey.value !== without && colourKey.value !== "cell") return colouring.value;
  const cells = byValues(comparedParams.value.filter(({ field }) => field.key !== without));
  return cells ?? NO_GROUPS;
}

/** Returns the groups that each have a best of their own. In a grid those are not the cells, which have one result each. */
export function contests(): Colouring {
  if (!sweeps.value.every((sweep) => sweep.summary.about.grid)) return lineGroups();
  return colourKey.value === "sweep" ? colouring.value : NO_GROUPS;
}
