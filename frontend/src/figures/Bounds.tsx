// What the score has to be weighed against: the bounds of `require`, and the cost.

import { costField, type Field, scoreFields } from "../data/fields";
import { aggregateOf, byConfiguration, configurationOf, isRanked, type Sweep, sweeps, type Trial } from "../data/store";
import type { Bound } from "../data/wire";
import { Figure } from "../plot/Figure";
import type { Mark, Point, Scene } from "../plot/scene";
import { axisOf, dimensionOf } from "../view/dimensions";
import { counted } from "../view/format";
import { nameWithObjective, shownScore } from "../view/objective";
import { selected, unselected } from "../view/selection";
import { namesFor } from "./Importance";
import { pointColour, pointLegend, pointRadius, scatter, shapeOf } from "./points";

function drawBound(sweep: Sweep, bound: Bound, index: number, score: Field): Scene {
  const pointsOf = (members: Trial[], colourOf: (trial: Trial) => string) =>
    byConfiguration(members.filter((trial) => trial.sweep === sweep && isRanked(trial)))
      .map((reps): Point => {
        const [trial] = reps;
        const place = { x: configurationOf(trial)?.bounded?.[index] ?? Number.NaN, y: aggregateOf(trial, score.name) };
        return {
          type: "point",
          ...place,
          radius: pointRadius(members.length),
          shape: shapeOf(trial),
          colour: colourOf(trial),
          trial,
          reps,
        };
      })
      .filter((point) => !Number.isNaN(point.x + point.y))
      .reverse();
  const points = pointsOf(selected.value, pointColour());
  const isUpper = bound.operator.startsWith("<");
  const { limit } = bound;
  const everywhere: [number, number] = [-Infinity, Infinity];
  const limitMarks: Mark[] = [
    { type: "box", x: isUpper ? [limit, Infinity] : [-Infinity, limit], y: everywhere, colour: "alarm", opacity: 0.07 },
    { type: "box", x: [limit, limit], y: everywhere, spread: 0.75, colour: "alarm" },
  ];
  const feasible = points.filter((point) => point.trial?.fields.feasible).length;
  return {
    x: { title: bound.metric },
    y: axisOf(dimensionOf(score)),
    marks: [...limitMarks, ...pointsOf(unselected.value, () => "faint"), ...points],
    legend: pointLegend(points),
    caption: `A point is a configuration, and none in the shaded part can win. ${feasible} of ${counted(points.length, "selected configuration")} keep every bound.`,
  };
}

function drawCost(cost: Field, score: Field): Scene {
  const caption = "Each trial's score against what it cost. Those that are both cheap and good are the best buys.";
  return { ...scatter(dimensionOf(cost), dimensionOf(score)), caption };
}

export function BoundsAndCost() {
  const cost = costField.value;
  const shown = shownScore.value as Field;
  return (
    <>
      {sweeps.value.flatMap((sweep) => {
        const { bounds, objectives } = sweep.summary.about;
        const score = scoreFields.value.find((field) => field.name === objectives[0]?.name);
        return bounds.map((bound, index) => {
          const names = namesFor(sweep, `bound:${index}`, `Bound: ${bound.text}`);
          return score && <Figure key={names.name} {...names} draw={() => drawBound(sweep, bound, index, score)} />;
        });
      })}
      {cost && (
        <Figure
          name={nameWithObjective("cost")}
          title={`${shown.label} against ${cost.label}`}
          draw={() => drawCost(cost, shown)}
        />
      )}
    </>
  );
}
