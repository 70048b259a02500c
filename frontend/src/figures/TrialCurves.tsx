// The learning curves of a few trials by themselves, in a trial's view or a comparison.

import { pointsAmong } from "../data/curves";
import type { Trial } from "../data/store";
import { Figure } from "../plot/Figure";
import type { LegendEntry, Scene } from "../plot/scene";
import { CurveControls, curveMetrics } from "./Curves";
import { traceOf } from "./curveLines";
import { curveMarks, curveScene } from "./curveMarks";

/** A trial to draw by itself. One with a label is in the legend. */
export interface Drawn {
  trial: Trial;
  colour: string;
  width: number;
  label?: string;
}

/** A figure for each metric that some of these trials have a curve of. `place` tells them from those elsewhere. */
export function CurvesOfTrials({ place, drawn }: { place: string; drawn: Drawn[] }) {
  function draw(metric: string): Scene {
    const traced = drawn.flatMap((each) => {
      const trace = traceOf(each.trial, metric, pointsAmong(each.width > 1.5 ? 1 : drawn.length));
      return trace ? [{ ...each, trace }] : [];
    });
    const marks = traced.flatMap(({ trace, colour, width }) => curveMarks([trace], colour, width, 1));
    const labelled = new Map(traced.flatMap(({ label, colour }) => (label ? [[label, colour] as const] : [])));
    const legend = [...labelled].map(([label, colour]): LegendEntry => ({ label, colour, shape: "line" }));
    const traces = traced.map((each) => each.trace);
    return { ...curveScene(metric, traces, marks, legend, []), select: null };
  }
  const metrics = curveMetrics.value.filter((metric) =>
    drawn.some(({ trial }) => Object.hasOwn(trial.metrics, metric)),
  );
  if (!metrics.length) return null;
  return (
    <section>
      <div class="heading">
        <h3>Curves</h3>
        <div class="controls">
          <CurveControls />
        </div>
      </div>
      <div class="grid">
        {metrics.map((metric) => (
          <Figure
            key={metric}
            name={`curves-${place}:${metric}`}
            title={metric}
            draw={() => draw(metric)}
            height={210}
          />
        ))}
      </div>
    </section>
  );
}
