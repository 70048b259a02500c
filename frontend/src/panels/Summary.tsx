// What each sweep found: its winners, how far to believe them, and what to change.

import { computed } from "@preact/signals";
import { configurationOf, type Sweep, sweeps } from "../data/store";
import { seriesColour } from "../view/colouring";
import { counted, formatCount } from "../view/format";
import { selected } from "../view/selection";
import { openTrial, pointedAt } from "../view/trials";
import { WorkersForm } from "./Actions";
import { Dot, Prose, Toggle } from "./controls";

const selectedConfigurations = computed(
  () => new Set(selected.value.map((trial) => `${trial.sweep.index} ${trial.configuration}`)),
);

function Leaders({ sweep }: { sweep: Sweep }) {
  const { table, trials: ids = [], absence } = sweep.summary.leaders;
  if (!table) {
    return (
      <p class="absence">
        <Prose text={absence ?? ""} />
      </p>
    );
  }
  const hasOneBest = sweep.summary.about.objectives.length === 1;
  return (
    <div class="scroll leaders">
      <table class={hasOneBest ? "has-best" : ""}>
        <thead>
          <tr>
            {table.header.map((header, column) => (
              <th key={column}>{column ? header : "rank"}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {table.rows.map(([number, ...cells], row) => {
            const trial = sweep.trials.get(ids[row] ?? "");
            // Among the winners of cells, or on a front, it keeps the number that it has everywhere else.
            const place = (trial && configurationOf(trial)?.rank) ?? number;
            const isSelected = selectedConfigurations.value.has(`${sweep.index} ${trial?.configuration}`);
            return (
              <tr
                key={ids[row]}
                class={isSelected ? "" : "unselected"}
                onClick={() => trial && openTrial(trial)}
                onPointerEnter={() => {
                  pointedAt.value = trial?.key ?? null;
                }}
                onPointerLeave={() => {
                  pointedAt.value = null;
                }}
              >
                <td>
                  <button type="button" class="link" aria-label={`${place}: open ${trial?.name}`}>
                    {place}
                  </button>
                </td>
                {cells.map((cell, column) => (
                  <td key={column} class={table.header[column + 1] ? "" : "note"}>
                    {cell}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {table.more > 0 && (
        <p class="note">And {formatCount(table.more)} more. Select them to have them all in the table of trials.</p>
      )}
    </div>
  );
}

function SweepSummary({ sweep }: { sweep: Sweep }) {
  const { leaders, sentences, advice, facts, omitted, running, about } = sweep.summary;
  const total = (leaders.table?.rows.length ?? 0) + (leaders.table?.more ?? 0);
  const isOneOfMany = sweeps.value.length > 1;
  const hasSeveralWinners = leaders.table && (about.objectives.length > 1 || about.compared.length > 0);
  return (
    <div class="summary">
      {isOneOfMany && (
        <div class="summary-title">
          <h2>
            <Dot colour={seriesColour(sweep.index)} /> {sweep.label}
          </h2>
          <p class="facts">{[...facts, ...(running ? ["still running"] : [])].join(" · ")}</p>
          {running && <WorkersForm sweep={sweep} />}
        </div>
      )}
      <div class="card winners">
        <header>
          <h3>
            {leaders.title} {hasSeveralWinners && <span class="note">{formatCount(total)} in all</span>}
          </h3>
          {hasSeveralWinners && <Toggle name="winners" label="Select these" />}
        </header>
        <Leaders sweep={sweep} />
        <ul class="findings">
          {sentences.map((text) => (
            <li key={text}>
              <Prose text={text} />
            </li>
          ))}
          {omitted > 0 && (
            <li>
              This file leaves out the last {counted(omitted, "trial")} of the ranking, so the filter and the plots do
              too. <code>besom report --serve</code> has them all.
            </li>
          )}
        </ul>
      </div>
      {advice.length > 0 && (
        <div class="card advice">
          <header>
            <h3>Advice</h3>
          </header>
          <ul>
            {advice.map(({ text, evidence, edit }) => (
              <li key={text}>
                <strong>{text}</strong>
                <p class="note">{evidence}</p>
                <p class="edit">
                  → <Prose text={edit} />
                </p>
              </li>
            ))}
          </ul>
        </div>
      )}
    </div>
  );
}

export function Summaries() {
  const all = sweeps.value;
  return (
    <section id="summary" aria-label="Summary" class={all.length > 1 ? "side-by-side" : ""} tabIndex={-1}>
      {all.map((sweep) => (
        <SweepSummary key={sweep.index} sweep={sweep} />
      ))}
    </section>
  );
}
