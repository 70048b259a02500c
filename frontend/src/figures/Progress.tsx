// How the scores improved as the sweep went on.

import { computed } from "@preact/signals";
import { bisectRight, cumsum, group, max } from "d3-array";
import { costField, type Field } from "../data/fields";
import { aggregateOf, byConfiguration, everyTrial, isFullResult, sweeps, type Trial } from "../data/store";
import type { Objective } from "../data/wire";
import { Choice } from "../panels/controls";
import { axesReset, Figure } from "../plot/Figure";
import type { LegendEntry, Line, Scene } from "../plot/scene";
import { change, setting } from "../view/address";
import { contests } from "../view/colouring";
import { axisOf, dimensionOf } from "../view/dimensions";
import { timeUnit } from "../view/format";
import { nameWithObjective, selectedByObjective, shownObjective, shownScore } from "../view/objective";
import { amongLines, pointLegend, staircase, trialPoints } from "./points";

interface Measure {
  title: string;
  of: (trial: Trial) => number;
}

function endOf(trial: Trial): number {
  return trial.attempts.at(-1)?.[1] ?? Infinity;
}

/** Returns how much of something a trial's sweep had spent by the time that the trial ended. */
function spending(amounts: (trial: Trial) => [time: number, amount: number][]): { of: Measure["of"]; most: number } {
  const bySweep = sweeps.value.map((sweep) => {
    const all = [...sweep.trials.values()].filter((trial) => !trial.aside).flatMap(amounts);
    all.sort((one, other) => one[0] - other[0]);
    return { times: all.map(([time]) => time), totals: cumsum(all, ([, amount]) => amount) };
  });
  const atItsEnd = (trial: Trial) => {
    const spent = bySweep[trial.sweep.index];
    return spent?.totals[bisectRight(spent.times, endOf(trial)) - 1] ?? 0;
  };
  const byTrial = new Map(everyTrial.value.map((trial) => [trial, atItsEnd(trial)]));
  const of = (trial: Trial) => byTrial.get(trial) ?? 0;
  return { of, most: max(bySweep, ({ totals }) => totals.at(-1)) ?? 0 };
}

const compute = computed((): Measure => {
  const spent = spending((trial) =>
    trial.attempts.flatMap(([start, end]) => (start !== null && end !== null ? [[end, end - start]] : [])),
  );
  const [name, seconds] = timeUnit(spent.most);
  return { title: `compute (trial-${name})`, of: (trial) => spent.of(trial) / seconds };
});

const cost = computed(
  (): Measure => ({
    title: `total ${costField.value?.label}`,
    of: spending((trial) => [[endOf(trial), trial.cost ?? 0]]).of,
  }),
);

function measureOf(key: string): Measure {
  if (key === "cost") return cost.value;
  return key === "trial" ? { title: "trial", of: (trial) => trial.number + 1 } : compute.value;
}

function bestSoFar(members: Trial[], objective: Objective, measure: Measure, colour: string): Line[] {
  const results = byConfiguration(members)
    .filter(([trial]) => isFullResult(trial))
    .map((reps): [number, number] => [max(reps, measure.of) ?? 0, aggregateOf(reps[0], objective.name)])
    .sort((one, other) => one[0] - other[0]);
  const sign = objective.maximize ? -1 : 1;
  const records: [number, number][] = [];
  for (const result of results) {
    if (sign * result[1] < sign * (records.at(-1)?.[1] ?? sign * Infinity)) records.push(result);
  }
  const best = records.at(-1);
  return best ? [staircase([...records, [max(members, measure.of) ?? best[0], best[1]]], colour)] : [];
}

function draw(measure: Measure): Scene {
  const objective = shownObjective.value as Objective;
  const score = dimensionOf(shownScore.value as Field);
  const groups = contests();
  const lines = [...group(selectedByObjective.value, groups.of)].flatMap(([colour, members]) =>
    bestSoFar(members, objective, measure, colour),
  );
  const names = groups.hasGroups ? groups.legend : [{ label: "best so far", colour: "ink" }];
  const points = trialPoints(measure.of, score.at, amongLines(groups));
  const others = pointLegend(points, amongLines(groups)).filter(
    (entry) => !names.some(({ label }) => label === entry.label),
  );
  return {
    x: { title: measure.title },
    y: axisOf(score),
    marks: points.length ? [...points, ...lines] : [],
    legend: [...names.map((entry): LegendEntry => ({ ...entry, shape: "line" })), ...others],
    caption: "A point is a trial. A line follows the best configuration so far, of those that can win.",
  };
}

export function Progress() {
  const options: [string, string][] = [
    ["compute", "compute"],
    ["trial", "trial"],
  ];
  if (costField.value) options.unshift(["cost", "cost"]);
  const [key] = options.find(([key]) => key === setting("progress.x")) ?? (options[0] as [string, string]);
  const name = nameWithObjective("progress");
  return (
    <Figure name={name} title="Best so far" draw={() => draw(measureOf(key))} height={300}>
      <Choice
        label="against"
        value={key}
        options={options}
        onChange={(x) => change({ "progress.x": x, ...axesReset(name) })}
      />
    </Figure>
  );
}
