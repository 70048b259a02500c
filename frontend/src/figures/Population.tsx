// Population-based training: which trial was cloned from which, and how the leader's parameters changed.

import { computed } from "@preact/signals";
import { group } from "d3-array";
import type { Field } from "../data/fields";
import { ancestorsOf, isRanked, type Trial } from "../data/store";
import { Figure } from "../plot/Figure";
import type { Mark, Scene } from "../plot/scene";
import { byState } from "../view/colouring";
import { axisOf, dimensionOf, leadingParams } from "../view/dimensions";
import { selected } from "../view/selection";
import { STATE_COLOURS } from "../view/theme";
import { trials } from "../view/trials";

const MOST_SCHEDULES = 12;

export const hasClones = computed(() => trials.value.some((trial) => trial.parent));

/** The members of the sweeps that have a population. */
const members = computed(() => {
  const sweeps = new Set(trials.value.filter((trial) => trial.parent).map((trial) => trial.sweep));
  return trials.value.filter((trial) => sweeps.has(trial.sweep));
});

/** The best selected member after its ancestors, each with the steps for which it carried the line. */
const leadersLine = computed(() => {
  const among = new Set(members.value);
  const leader = selected.value.find((trial) => among.has(trial) && isRanked(trial));
  const line = leader ? [...ancestorsOf(leader), leader] : [];
  return line.map((trial, index) => ({ trial, from: trial.fork ?? 0, to: line[index + 1]?.fork ?? lastStep(trial) }));
});

function lastStep(trial: Trial): number {
  return Number(trial.fields.step ?? trial.fork ?? 0);
}

function parentOf(trial: Trial): Trial | undefined {
  return trial.sweep.trials.get(trial.parent ?? "");
}

/** A row for each member: each clone beside its parent, the latest nearest, so that no lines cross. */
const rows = computed(() => {
  const known = new Set(members.value);
  const inOrder = members.value.toSorted(
    (one, other) => (one.fork ?? 0) - (other.fork ?? 0) || one.number - other.number,
  );
  const children = group(inOrder, (trial) => (known.has(parentOf(trial) as Trial) ? parentOf(trial) : undefined));
  const found = new Map<Trial | undefined, number>();
  const waiting = [...(children.get(undefined) ?? [])];
  for (let trial = waiting.pop(); trial; trial = waiting.pop()) {
    found.set(trial, found.size);
    waiting.push(...(children.get(trial) ?? []));
  }
  return found;
});

function branch(trial: Trial, end: number, colour: string, width: number): Mark {
  const row = rows.value.get(trial) ?? 0;
  const start = trial.fork ?? 0;
  return {
    type: "line",
    xs: [start, start, end],
    ys: [rows.value.get(parentOf(trial)) ?? row, row, row],
    colour,
    width,
    trial,
  };
}

function drawLineage(): Scene {
  const inSelection = new Set(selected.value);
  const marks = members.value.toReversed().flatMap((trial): Mark[] => {
    const colour = inSelection.has(trial) ? STATE_COLOURS[trial.state] : "faint";
    const end = {
      x: lastStep(trial),
      y: rows.value.get(trial) ?? 0,
      shape: trial.state === "stopped" ? ("cross" as const) : undefined,
    };
    return [branch(trial, end.x, colour, 1.3), { type: "point", ...end, radius: 3, colour, trial, remark: trial.why }];
  });
  const line = leadersLine.value;
  const leader = line.at(-1)?.trial;
  return {
    x: { title: "step" },
    y: { title: "", hidden: true },
    marks: [...marks, ...line.map(({ trial, to }) => branch(trial, to, "accent", 3.5))],
    legend: [
      ...(leader
        ? [{ label: `the line of ${leader.name}`, colour: "accent", shape: "line" as const, trial: leader }]
        : []),
      ...byState(members.value).legend,
    ],
    caption:
      "Each branch is a clone, which goes on from its parent's checkpoint. A cross marks a member that was replaced.",
  };
}

function drawSchedule(field: Field): Scene {
  const dimension = dimensionOf(field);
  const stages = leadersLine.value.filter(({ trial }) => !Number.isNaN(dimension.at(trial)));
  return {
    x: { title: "step" },
    y: { ...axisOf(dimension), ticks: undefined },
    marks: stages.map(({ trial, from, to }, index) => {
      const value = dimension.at(trial);
      const before = dimension.at(stages[index - 1]?.trial ?? trial);
      return { type: "line", xs: [from, from, to], ys: [before, value, value], colour: "accent", width: 2.5, trial };
    }),
  };
}

export function Population() {
  const varied = leadingParams.value.filter(({ field }) => new Set(members.value.map(field.of)).size > 1);
  return (
    <>
      <Figure name="lineage" title="Lineage" draw={drawLineage} height={320} wide />
      <div class="wide">
        <div class="grid small">
          {varied.slice(0, MOST_SCHEDULES).map(({ field }) => (
            <Figure
              key={field.key}
              name={`schedule:${field.name}`}
              title={`Schedule of ${field.label}`}
              draw={() => drawSchedule(field)}
              height={200}
            />
          ))}
        </div>
        <p class="note">The values that the best selected trial was trained with, along its line of ancestors.</p>
      </div>
    </>
  );
}
