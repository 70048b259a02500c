// The sweeps that the page shows, and their trials.

import { batch, computed, signal } from "@preact/signals";
import { lookup, type Value } from "./values";
import type { ConfigurationRecord, State, Summary, SweepUpdate, TrialRecord, Update } from "./wire";

export interface Configuration extends ConfigurationRecord {
  /** Its place among all of its sweep's, best first. */
  place: number;
  /** Its number in `besom results`. One that has no score, or that a confirmation has replaced, has none. */
  rank?: number;
}

export interface Sweep {
  index: number;
  label: string;
  cursor: string;
  summary: Summary;
  trials: Map<string, Trial>;
  configurations: Map<number, Configuration>;
}

export interface Trial extends TrialRecord {
  /** Tells it from all others on the page, and stands for it in the address. */
  key: string;
  id: string;
  name: string;
  state: State;
  sweep: Sweep;
}

export const sweeps = signal<Sweep[]>([]);
export const isLive = signal(false);
/** The server's time, by which running attempts are drawn. A file has none. */
export const now = signal<number | null>(null);

export function applyUpdate(update: Update): void {
  const before = sweeps.peek();
  const after = update.sweeps.map((each, index) => updatedSweep(before[index], each, index));
  const isNew = update.sweeps.some((each) => each.summary);
  batch(() => {
    isLive.value = update.live;
    if (isNew || after.some((sweep) => sweep.summary.running)) now.value = update.now ?? null;
    if (isNew) sweeps.value = after;
  });
}

function updatedSweep(known: Sweep | undefined, update: SweepUpdate, index: number): Sweep {
  const sweep: Sweep =
    known && !update.whole
      ? known
      : {
          index,
          label: update.label ?? "",
          cursor: "",
          summary: update.summary as Summary,
          trials: new Map(),
          configurations: new Map(),
        };
  sweep.cursor = update.cursor ?? "";
  if (!update.summary) return sweep;
  sweep.summary = { ...sweep.summary, ...update.summary };
  for (const record of update.trials ?? []) {
    const { id, name, state } = record.fields as { id: string; name: string; state: State };
    sweep.trials.set(id, Object.assign(record, { key: index ? `${index}:${id}` : id, id, name, state, sweep }));
  }
  for (const record of update.configurations ?? []) {
    sweep.configurations.set(record.number, Object.assign(record, { place: 0 }));
  }
  placeConfigurations(sweep);
  return sweep;
}

function placeConfigurations(sweep: Sweep): void {
  const counted = new Set<number>();
  for (const trial of sweep.trials.values()) {
    if (!trial.aside) counted.add(trial.configuration);
  }
  for (const number of sweep.configurations.keys()) {
    if (!counted.has(number)) sweep.configurations.delete(number);
  }
  const ranked = [...sweep.configurations.values()].sort(compareConfigurations);
  let rank = 0;
  ranked.forEach((configuration, index) => {
    if (!configuration.replaced) rank++;
    configuration.place = index;
    configuration.rank = configuration.replaced || typeof configuration.values[0] !== "number" ? undefined : rank;
  });
}

function compareConfigurations(one: Configuration, other: Configuration): number {
  for (let index = 0; index < one.order.length; index++) {
    const left = one.order[index] ?? Infinity;
    const right = other.order[index] ?? Infinity;
    if (left !== right) return left < right ? -1 : 1;
  }
  return Number(other.wins ?? false) - Number(one.wins ?? false) || one.number - other.number;
}

export function configurationOf(trial: Trial): Configuration | undefined {
  return trial.aside ? undefined : trial.sweep.configurations.get(trial.configuration);
}

/** Whether the trial's configuration has a score, by which it is ranked. */
export function isRanked(trial: Trial): boolean {
  return typeof configurationOf(trial)?.values[0] === "number";
}

/** Whether the trial's configuration is fully trained and feasible, and so may be the best. */
export function isFullResult(trial: Trial): boolean {
  const configuration = configurationOf(trial);
  return configuration !== undefined && configuration.counts !== false;
}

/** Returns the value of an objective, aggregated over the reps of the trial's configuration, or NaN. */
export function aggregateOf(trial: Trial, objective: string): number {
  const index = trial.sweep.summary.about.objectives.findIndex((each) => each.name === objective);
  return configurationOf(trial)?.values[index] ?? Number.NaN;
}

/** Returns a parameter's value, or undefined if the trial does not have it. */
export function paramOf(trial: Trial, path: string): Value | undefined {
  const own = lookup(trial.params, path);
  if (own !== undefined || trial.absent?.includes(path)) return own;
  return lookup(trial.sweep.summary.constants, path);
}

export function paramPaths(trial: Trial): string[] {
  const paths = new Set([...Object.keys(trial.params), ...Object.keys(trial.sweep.summary.constants)]);
  return [...paths].filter((path) => !trial.absent?.includes(path));
}

/** Returns the trials that a clone descends from, the oldest first. */
export function ancestorsOf(trial: Trial): Trial[] {
  const line: Trial[] = [];
  let parent = trial.sweep.trials.get(trial.parent ?? "");
  while (parent && !line.includes(parent)) {
    line.unshift(parent);
    parent = parent.sweep.trials.get(parent.parent ?? "");
  }
  return line;
}

/** Groups trials by their configuration, in the order in which those first occur. */
export function byConfiguration(trials: readonly Trial[]): [Trial, ...Trial[]][] {
  const groups = new Map<Configuration | Trial, [Trial, ...Trial[]]>();
  for (const trial of trials) {
    const key = configurationOf(trial) ?? trial;
    const group = groups.get(key);
    if (group) group.push(trial);
    else groups.set(key, [trial]);
  }
  return [...groups.values()];
}

/** Whether all sweeps score their trials alike, so that those can be ranked together. */
export const areComparable = computed(() => {
  const rules = sweeps.value.map(({ summary: { about } }) => [about.objectives, about.score, about.aggregate]);
  return new Set(rules.map((rule) => JSON.stringify(rule))).size === 1;
});

/** Splits trials into those that are ranked together. */
export function rankings(trials: Trial[]): Trial[][] {
  return areComparable.value ? [trials] : sweeps.value.map((sweep) => trials.filter((trial) => trial.sweep === sweep));
}

/** Every trial, best first, with those that are set aside at the end. */
export const everyTrial = computed(() => {
  const together = areComparable.value;
  const rows = sweeps.value.flatMap((sweep) =>
    [...sweep.trials.values()].map((trial) => ({ trial, configuration: configurationOf(trial) })),
  );
  rows.sort((one, other) => {
    if (!(one.configuration && other.configuration)) return Number(!one.configuration) - Number(!other.configuration);
    const bySweep = one.trial.sweep.index - other.trial.sweep.index;
    if (!bySweep) return one.configuration.place - other.configuration.place || one.trial.number - other.trial.number;
    return (together && compareConfigurations(one.configuration, other.configuration)) || bySweep;
  });
  return rows.map((row) => row.trial);
});

export const trialsByKey = computed(() => new Map(everyTrial.value.map((trial) => [trial.key, trial])));

/** Returns the distinct items that the sweeps' summaries give, in order. */
export function acrossSweeps(pick: (summary: Summary) => readonly string[]): string[] {
  return [...new Set(sweeps.value.flatMap((sweep) => pick(sweep.summary)))];
}

export const objectives = computed(() => {
  const all = sweeps.value.flatMap((sweep) => sweep.summary.about.objectives);
  return all.filter((each, index) => all.findIndex((other) => other.name === each.name) === index);
});
