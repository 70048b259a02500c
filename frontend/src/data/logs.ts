// Reading a trial's log from the server.

import { request } from "./server";
import type { Trial } from "./store";
import type { LogPart } from "./wire";

export interface Log {
  part: LogPart;
  /** How many ranks of the attempt have a log. */
  ranks: number;
}

/** Which of a trial's logs is meant. */
export interface LogName {
  attempt: number;
  rank: number;
}

/** Without a name it asks for the last lines of the latest log, which need no token. */
export function fetchLog(trial: Trial, name?: LogName, start?: number): Promise<Log> {
  const query = { sweep: trial.sweep.index, trial: trial.id, ...name, ...(start === undefined ? {} : { start }) };
  return request(`log?${new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]))}`);
}

/** Returns a log with what has been written since, or its end if nothing of it is known. */
export async function extendedLog(trial: Trial, name: LogName, known: LogPart | undefined): Promise<Log> {
  const { part, ranks } = await fetchLog(trial, name, known?.end);
  const goesOn = known && part.start === known.end;
  return { part: goesOn ? { ...part, start: known.start, text: known.text + part.text } : part, ranks };
}

/** Returns all of a log, in pieces. */
export async function wholeLog(trial: Trial, name: LogName): Promise<LogPart[]> {
  const parts: LogPart[] = [];
  let part: LogPart | undefined;
  do {
    ({ part } = await fetchLog(trial, name, part?.end ?? 0));
    parts.push(part);
  } while (part.start < part.end && part.end < part.size);
  return parts;
}
