// What a model of the whole sweep says of each parameter.

import { type Sweep, sweeps } from "../data/store";
import { decode } from "../data/values";
import type { Importance as Found } from "../data/wire";
import { Figure } from "../plot/Figure";
import type { Mark, Scene } from "../plot/scene";
import { seriesColour } from "../view/colouring";
import { formatCount, formatValue } from "../view/format";

const MOST_BARS = 12;
const MOST_LINES = 6;

function drawShares(found: Found, objective: string): Scene {
  const bars = found.parameters.slice(0, MOST_BARS).reverse();
  const marks = bars.flatMap(({ share }, row): Mark[] => [
    { type: "box", x: [0, 100 * share], y: [row - 0.28, row + 0.28], colour: "shade1" },
    {
      type: "label",
      x: 100 * share,
      y: row,
      text: `${Math.round(100 * share)}%`,
      colour: "ink",
      anchor: "start",
      shift: [6, 0],
    },
  ]);
  return {
    x: { title: `% of the variation in ${objective}`, fixed: true, domain: [0, 115 * (bars.at(-1)?.share ?? 1)] },
    y: { title: "", levels: bars.map((bar) => bar.path), fixed: true },
    marks,
    caption: `From a model of ${formatCount(found.n)} results, whose cross-validated R² is ${found.fit.toFixed(2)}. It is of the whole sweep, whatever is selected.`,
    select: null,
  };
}

function drawDependence(found: Found, objective: string): Scene {
  const lines = found.parameters.slice(0, MOST_LINES).map(({ path, dependence }, index) => ({
    path,
    colour: seriesColour(index),
    points: dependence.map(([place, value, mean]) => ({ x: 2 * place, y: mean, text: formatValue(decode(value), 3) })),
  }));
  return {
    x: {
      title: "place in the parameter's range",
      levels: ["lowest", "middle", "highest"],
      domain: [-0.15, 2.15],
      fixed: true,
    },
    y: { title: objective },
    marks: lines.flatMap(({ path, colour, points }): Mark[] => [
      { type: "line", xs: points.map(({ x }) => x), ys: points.map(({ y }) => y), colour, width: 2 },
      ...points.map(
        ({ x, y, text }): Mark => ({ type: "point", x, y, radius: 2.4, colour, remark: `${path} = ${text}` }),
      ),
    ]),
    legend: lines.map(({ path, colour, points }) => ({
      label: `${path} (${points[0]?.text} to ${points.at(-1)?.text})`,
      colour,
    })),
    caption: `The model's mean ${objective} as one parameter moves, averaged over the others.`,
    select: null,
  };
}

/** Returns a figure's name and title, with the sweep's added if the page has several. */
export function namesFor(sweep: Sweep, name: string, title: string): { name: string; title: string } {
  return sweeps.value.length > 1
    ? { name: `${name}:${sweep.index}`, title: `${title} · ${sweep.label}` }
    : { name, title };
}

export function Importance() {
  return (
    <>
      {sweeps.value.map((sweep) => {
        const found = sweep.summary.importance;
        if (!found) return null;
        const objective =
          sweep.summary.about.objectives[0]?.name + (found.step === null ? "" : ` at step ${found.step}`);
        return [
          <Figure
            key="shares"
            {...namesFor(sweep, "importance", "Importance")}
            draw={() => drawShares(found, objective)}
            height={240}
          />,
          <Figure
            key="lines"
            {...namesFor(sweep, "dependence", "Partial dependence")}
            draw={() => drawDependence(found, objective)}
            height={240}
          />,
        ];
      })}
    </>
  );
}
