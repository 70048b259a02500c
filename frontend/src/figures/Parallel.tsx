// Parallel coordinates: a line for each trial, through its parameters to its score.

import { computed } from "@preact/signals";
import { allFields, type Field, metricFields, SWEEP_FIELD, scoreFields } from "../data/fields";
import { sweeps, type Trial } from "../data/store";
import { Toggle } from "../panels/controls";
import { Figure } from "../plot/Figure";
import { tickLabel, tickValues } from "../plot/frame";
import { type Dragged, type Line, type Mark, type Scene, thinned } from "../plot/scene";
import { change, setting } from "../view/address";
import { colouring } from "../view/colouring";
import { type Dimension, dimensionOf, fromUnit, leadingParams, toUnit } from "../view/dimensions";
import { formatCount, formatNumber, shortened } from "../view/format";
import { sampled } from "../view/sample";
import { brushes, brushSetting, selected, unselected } from "../view/selection";
import { chosen } from "../view/trials";

const MOST_PARAMS = 12;
const FEWEST_COLUMNS = 2;
const MOST_LINES = 600;
const BEST_LINES = 100;
const MOST_FAINT_LINES = 200;
const COLUMN_PIXELS = 86;
/** The height at which a trial that lacks a value passes. The axes run from 0 to 1. */
const ABSENT = -0.09;
const TITLES = 1.1;

export const usualColumns = computed(() => {
  const results = scoreFields.value.length ? scoreFields.value : metricFields.value.slice(0, 2);
  const ends = results.map(dimensionOf).filter(({ low, high }) => low < high);
  const start = sweeps.value.length > 1 ? [dimensionOf(SWEEP_FIELD)] : [];
  return [...start, ...leadingParams.value.slice(0, MOST_PARAMS), ...ends];
});

function axisKey(field: Field): string {
  return `axis.${field.key}`;
}

/** The usual axes, less those that the user has taken away, and with those that were added before the scores. */
const parallelColumns = computed(() => {
  const usual = usualColumns.value.filter(({ field }) => setting(axisKey(field)) !== "0");
  const isAdded = (field: Field) =>
    setting(axisKey(field)) === "1" && !usual.some((each) => each.field.key === field.key);
  const all = [...usual, ...allFields.value.filter(isAdded).map(dimensionOf)];
  return all.sort((one, other) => Number(one.field.kind === "score") - Number(other.field.kind === "score"));
});

function AxisChoices() {
  const shown = new Set(parallelColumns.value.map(({ field }) => field.key));
  const varying = allFields.value.map(dimensionOf).filter(({ field, low, high }) => low < high || shown.has(field.key));
  return (
    <fieldset class="checks" aria-label="Axes">
      {varying.map(({ field }) => (
        <label key={field.key} class="choice">
          <input
            type="checkbox"
            checked={shown.has(field.key)}
            disabled={shown.has(field.key) && shown.size <= FEWEST_COLUMNS}
            onChange={({ currentTarget }) => change({ [axisKey(field)]: currentTarget.checked ? "1" : "0" })}
          />
          {field.label}
        </label>
      ))}
    </fieldset>
  );
}

function ticksOf(dimension: Dimension): [value: number, text: string][] {
  const { levels, values, low, high, log } = dimension;
  if (levels) return thinned([...levels.entries()], 12);
  if (values) return values.map((value) => [value, formatNumber(value)]);
  return tickValues(low, high, log, 5).map((value) => [value, tickLabel(value)]);
}

function brushMarks(dimension: Dimension, column: number): Mark[] {
  const brush = brushes.value.get(dimension.field.key);
  if (!brush) return [];
  const within = (unit: number) => Math.min(Math.max(unit, -0.02), 1.02);
  const end = (value: number | null, open: number) => within(value === null ? open : toUnit(dimension, value) || 0);
  const stretches: [number, number][] =
    "range" in brush
      ? [[end(brush.range[0], -1), end(brush.range[1], 2)]]
      : (dimension.levels ?? []).flatMap((level, index) => {
          const unit = toUnit(dimension, index);
          return brush.levels.includes(level) ? [[unit - 0.03, unit + 0.03] as [number, number]] : [];
        });
  return stretches.map((y) => ({ type: "box", x: [column, column], y, spread: 8, colour: "accent", opacity: 0.35 }));
}

