// Talking to `besom report --serve`.

import { signal } from "@preact/signals";
import { applyUpdate, sweeps } from "./store";
import type { Action, Update } from "./wire";

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 30_000;
const TOKEN_KEY = "besom-token";

/** Why the page is not current, and since when. It is null while all is well. */
export const outage = signal<{ since: Date; reason: string } | null>(null);
/** Whether the page has the server's token, and so may act and read whole logs. */
export const isTrusted = signal(false);

let token = "";

/** An answer of the server's that says what is wrong, unlike a failure to reach it. */
class ServerError extends Error {}

/** Moves the token from the address to this tab's storage, so that a bookmark or a shared view does not carry it. */
function takeToken(): void {
  const given = new URLSearchParams(location.search).get("token");
  if (given !== null) {
    sessionStorage.setItem(TOKEN_KEY, given);
    history.replaceState(null, "", location.pathname + location.hash);
  }
  token = encodeURIComponent(sessionStorage.getItem(TOKEN_KEY) ?? "");
}

export async function request<Answer>(path: string, body?: unknown, patience = PATIENCE_MILLISECONDS): Promise<Answer> {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body ? JSON.stringify(body) : null,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    // With the page's own policy, a browser would send "null" as the origin, which the server refuses.
    referrerPolicy: "same-origin",
    signal: AbortSignal.timeout(patience),
  });
  const answer = await response.json();
  if (!response.ok) throw new ServerError(answer.error);
  return answer;
}

async function poll(): Promise<void> {
  try {
    const cursors = sweeps.peek().map((sweep) => sweep.cursor);
    const update = await request<Update>(`changes?since=${cursors.join(",")}`);
    applyUpdate(update);
    isTrusted.value = update.trusted ?? false;
    outage.value = null;
  } catch (error) {
    const reason = error instanceof ServerError ? `The sweep cannot be read: ${error.message}` : "Connection lost";
    outage.value = { since: outage.peek()?.since ?? new Date(), reason };
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

/** Keeps the page up to date from now on. */
export function follow(): void {
  takeToken();
  poll();
}

export interface Outcome {
  isRefused: boolean;
  text: string;
}

export async function act(action: Action): Promise<Outcome> {
  try {
    const answer = await request<{ lines?: string[]; refusal?: string }>("action", action, 10 * PATIENCE_MILLISECONDS);
    return { isRefused: !answer.lines, text: answer.lines?.join("\n") ?? answer.refusal ?? "" };
  } catch (error) {
    const unknown = "The server did not answer, so it is not known whether this was done.";
    return { isRefused: true, text: error instanceof ServerError ? error.message : unknown };
  }
}
