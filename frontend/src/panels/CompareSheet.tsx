// The ticked trials side by side: what differs between them, and their curves together.

import { metricFields, ownField, SWEEP_FIELD, scoreFields } from "../data/fields";
import { paramOf, paramPaths, sweeps, type Trial } from "../data/store";
import type { Value } from "../data/values";
import { rankedName } from "../figures/Curves";
import { CurvesOfTrials } from "../figures/TrialCurves";
import { change, setting } from "../view/address";
import { seriesColour } from "../view/colouring";
import { counted, exactText, formatValue } from "../view/format";
import { chosen } from "../view/trials";
import { StateBadge, TrialLink } from "./controls";
import { Sheet } from "./Sheet";

type Row = [name: string, values: (Value | undefined)[]];

/** Returns values as text, with as many digits as tell them apart. */
function distinctTexts(values: (Value | undefined)[]): string[] {
  const rounded = values.map((value) => formatValue(value, 5));
  const exact = values.map(exactText);
  return new Set(rounded).size < new Set(exact).size ? exact : rounded;
}

function Rows({ title, rows, count }: { title: string; rows: Row[]; count: number }) {
  return (
    <tbody aria-label={title}>
      <tr class="group">
        <th colSpan={count + 1}>{title}</th>
      </tr>
      {rows.map(([name, values]) => (
        <tr key={name}>
          <th scope="row">{name}</th>
          {distinctTexts(values).map((text, column) => (
            <td key={column}>{text}</td>
          ))}
        </tr>
      ))}
    </tbody>
  );
}

function Comparison({ trials }: { trials: Trial[] }) {
  const params = [...new Set(trials.flatMap(paramPaths))].map(
    (path): Row => [path, trials.map((trial) => paramOf(trial, path))],
  );
  const differing = params.filter(
    ([, values]) => new Set(values.map((value) => typeof value + exactText(value))).size > 1,
  );
  const fields = [
    ...(sweeps.value.length > 1 ? [SWEEP_FIELD] : []),
    ...scoreFields.value,
    ...metricFields.value,
    ...["step", "seconds", "seed"].map(ownField),
  ];
  const results = fields
    .map((field): Row => [field.label, trials.map((trial) => field.of(trial) ?? undefined)])
    .filter(([, values]) => values.some((value) => value !== undefined));
  const alike = params.length - differing.length;
  const drawn = trials.map((trial, index) => ({
    trial,
    colour: seriesColour(index),
    width: 2,
    label: rankedName(trial, `${trial.name} (${trial.id})`),
  }));
  return (
    <>
      <div class="scroll">
        <table class="comparison">
          <thead>
            <tr>
              <td />
              {trials.map((trial, index) => (
                <th key={trial.key} scope="col">
                  <span class="stroke" style={{ background: seriesColour(index) }} /> <TrialLink trial={trial} />
                  <p>
                    <StateBadge state={trial.state} />
                  </p>
                </th>
              ))}
            </tr>
          </thead>
          <Rows
            title={differing.length ? "Parameters that differ" : "No parameter differs"}
            rows={differing}
            count={trials.length}
          />
          <Rows title="Results" rows={results} count={trials.length} />
        </table>
      </div>
      {alike > 0 && <p class="note">Left out, as the same in all: {counted(alike, "parameter")}.</p>}
      <CurvesOfTrials place="compare" drawn={drawn} />
    </>
  );
}

export function CompareSheet() {
  const trials = chosen.value;
  if (!(setting("compare") && trials.length) || setting("trial")) return null;
  const heading = (
    <>
      <p class="eyebrow">Comparison</p>
      <h2>{counted(trials.length, "trial")}</h2>
    </>
  );
  return (
    <Sheet label="Comparison" heading={heading} wide onClose={() => change({ compare: "" })}>
      <Comparison trials={trials} />
    </Sheet>
  );
}
