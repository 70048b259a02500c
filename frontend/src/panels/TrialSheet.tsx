// All that is known of one trial.

import type { ComponentChildren } from "preact";
import { costField, metricFields, scoreFields } from "../data/fields";
import {
  aggregateOf,
  ancestorsOf,
  configurationOf,
  paramOf,
  paramPaths,
  sweeps,
  type Trial,
  trialsByKey,
} from "../data/store";
import { lookup } from "../data/values";
import { CurvesOfTrials, type Drawn } from "../figures/TrialCurves";
import { change, listSetting, setting, toggleItem } from "../view/address";
import { counted, exactText, formatCount, formatNumber, formatSeconds, formatValue } from "../view/format";
import { openTrial } from "../view/trials";
import { TrialActions } from "./Actions";
import { rows } from "./columns";
import { IconButton, Prose, StateBadge, TrialLink } from "./controls";
import { Log } from "./Log";
import { Sheet } from "./Sheet";

const CAUSES: Record<string, string> = {
  finished: "finished",
  obeyed: "was paused or stopped",
  error: "raised an error",
  timeout: "ran out of time",
  memory: "ran out of memory",
  killed: "was killed from outside",
  preempted: "was preempted",
  lost: "was lost",
  unstarted: "never started",
};
const MOST_RELATIVES = 20;

function Pairs({ title, pairs }: { title: string; pairs: [name: string, value: ComponentChildren][] }) {
  if (!pairs.length) return null;
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      <dl class="pairs">
        {pairs.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </section>
  );
}

function whyUnranked(trial: Trial): string | undefined {
  const configuration = configurationOf(trial);
  if (configuration?.replaced) return "its confirmation is ranked in its place";
  const isSpoiled = trial.state === "done" && !configuration?.rank && configuration?.standing === "diverged";
  return isSpoiled ? "another rep of its configuration diverged" : undefined;
}

function Why({ trial }: { trial: Trial }) {
  const texts = trial.sweep.summary.about.bounds.map((bound) => bound.text);
  const bounds = `${texts.length > 1 ? "one of " : ""}${texts.join(", ")}`;
  const reasons: [string, string | undefined][] = [
    ["Set aside", trial.aside],
    ["Why it diverged", trial.state === "diverged" ? "its objective became NaN or infinite" : undefined],
    [{ failed: "Why it failed", done: "Why it ended" }[trial.state as string] ?? "Why it stopped", trial.why],
    ["Confirmation", trial.fields.confirmation ? "it measures a leader again, on a fresh seed" : undefined],
    ["Not ranked", whyUnranked(trial)],
    ["Infeasible", trial.fields.feasible === false ? `it breaks ${bounds}, so it cannot win` : undefined],
  ];
  return (
    <>
      {reasons.map(
        ([title, text]) =>
          text && (
            <p key={title} class="why" style={{ borderColor: `var(--${trial.state})` }}>
              <strong>{title}:</strong> {trial.state === "failed" ? text : <Prose text={text} />}
            </p>
          ),
      )}
    </>
  );
}

