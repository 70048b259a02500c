// The filter: it selects the trials that `besom results --where` lists, or else says why it cannot.

import { metricField, ownField, paramField } from "../data/fields";
import { acrossSweeps, sweeps, type Trial } from "../data/store";
import type { Value } from "../data/values";
import type { Group } from "../data/wire";
import { EvaluationError, FilterError } from "./errors";
import { check, evaluate } from "./evaluate";
import { isTrue } from "./operators";
import { GROUPS, parse, walk } from "./parse";

export interface Filtered {
  trials: Trial[];
  /** Why the filter was not applied. */
  error?: string;
  /** Which of its meanings a name was given. */
  warning?: string;
}

const FIELDS = { params: paramField, metrics: metricField, trial: ownField };

export function where(source: string, trials: Trial[]): Filtered {
  if (!source.trim()) return { trials };
  try {
    return filtered(source, trials);
  } catch (error) {
    if (!(error instanceof FilterError)) throw error;
    return { trials, error: quotingHint(source) ?? error.message };
  }
}

/** Explains a name such as val/loss, which an expression reads as a division. */
function quotingHint(source: string): string | undefined {
  const unquoted = source.replace(/"[^"]*"?|'[^']*'?/g, "");
  for (const group of GROUPS) {
    const name = namesIn(group).find((each) => /\w[-/:@ ]\w/.test(each) && unquoted.includes(each));
    if (name !== undefined) return `write ${name} as ${group}[${JSON.stringify(name)}]`;
  }
  return undefined;
}

function filtered(source: string, trials: Trial[]): Filtered {
  const tree = parse(source);
  check(tree);
  if (!trials.length) return { trials };
  const warnings: string[] = [];
  const names = new Set(walk(tree).flatMap((node) => (node.type === "name" ? [node.name] : [])));
  const readers = new Map([...names].map((name) => [name, resolve(name, warnings)]));
  const matches = (trial: Trial) => {
    try {
      return isTrue(evaluate(tree, (name) => readers.get(name)?.(trial) ?? null));
    } catch (error) {
      if (!(error instanceof EvaluationError)) throw error;
      if ([...readers.values()].some((read) => read(trial) === null)) return false; // as a failed trial has no score
      throw new FilterError(`for the trial ${trial.name}, ${error.message}`);
    }
  };
  return { trials: trials.filter(matches), warning: warnings[0] };
}

function namesIn(group: Group): string[] {
  return acrossSweeps((summary) => summary.names[group]);
}

function resolve(name: string, warnings: string[]): (trial: Trial) => Value {
  const [first, ...others] = GROUPS.filter((group) => namesIn(group).includes(name));
  const isTheObjective = sweeps.value.every((sweep) => sweep.summary.about.objectives[0]?.name === "score");
  if (name === "score" && first === "metrics" && isTheObjective) return ownField(name).of;
  if (first && others.length) {
    const alternatives = others.map((group) => `${group}.${name}`).join(" or ");
    warnings.push(`${name} is taken to mean ${first}.${name}; write that, or ${alternatives}, to say which`);
  }
  if (first) return FIELDS[first](name).of;
  for (const group of GROUPS) {
    const inner = name.slice(group.length + 1);
    if (name.startsWith(`${group}.`) && namesIn(group).includes(inner)) return FIELDS[group](inner).of;
  }
  const known = GROUPS.flatMap(namesIn);
  const similar = known.filter((each) => each.toLowerCase().includes(name.toLowerCase()));
  const hint = similar.length
    ? `did you mean ${similar.slice(0, 4).join(" or ")}?`
    : `there are ${known.slice(0, 12).join(", ")}`;
  throw new FilterError(`unknown name ${name} (text needs quotes); ${hint}`);
}
