// The forms that steer a sweep. They are shown only in a live page that has the token.

import { useState } from "preact/hooks";
import { act, isTrusted, type Outcome } from "../data/server";
import { paramOf, paramPaths, type Sweep, type Trial } from "../data/store";
import type { Action } from "../data/wire";
import { exactText } from "../view/format";
import { Prose } from "./controls";

const UNFINISHED = ["queued", "running", "paused"];

function useAction() {
  const [isBusy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState<Outcome | null>(null);

  async function send(action: Action): Promise<boolean> {
    setBusy(true);
    setOutcome(null);
    const result = await act(action);
    setOutcome(result);
    setBusy(false);
    return !result.isRefused;
  }

  const message = (
    <p class={`outcome ${outcome?.isRefused ? "problem" : ""}`} role="status">
      {isBusy ? "Waiting for the run…" : <Prose text={outcome?.text ?? ""} />}
    </p>
  );
  return { send, isBusy, message };
}

export function WorkersForm({ sweep }: { sweep: Sweep }) {
  const [workers, setWorkers] = useState("");
  const { send, isBusy, message } = useAction();
  if (!isTrusted.value) return null;

  function submit(event: Event) {
    event.preventDefault();
    send({ action: "workers", sweep: sweep.index, workers: Number(workers) });
  }

  return (
    <form class="workers" onSubmit={submit}>
      <label class="choice">
        <span>Workers</span>
        <input
          type="number"
          min="1"
          max="1000000"
          step="1"
          required
          value={workers}
          onInput={(event) => setWorkers(event.currentTarget.value)}
        />
      </label>
      <button type="submit" class="button" disabled={isBusy}>
        Set
      </button>
      {message}
    </form>
  );
}

function VariantForm({
  trial,
  isBusy,
  onSubmit,
}: {
  trial: Trial;
  isBusy: boolean;
  onSubmit: (values: Record<string, string>) => void;
}) {
  const [edits, setEdits] = useState(new Map<string, string>());
  const { varying } = trial.sweep.summary.about;
  const varies = (path: string) => varying.some((each) => path === each || path.startsWith(`${each}.`));
  // A parameter that this trial lacks may come with another choice, as a momentum does with SGD.
  const paths = [...new Set([...paramPaths(trial), ...trial.sweep.summary.names.params.filter(varies)])];
  const textOf = (path: string) => (paramOf(trial, path) === undefined ? "" : exactText(paramOf(trial, path)));
  const changed = [...edits].filter(([path, text]) => text !== textOf(path));

  function submit(event: Event) {
    event.preventDefault();
    onSubmit(Object.fromEntries(changed));
  }

  const input = (path: string) => (
    <label key={path}>
      <span>{path}</span>
      <input
        value={edits.get(path) ?? textOf(path)}
        placeholder={paramOf(trial, path) === undefined ? "absent" : undefined}
        spellcheck={false}
        autocapitalize="off"
        onInput={(event) => setEdits(new Map(edits).set(path, event.currentTarget.value))}
      />
    </label>
  );
  const fixed = paths.filter((path) => !varies(path));
  return (
    <form class="variant" onSubmit={submit}>
      <div class="inputs">{paths.filter(varies).map(input)}</div>
      {fixed.length > 0 && (
        <details>
          <summary>Fixed parameters</summary>
          <div class="inputs">{fixed.map(input)}</div>
        </details>
      )}
      <p class="note">
        Change at least one value, written as for <code>besom add</code>. The variant runs next, from the start.
      </p>
      <button type="submit" class="button primary" disabled={isBusy || !changed.length}>
        Queue
      </button>
    </form>
  );
}

export function TrialActions({ trial }: { trial: Trial }) {
  const [form, setForm] = useState<"stop" | "variant" | null>(null);
  const { send, isBusy, message } = useAction();
  if (!isTrusted.value) return null;
  const target = { sweep: trial.sweep.index, trial: trial.id };
  const submit = async (action: Action) =>
    (await send(action)) && setForm((open) => (open === action.action ? null : open));
  const opener = (wanted: "stop" | "variant", label: string) => (
    <button
      type="button"
      class="button"
      aria-expanded={form === wanted}
      onClick={() => setForm(form === wanted ? null : wanted)}
    >
      {label}
    </button>
  );
  const canStop = UNFINISHED.includes(trial.state);
  return (
    <>
      {opener("variant", "Queue a variant…")}
      {canStop && opener("stop", "Stop…")}
      {form === "variant" && (
        <VariantForm
          trial={trial}
          isBusy={isBusy}
          onSubmit={(values) => submit({ action: "variant", ...target, values })}
        />
      )}
      {form === "stop" && canStop && (
        <div class="variant">
          <p>This ends the trial for good. The sweep goes on without it.</p>
          <button
            type="button"
            class="button danger"
            disabled={isBusy}
            onClick={() => submit({ action: "stop", ...target })}
          >
            Stop this trial
          </button>
        </div>
      )}
      {message}
    </>
  );
}
