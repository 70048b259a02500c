// The page: which sections a sweep gets, and in what order.

import type { ComponentChild } from "preact";
import { costField, scoreFields } from "./data/fields";
import { everyTrial, isRanked, sweeps } from "./data/store";
import { BoundsAndCost } from "./figures/Bounds";
import { Curves, curveMetrics, FurtherCurves } from "./figures/Curves";
import { HeatMap } from "./figures/HeatMap";
import { Importance } from "./figures/Importance";
import { Parallel, usualColumns } from "./figures/Parallel";
import { Pareto } from "./figures/Pareto";
import { hasClones, Population } from "./figures/Population";
import { Predictions } from "./figures/Predictions";
import { Progress } from "./figures/Progress";
import { FreeScatter, Slices } from "./figures/Scatter";
import { Timeline } from "./figures/Timeline";
import { CompareSheet } from "./panels/CompareSheet";
import { Section } from "./panels/controls";
import { Failures, wentWrong } from "./panels/Failures";
import { Header, OutageBanner } from "./panels/Header";
import { InCommon } from "./panels/InCommon";
import { Summaries } from "./panels/Summary";
import { Toolbar } from "./panels/Toolbar";
import { TrialSheet } from "./panels/TrialSheet";
import { TrialTable } from "./panels/TrialTable";
import { leadingParams } from "./view/dimensions";
import { trials } from "./view/trials";

interface Part {
  id: string;
  title: string;
  /** Its figures and tables. One that does not apply is false. */
  contents: ComponentChild[];
}

function parts(): Part[] {
  const all = trials.value;
  const hasScores = scoreFields.value.length > 0 && all.some(isRanked);
  const hasMetrics = all.some((trial) => Object.keys(trial.metrics).length);
  const hasLimits = costField.value !== undefined || sweeps.value.some(({ summary }) => summary.about.bounds.length);
  const hasFront = sweeps.value.some(({ summary }) => summary.about.objectives.length > 1);
  const params = leadingParams.value.length;
  const failures = {
    id: "failures",
    title: "Failures",
    contents: [all.some(wentWrong) && <Failures key="failures" />],
  };
  const found: Part[] = [
    ...(hasScores ? [] : [failures]),
    {
      id: "explore",
      title: "Explore",
      contents: [
        params > 0 && usualColumns.value.length > 1 && <Parallel key="parallel" />,
        params > 0 && hasMetrics && <InCommon key="common" />,
        curveMetrics.value.length > 0 && <Curves key="curves" />,
        hasScores && all.length > 1 && <Progress key="progress" />,
        curveMetrics.value.length > 1 && <FurtherCurves key="further" />,
      ],
    },
    { id: "trials", title: "Trials", contents: [<TrialTable key="table" />] },
    {
      id: "trade-offs",
      title: "Trade-offs",
      contents: [
        hasScores && hasFront && <Pareto key="pareto" />,
        hasScores && hasLimits && <BoundsAndCost key="bounds" />,
      ],
    },
    {
      id: "parameters",
      title: "Parameters",
      contents:
        params > 0 && hasMetrics
          ? [
              <Slices key="slices" />,
              hasScores && params > 1 && <HeatMap key="heat" />,
              <FreeScatter key="scatter" />,
              <Importance key="importance" />,
            ]
          : [],
    },
    {
      id: "predictions",
      title: "Predictions",
      contents: [sweeps.value.some(({ summary }) => summary.trends.length) && <Predictions key="predictions" />],
    },
    { id: "population", title: "Population", contents: [hasClones.value && <Population key="population" />] },
    ...(hasScores ? [failures] : []),
    {
      id: "compute",
      title: "Compute",
      contents: [all.some((trial) => trial.attempts.length) && <Timeline key="timeline" />],
    },
  ];
  return found.filter((part) => part.contents.some(Boolean));
}

export function App() {
  const shown = everyTrial.value.length ? parts() : [];
  return (
    <>
      <Header />
      <main>
        <Summaries />
        {shown.length ? <Toolbar sections={shown} /> : <OutageBanner />}
        {shown.map(({ id, title, contents }) => (
          <Section key={id} id={id} title={title}>
            {contents}
          </Section>
        ))}
      </main>
      <CompareSheet />
      <TrialSheet />
    </>
  );
}
