// A trial's log. Whatever is left out of it is marked.

import { range } from "d3-array";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { details } from "../data/details";
import { extendedLog, type Log as Fetched, fetchLog, type LogName, wholeLog } from "../data/logs";
import { isTrusted } from "../data/server";
import { isLive, type Trial } from "../data/store";
import type { LogPart } from "../data/wire";
import { download } from "../view/download";
import { formatBytes } from "../view/format";
import { Choice } from "./controls";

const POLL_MILLISECONDS = 1500;
/** A larger log is saved as a file, since showing it would stall the page. */
const MOST_SHOWN_BYTES = 3_000_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches a terminal's colours and movements
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g;

/** Returns the text as a terminal would leave it: without colours, and with only the last state of a progress bar. */
function readable(text: string): string {
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  return lines
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n")
    .trimEnd();
}

function LogText({ part, remedy }: { part: LogPart; remedy: ComponentChildren }) {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [part.end, part.start]);
  if (!part.size) return <p class="note">The log is empty.</p>;
  return (
    <>
      {part.start > 0 && (
        <p class="cut">
          This is the end of the log; the first {formatBytes(part.start)} are left out. {remedy}
        </p>
      )}
      <pre
        ref={box}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which the keyboard must reach
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
          isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 8;
        }}
      >
        {readable(part.text)}
      </pre>
    </>
  );
}

function EmbeddedLog({ trial }: { trial: Trial }) {
  const logs = details.value?.[trial.sweep.index]?.logs ?? {};
  const remedy = (
    <>
      <code>besom logs</code> with the id <code>{trial.id}</code> prints all of it.
    </>
  );
  if (!Object.hasOwn(logs, trial.id)) return <p class="note">This file does not have the log. {remedy}</p>;
  return <LogText part={logs[trial.id] as LogPart} remedy={remedy} />;
}

/** Follows one log. Without a name, which needs the token, it is the last lines of the latest. */
function ServedLog({ trial, name, onRanks }: { trial: Trial; name?: LogName; onRanks: (ranks: number) => void }) {
  const [part, setPart] = useState<LogPart | undefined>();
  const [problem, setProblem] = useState("");
  const latest = useRef(part);
  latest.current = part;

  useEffect(() => {
    let timer: number | undefined;
    let isWanted = true;
    async function read() {
      const known = latest.current;
      let log: Fetched | undefined;
      try {
        log = await (name ? extendedLog(trial, name, known) : fetchLog(trial));
      } catch {
        setProblem("The log cannot be fetched just now.");
      }
      if (!isWanted) return;
      if (log && latest.current === known) {
        setPart(log.part);
        setProblem("");
        onRanks(log.ranks);
      }
      if (trial.attempts.at(-1)?.[1] === null || !log) timer = setTimeout(read, POLL_MILLISECONDS);
    }
    read();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [trial.state, trial.attempts.at(-1)?.[1], trial.attempts.length]);

  async function readWhole(name: LogName, isLarge: boolean) {
    try {
      const parts = await wholeLog(trial, name);
      const texts = parts.map((each) => each.text);
      if (isLarge) download(`${trial.id}-attempt-${name.attempt}.log`, new Blob(texts));
      else setPart({ ...(parts.at(-1) as LogPart), start: 0, text: texts.join("") });
    } catch {
      setProblem("The log cannot be fetched just now.");
    }
  }

  const isLarge = (part?.size ?? 0) > MOST_SHOWN_BYTES;
  const remedy = name ? (
    <button type="button" class="link" onClick={() => readWhole(name, isLarge)}>
      {isLarge ? "Save the whole log" : "Show the whole log"}
    </button>
  ) : (
    "Whole logs need the link that the server printed, with its token."
  );
  return (
    <>
      {problem && <p class="problem">{problem}</p>}
      {part && <LogText part={part} remedy={remedy} />}
    </>
  );
}

export function Log({ trial }: { trial: Trial }) {
  const [wanted, setWanted] = useState<Partial<LogName>>({});
  const [ranks, setRanks] = useState(1);
  const attempts = trial.attempts.length;
  if (!attempts) return null;
  const name = isTrusted.value ? { attempt: wanted.attempt ?? attempts, rank: wanted.rank ?? 0 } : undefined;
  const numbers = (from: number, count: number) =>
    range(from, from + count).map((number): [string, string] => [`${number}`, `${number}`]);
  return (
    <section class="log">
      <div class="heading">
        <h3>{attempts > 1 && !name ? `Log of attempt ${attempts}` : "Log"}</h3>
        <div class="controls">
          {name && attempts > 1 && (
            <Choice
              label="attempt"
              value={`${name.attempt}`}
              options={numbers(1, attempts)}
              onChange={(text) => setWanted({ attempt: Number(text) })}
            />
          )}
          {name && ranks > 1 && (
            <Choice
              label="rank"
              value={`${name.rank}`}
              options={numbers(0, ranks)}
              onChange={(text) => setWanted({ ...wanted, rank: Number(text) })}
            />
          )}
        </div>
      </div>
      {isLive.value ? (
        <ServedLog key={JSON.stringify(name)} trial={trial} name={name} onRanks={setRanks} />
      ) : (
        <EmbeddedLog trial={trial} />
      )}
    </section>
  );
}
