// The best score at each pair of two parameters' values.

import { group, range } from "d3-array";
import type { Field } from "../data/fields";
import { aggregateOf, configurationOf, isRanked, type Trial } from "../data/store";
import { Choice, fieldOptions } from "../panels/controls";
import { Figure } from "../plot/Figure";
import type { Mark, Scene } from "../plot/scene";
import { change, setting } from "../view/address";
import { comparedParams } from "../view/colouring";
import { type Dimension, dimensionOf, fromUnit, leadingParams, toUnit } from "../view/dimensions";
import { counted, formatNumber } from "../view/format";
import { selectedByObjective, shownObjective, shownScore } from "../view/objective";
import { SHADES } from "../view/theme";

const BINS = 6;
const MOST_LABELLED = { columns: 8, rows: 12 };
const HALF_CELL = 0.48;

interface Bins {
  labels: string[];
  of: (trial: Trial) => number;
}

function binsOf(dimension: Dimension): Bins {
  const { levels, values, at } = dimension;
  if (levels) return { labels: levels, of: at };
  if (values) return { labels: values.map((value) => formatNumber(value)), of: (trial) => values.indexOf(at(trial)) };
  return {
    labels: range(BINS).map((bin) => `≈${formatNumber(fromUnit(dimension, (bin + 0.5) / BINS), 2)}`),
    of: (trial) => Math.min(Math.floor(toUnit(dimension, at(trial)) * BINS), BINS - 1),
  };
}

function draw(x: Field, y: Field): Scene {
  const score = shownScore.value as Field;
  const [columns, rows] = [x, y].map(dimensionOf).map(binsOf) as [Bins, Bins];
  const placed = selectedByObjective.value.filter((trial) => columns.of(trial) >= 0 && rows.of(trial) >= 0);
  const cells = [...group(placed, (trial) => columns.of(trial) * rows.labels.length + rows.of(trial)).values()].map(
    (reps) => {
      const trial = reps.find(isRanked) ?? (reps[0] as Trial);
      return { trial, reps, value: aggregateOf(trial, score.name) };
    },
  );
  const sign = shownObjective.value?.maximize ? -1 : 1;
  const ordered = cells
    .map((cell) => cell.value)
    .filter((value) => !Number.isNaN(value))
    .sort((one, other) => sign * (one - other));
  // Shades go by rank, so that one blow-up does not make all other cells look alike.
  const shadeOf = (value: number) => Math.floor((ordered.indexOf(value) / ordered.length) * SHADES.length);
  const hasRoom = columns.labels.length <= MOST_LABELLED.columns && rows.labels.length <= MOST_LABELLED.rows;
  const marks = cells.toReversed().flatMap(({ trial, reps, value }): Mark[] => {
    const [column, row] = [columns.of(trial), rows.of(trial)];
    const shade = Number.isNaN(value) ? undefined : shadeOf(value);
    const standing = configurationOf(trial)?.standing;
    const isPartial = shade !== undefined && configurationOf(trial)?.counts === false;
    const text = shade === undefined ? trial.state : formatNumber(value, 3) + (isPartial ? "*" : "");
    const box: Mark = {
      type: "box",
      x: [column - HALF_CELL, column + HALF_CELL],
      y: [row - HALF_CELL, row + HALF_CELL],
      colour: SHADES[shade ?? -1] ?? "grid",
      trial,
      reps,
      remark: `The best of ${counted(reps.length, "trial")} here: ${text}${standing ? ` (${standing})` : ""}.`,
    };
    const ink = shade === undefined ? "muted" : shade < 3 ? "paper" : "ink";
    return hasRoom
      ? [box, { type: "label", x: column, y: row, text, colour: ink, bold: trial === cells[0]?.trial && !isPartial }]
      : [box];
  });
  const legend = SHADES.flatMap((colour, shade) => {
    const worst = ordered.findLast((value) => shadeOf(value) === shade);
    return worst === undefined ? [] : [{ label: `to ${formatNumber(worst, 3)}`, colour }];
  });
  const starred = marks.some((mark) => mark.type === "label" && mark.text.endsWith("*"))
    ? " A star marks one that is not fully trained, or is infeasible."
    : "";
  return {
    x: { title: x.label, levels: columns.labels, fixed: true },
    y: { title: y.label, levels: rows.labels, fixed: true },
    marks,
    legend,
    caption: `Each tile has the ${score.name} of the best selected configuration there, over its reps.${starred}`,
  };
}

export function HeatMap() {
  const fields = [...new Set([...comparedParams.value, ...leadingParams.value])].map(({ field }) => field);
  const x = fields.find((field) => field.key === setting("heat.x")) ?? (fields[0] as Field);
  const y = fields.find((field) => field.key === setting("heat.y")) ?? fields.find((field) => field !== x) ?? x;
  const options = fieldOptions(fields);
  return (
    <Figure name="heat" title={`${shownScore.value?.name} by ${x.label} and ${y.label}`} draw={() => draw(x, y)}>
      <Choice label="x" value={x.key} options={options} onChange={(key) => change({ "heat.x": key })} />
      <Choice label="y" value={y.key} options={options} onChange={(key) => change({ "heat.y": key })} />
    </Figure>
  );
}