function axisMarks(dimension: Dimension, column: number): Mark[] {
  const marks: Mark[] = [
    { type: "line", xs: [column, column], ys: [0, 1], colour: "muted", width: 1 },
    ...brushMarks(dimension, column),
    { type: "label", x: column, y: TITLES, text: shortened(dimension.field.label, 18), colour: "ink", bold: true },
  ];
  const tick = (y: number, text: string): Mark => {
    return {
      type: "label",
      x: column,
      y,
      text: shortened(text, 12),
      colour: "ink",
      anchor: "start",
      shift: [5, 0],
      halo: true,
    };
  };
  let previous = -Infinity;
  for (const [value, text] of ticksOf(dimension)) {
    const unit = toUnit(dimension, value);
    if (unit - previous < 0.05) continue;
    marks.push(tick(unit, text));
    previous = unit;
  }
  if (dimension.hasGaps) marks.push({ ...tick(ABSENT, "none"), colour: "muted" });
  return marks;
}

function draw(): Scene {
  const columns = parallelColumns.value;
  const xs = columns.map((_, column) => column);
  const line = (trial: Trial, colour: string, width: number, opacity: number): Line => {
    const ys = columns.map((each) => toUnit(each, each.at(trial))).map((unit) => (Number.isNaN(unit) ? ABSENT : unit));
    return { type: "line", xs, ys, colour, width, opacity, trial };
  };
  const drawn = sampled(selected.value, MOST_LINES, selected.value.slice(0, BEST_LINES));
  const isFew = drawn.length <= 150;
  const colourOf = colouring.value.of;

  function select({ origin, y }: Dragged) {
    const dimension = columns[Math.min(Math.max(Math.round(origin), 0), columns.length - 1)];
    if (dimension) change(brushSetting(dimension, fromUnit(dimension, y[0]), fromUnit(dimension, y[1])));
  }

  const notes = ["Drag along an axis to select the trials in that range."];
  if (drawn.length < selected.value.length) {
    notes.push(
      `${drawn.length} of ${formatCount(selected.value.length)} lines are drawn, the best among them; a drag selects from all.`,
    );
  }
  const params = columns.filter(({ field }) => field.kind === "param").length;
  if (params < leadingParams.value.length)
    notes.push(`These are ${params} of ${leadingParams.value.length} parameters.`);
  const margin = Math.min(0.11 * columns.length, 0.5);
  return {
    x: { title: "", hidden: true, fixed: true, domain: [-margin, columns.length - 1 + margin] },
    y: { title: "", hidden: true, fixed: true, domain: [ABSENT - 0.04, TITLES + 0.04] },
    marks: [
      ...sampled(unselected.value, MOST_FAINT_LINES).map((trial) => line(trial, "faint", 1, 0.4)),
      ...drawn.toReversed().map((trial) => line(trial, colourOf(trial), isFew ? 1.4 : 1, isFew ? 0.8 : 0.55)),
      ...chosen.value.map((trial) => line(trial, "ink", 2, 1)),
      ...columns.flatMap(axisMarks),
    ],
    legend: colouring.value.legend,
    caption: notes.join(" "),
    select,
    brushesColumns: true,
  };
}

export function Parallel() {
  const leastWidth = COLUMN_PIXELS * parallelColumns.value.length;
  const tools = <Toggle name="parallel.axes" label="Axes" />;
  return (
    <Figure
      name="parallel"
      title="Parallel coordinates"
      draw={draw}
      height={320}
      leastWidth={leastWidth}
      tools={tools}
      wide
    >
      {setting("parallel.axes") && <AxisChoices />}
    </Figure>
  );
}
