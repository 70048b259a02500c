// Scatter plots: the score against each parameter, and any field against any other.

import { group } from "d3-array";
import { allFields, type Field, fieldByKey, metricFields, ownField } from "../data/fields";
import { aggregateOf, isFullResult, type Trial } from "../data/store";
import { Choice, fieldOptions } from "../panels/controls";
import { axesReset, Figure } from "../plot/Figure";
import type { LegendEntry, Line, Scene } from "../plot/scene";
import { change, setting } from "../view/address";
import { lineGroups } from "../view/colouring";
import { type Dimension, dimensionOf, leadingParams, toUnit } from "../view/dimensions";
import { counted } from "../view/format";
import { nameWithObjective, selectedByObjective, shownScore } from "../view/objective";
import { trials } from "../view/trials";
import { amongLines, scatter, shapeOf } from "./points";

const MOST_SLICES = 12;
const WINDOWS = 8; // into which a range is cut

/** Returns a line through the best configuration in each part of a parameter's range. Trials come best first. */
function envelope(members: Trial[], x: Dimension, score: Field, colour: string): Line {
  const best = new Map<number, Trial>();
  for (const trial of members) {
    const place = x.at(trial);
    const window = x.levels || x.values ? place : Math.min(Math.floor(toUnit(x, place) * WINDOWS), WINDOWS - 1);
    if (isFullResult(trial) && !Number.isNaN(window) && !best.has(window)) best.set(window, trial);
  }
  const leaders = [...best.values()].sort((one, other) => x.at(one) - x.at(other));
  const ys = leaders.map((trial) => aggregateOf(trial, score.name));
  return { type: "line", xs: leaders.map(x.at), ys, colour, width: 1.6, opacity: 0.85 };
}

function drawSlice(field: Field, score: Field): Scene {
  const x = dimensionOf(field);
  const groups = lineGroups(field.key);
  const scene = scatter(x, dimensionOf(score), amongLines(groups));
  if (score.kind !== "score" || !scene.marks.length) return { ...scene, legend: [] };
  const lines = [...group(selectedByObjective.value, groups.of)].map(([colour, members]) =>
    envelope(members, x, score, colour),
  );
  const legend = groups.legend.map((entry): LegendEntry => ({ ...entry, shape: "line" }));
  return { ...scene, marks: [...lines, ...scene.marks], legend };
}

export function Slices() {
  const score = shownScore.value ?? metricFields.value[0];
  if (!score) return null;
  const shapes = new Set(trials.value.map(shapeOf));
  const more = leadingParams.value.length - MOST_SLICES;
  const notes = [
    score.kind === "score" && "A line runs through the best configuration in each part of the range.",
    shapes.has("ring") && "Hollow points were stopped early.",
    shapes.has("cross") && "Crosses break a bound.",
    "Drag over points to select them, and hold Shift to zoom.",
    more > 0 && `The scatter plot below also has the other ${counted(more, "parameter")}.`,
  ];
  return (
    <div class="wide">
      <div class="grid small">
        {leadingParams.value.slice(0, MOST_SLICES).map(({ field }) => (
          <Figure
            key={field.key}
            name={nameWithObjective(`parameter:${field.name}`)}
            title={field.label}
            draw={() => drawSlice(field, score)}
            height={220}
          />
        ))}
      </div>
      <p class="note">{notes.filter(Boolean).join(" ")}</p>
    </div>
  );
}

export function FreeScatter() {
  const x = fieldByKey(setting("scatter.x")) ?? leadingParams.value[0]?.field ?? ownField("seconds");
  // Two lists against each other would only repeat the heat map.
  const range = leadingParams.value.slice(1).find(({ levels, values }) => !(levels ?? values));
  const y = fieldByKey(setting("scatter.y")) ?? range?.field ?? metricFields.value[0] ?? ownField("seconds");
  const options = fieldOptions(allFields.value);
  const choose = (side: string) => (key: string) => change({ [`scatter.${side}`]: key, ...axesReset("scatter") });
  return (
    <Figure
      name="scatter"
      title={`${y.label} against ${x.label}`}
      draw={() => scatter(dimensionOf(x), dimensionOf(y))}
      subject={{ "scatter.x": x.key, "scatter.y": y.key }}
    >
      <Choice label="x" value={x.key} options={options} onChange={choose("x")} />
      <Choice label="y" value={y.key} options={options} onChange={choose("y")} />
    </Figure>
  );
}
