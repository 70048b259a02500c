// How the best value of a searched number moves with a numeric parameter of the cells.

import { type Sweep, sweeps } from "../data/store";
import { decode } from "../data/values";
import type { Trend } from "../data/wire";
import { Figure } from "../plot/Figure";
import type { LegendEntry, Mark, Scene } from "../plot/scene";
import { formatNumber, formatValue } from "../view/format";
import { selected } from "../view/selection";
import { namesFor } from "./Importance";

function draw(sweep: Sweep, trend: Trend): Scene {
  const column = (index: number) => trend.line.map((point) => point[index] as number);
  const inSelection = new Set(selected.value);
  const fitted = trend.line.map(
    ([x, low, y, high]): Mark => ({
      type: "point",
      x,
      y,
      radius: 2,
      colour: "accent",
      opacity: 0,
      remark: `Predicted, with an 80% range of ${formatNumber(low, 3)} to ${formatNumber(high, 3)}.`,
    }),
  );
  const winners = trend.winners.map(([x, y, id]): Mark => {
    const trial = sweep.trials.get(id);
    return { type: "point", x, y, radius: 4.5, colour: trial && !inSelection.has(trial) ? "faint" : "ink", trial };
  });
  const legend: LegendEntry[] = [{ label: "winner of a cell", colour: "ink" }];
  if (trend.line.length) legend.push({ label: "predicted best, with its 80% range", colour: "accent", shape: "line" });
  const held = Object.entries(trend.held).map(([path, value]) => ` ${path} is held at ${formatNumber(value)}.`);
  const usage = `The line is fitted to all good trials. besom best --predict ${trend.cell_param}=VALUE gives its numbers.`;
  return {
    x: { title: trend.cell_param, log: trend.log_x },
    y: { title: trend.param, log: trend.log_y },
    marks: [
      { type: "band", xs: column(0), lows: column(1), highs: column(3), colour: "accent", opacity: 0.16 },
      { type: "line", xs: column(0), ys: column(2), colour: "accent", width: 2 },
      ...fitted,
      ...winners,
    ],
    legend,
    caption: trend.reason ? `No prediction is made: ${trend.reason}.` : usage + held.join(""),
  };
}

export function Predictions() {
  return (
    <>
      {sweeps.value.flatMap((sweep) =>
        sweep.summary.trends.map((trend) => {
          const group = Object.entries(trend.group)
            .map(([path, value]) => `, ${path}=${formatValue(decode(value))}`)
            .join("");
          const names = namesFor(
            sweep,
            `prediction:${trend.param}:${trend.cell_param}${group}`,
            `Best ${trend.param} by ${trend.cell_param}${group}`,
          );
          return <Figure key={names.name} {...names} draw={() => draw(sweep, trend)} height={260} />;
        }),
      )}
    </>
  );
}