function Figures({ trial }: { trial: Trial }) {
  const configuration = configurationOf(trial);
  const tiles: [string, string][] = [];
  for (const field of scoreFields.value) {
    if (field.of(trial) !== null) tiles.push([field.label, formatValue(field.of(trial), 5)]);
    const aggregate = aggregateOf(trial, field.name);
    if ((configuration?.n ?? 1) > 1 && !Number.isNaN(aggregate)) {
      tiles.push([
        `${trial.sweep.summary.about.aggregate} of ${counted(configuration?.n ?? 1, "rep")}`,
        formatNumber(aggregate, 5),
      ]);
    }
  }
  if (configuration?.rank) {
    const all = [...trial.sweep.configurations.values()].filter((each) => !each.replaced);
    tiles.push(["rank", `${configuration.rank} of ${formatCount(all.length)}`]);
  }
  if (trial.fields.step !== null) tiles.push(["step", formatValue(lookup(trial.fields, "step"))]);
  if (costField.value && trial.cost !== undefined) tiles.push([costField.value.label, formatNumber(trial.cost)]);
  if (trial.fields.seconds) tiles.push(["compute", formatSeconds(Number(trial.fields.seconds))]);
  return (
    <dl class="tiles">
      {tiles.map(([label, text], index) => (
        <div key={index}>
          <dt>{label}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  );
}

function Attempts({ trial }: { trial: Trial }) {
  const pairs = trial.attempts.map(([start, end, cause, error], index): [string, string] => {
    const began = start === null ? "" : `began ${new Date(start * 1000).toLocaleString()}`;
    const outcome = cause ? (CAUSES[cause] ?? cause) : start === null ? "waits in the queue" : "is running";
    const length = start === null || end === null ? "" : ` after ${formatSeconds(end - start)}`;
    return [`attempt ${index + 1}`, [began, outcome + length, error].filter(Boolean).join(" · ")];
  });
  return <Pairs title="Attempts" pairs={pairs} />;
}

function links(trials: Trial[], remark: (trial: Trial, index: number) => string) {
  return (
    <ul>
      {trials.slice(-MOST_RELATIVES).map((trial, index) => (
        <li key={trial.key}>
          <TrialLink trial={trial} />{" "}
          <span class="note">{remark(trial, index + Math.max(trials.length - MOST_RELATIVES, 0))}</span>
        </li>
      ))}
      {trials.length > MOST_RELATIVES && <li class="note">and {trials.length - MOST_RELATIVES} earlier</li>}
    </ul>
  );
}

function TrialDetails({ trial }: { trial: Trial }) {
  const all = [...trial.sweep.trials.values()];
  const ancestors = ancestorsOf(trial);
  const clones = all.filter((each) => each.parent === trial.id);
  const reps = all.filter((each) => each.configuration === trial.configuration && each !== trial && !each.aside);
  const relatives: [string, ComponentChildren][] = [];
  if (ancestors.length)
    relatives.push(["ancestors", links(ancestors, (_, index) => `until step ${(ancestors[index + 1] ?? trial).fork}`)]);
  if (clones.length) relatives.push(["clones", links(clones, (clone) => `from step ${clone.fork}`)]);
  if (reps.length) relatives.push(["other reps", links(reps, (rep) => rep.state)]);

  const faint =
    (label: string) =>
    (each: Trial): Drawn => ({ trial: each, colour: "faint", width: 1.3, label });
  const context = [...ancestors.map(faint("ancestors")), ...reps.slice(0, MOST_RELATIVES).map(faint("other reps"))];
  const drawn = [...context, { trial, colour: "accent", width: 2.2, label: context.length ? "this trial" : undefined }];

  const files: [string, ComponentChildren][] = [
    [
      "checkpoint",
      trial.checkpoint ? (
        <>
          <code>{trial.checkpoint[1]}</code> of step {trial.checkpoint[0]}
        </>
      ) : (
        "none is kept"
      ),
    ],
    ["folder", trial.dir ? <code key="dir">{trial.dir}</code> : "it has written no files"],
    ["seed", exactText(lookup(trial.fields, "seed"))],
  ];
  if (trial.revision) files.push(["code", <code key="code">{trial.revision}</code>]);
  const metrics = [...scoreFields.value, ...metricFields.value].filter((field) => field.of(trial) !== null);
  const hasFailed = trial.state === "failed"; // and so its traceback is what the reader has come for
  const isChosen = listSetting("chosen").includes(trial.key);
  return (
    <>
      <div class="actions">
        <button type="button" class="button" aria-pressed={isChosen} onClick={() => toggleItem("chosen", trial.key)}>
          {isChosen ? "Ticked for comparison" : "Tick for comparison"}
        </button>
        <TrialActions trial={trial} />
      </div>
      <Why trial={trial} />
      {hasFailed && <Log trial={trial} />}
      <Figures trial={trial} />
      <CurvesOfTrials place="trial" drawn={drawn} />
      <div class="columns">
        <Pairs title="Parameters" pairs={paramPaths(trial).map((path) => [path, exactText(paramOf(trial, path))])} />
        <Pairs title="Metrics" pairs={metrics.map((field) => [field.label, formatValue(field.of(trial), 6)])} />
      </div>
      <Pairs title="Lineage and reps" pairs={relatives} />
      <Attempts trial={trial} />
      <Pairs title="In the sweep's folder" pairs={files} />
      {!hasFailed && <Log trial={trial} />}
    </>
  );
}

/** Buttons that open the trial's neighbours in the table. */
function Neighbours({ trial }: { trial: Trial }) {
  const index = rows.value.indexOf(trial);
  if (index < 0 || rows.value.length < 2) return null;
  const go = (step: number) => () => openTrial(rows.value[index + step] ?? trial);
  return (
    <>
      <IconButton icon="previous" label="Previous trial" onClick={go(-1)} />
      <IconButton icon="next" label="Next trial" onClick={go(1)} />
    </>
  );
}

export function TrialSheet() {
  const trial = trialsByKey.value.get(setting("trial"));
  if (!trial) return null;
  const heading = (
    <>
      <p class="eyebrow">{sweeps.value.length > 1 ? `Trial of ${trial.sweep.label}` : "Trial"}</p>
      <h2>{trial.name}</h2>
      <p>
        <StateBadge state={trial.state} /> <code>{trial.id}</code>
      </p>
    </>
  );
  return (
    <Sheet
      label="Trial"
      heading={heading}
      subject={trial.key}
      tools={<Neighbours trial={trial} />}
      onClose={() => change({ trial: "" })}
    >
      <TrialDetails key={trial.key} trial={trial} />
    </Sheet>
  );
}
