// Two objectives against each other, with each cell's Pareto front.

import { group } from "d3-array";
import { scoreFields } from "../data/fields";
import {
  acrossSweeps,
  aggregateOf,
  byConfiguration,
  configurationOf,
  isRanked,
  objectives,
  sweeps,
  type Trial,
} from "../data/store";
import type { Objective } from "../data/wire";
import { Choice } from "../panels/controls";
import { axesReset, Figure } from "../plot/Figure";
import type { Axis, Point, Scene } from "../plot/scene";
import { change, setting } from "../view/address";
import { contests } from "../view/colouring";
import { dimensionOf } from "../view/dimensions";
import { counted } from "../view/format";
import { selected, unselected } from "../view/selection";
import { pointLegend, pointRadius, shapeOf, staircase } from "./points";

/** The objectives of the sweeps that have several. */
function tradedOff(): Objective[] {
  const names = acrossSweeps(({ about }) =>
    about.objectives.length > 1 ? about.objectives.map(({ name }) => name) : [],
  );
  return objectives.value.filter(({ name }) => names.includes(name));
}

function axisFor({ name, maximize }: Objective): Axis {
  const field = scoreFields.value.find((each) => each.name === name);
  return { title: `${name} (${maximize ? "higher" : "lower"} is better)`, log: field && dimensionOf(field).log };
}

function draw(x: Objective, y: Objective): Scene {
  const pointsOf = (members: Trial[], colour: string) =>
    byConfiguration(members.filter(isRanked))
      .map((reps): Point & { trial: Trial } => {
        const [trial] = reps;
        const place = { x: aggregateOf(trial, x.name), y: aggregateOf(trial, y.name) };
        return {
          type: "point",
          ...place,
          radius: pointRadius(members.length),
          colour,
          shape: shapeOf(trial),
          opacity: 0.55,
          trial,
          reps,
        };
      })
      .filter((point) => !Number.isNaN(point.x + point.y));
  const points = pointsOf(selected.value, "muted");
  const groups = contests();
  const colourOf = (trial: Trial) => (groups.hasGroups ? groups.of(trial) : "shade1");
  const front = points
    .filter(({ trial }) => configurationOf(trial)?.wins)
    .map((point) => ({
      ...point,
      colour: colourOf(point.trial),
      radius: point.radius + 1.2,
      opacity: 1,
      remark: "On the Pareto front.",
    }))
    .sort((one, other) => (x.maximize ? other.x - one.x : one.x - other.x));
  // With more objectives, or several fronts in one colour, a front is no line.
  const isLine = (members: Point[]) =>
    tradedOff().length === 2 &&
    members.every((point, index) => (y.maximize ? 1 : -1) * (point.y - (members[index - 1] ?? point).y) >= 0);
  const lines = [...group(front, (point) => point.colour)]
    .filter(([, members]) => isLine(members))
    .map(([colour, members]) =>
      staircase(
        members.map((point) => [point.x, point.y]),
        colour,
        1.5,
      ),
    );
  const hasCells = sweeps.value.some(({ summary: { about } }) => !about.grid && about.compared.length);
  const within = hasCells ? "cell" : "sweep";
  return {
    x: axisFor(x),
    y: axisFor(y),
    marks: [...pointsOf(unselected.value, "faint"), ...points, ...lines, ...front.toReversed()],
    legend: [
      ...(groups.hasGroups ? groups.legend : [{ label: "front", colour: "shade1" }]),
      { label: "dominated", colour: "muted" },
      ...pointLegend(points).filter((entry) => entry.shape),
    ],
    caption: `The front has ${counted(front.length, "selected configuration")}. No other of its ${within} beats one of them in every objective.`,
  };
}

export function Pareto() {
  const all = tradedOff();
  const chosen = (side: string, usual: number) =>
    all.find(({ name }) => name === setting(`pareto.${side}`)) ?? (all[usual] as Objective);
  const sides = { x: chosen("x", 0), y: chosen("y", 1) };
  return (
    <Figure name="pareto" title="Pareto front" draw={() => draw(sides.x, sides.y)} height={360} wide>
      {all.length > 2 &&
        Object.entries(sides).map(([side, objective]) => (
          <Choice
            key={side}
            label={side}
            value={objective.name}
            options={all.map(({ name }) => [name, name])}
            onChange={(name) => change({ [`pareto.${side}`]: name, ...axesReset("pareto") })}
          />
        ))}
    </Figure>
  );
}
