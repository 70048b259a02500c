// The view: every choice that the user has made. It is kept in the address, after the #, so it can be bookmarked.

import { computed, type ReadonlySignal, signal } from "@preact/signals";

// Browsers refuse to rewrite the address more than a few times a second.
const WRITE_MILLISECONDS = 350;
const SETTLE_MILLISECONDS = 400;
/** Opening or closing one of these is a step in the browser's history, so that Back does not leave the page. */
const SHEETS = ["trial", "compare"];

const settings = signal(fromAddress());
const signalsByKey = new Map<string, ReadonlySignal<string>>();

/** Whether the user has changed the view a moment ago, and may be about to again. */
export const isChanging = signal(false);

let nextWrite = 0;
let writeTimer: number | undefined;
let settleTimer: number | undefined;

function fromAddress(): Map<string, string> {
  return new Map(new URLSearchParams(location.hash.slice(1)));
}

function addressOf(view: Map<string, string>): string {
  const text = new URLSearchParams([...view]).toString();
  return text ? `#${text}` : location.pathname + location.search;
}

function writeAddress(): void {
  nextWrite = performance.now() + WRITE_MILLISECONDS;
  history.replaceState(null, "", addressOf(settings.peek()));
}

/** Returns one setting, or "". Whoever reads it is run again only when that one changes. */
export function setting(key: string): string {
  const own = signalsByKey.get(key) ?? computed(() => settings.value.get(key) ?? "");
  signalsByKey.set(key, own);
  return own.value;
}

export function listSetting(key: string): string[] {
  return setting(key).split(",").filter(Boolean);
}

/** Returns a setting that holds a JSON list. An address may have been edited, so any other is passed over. */
export function parseList(text: string): unknown[] {
  try {
    const value = JSON.parse(text);
    return Array.isArray(value) ? value : [];
  } catch {
    return [];
  }
}

/** Returns a signal of the settings whose keys have a prefix, by the rest of their keys. */
export function settingsUnder(prefix: string): ReadonlySignal<[string, string][]> {
  const text = computed(() => JSON.stringify([...settings.value].filter(([key]) => key.startsWith(prefix))));
  return computed(() =>
    JSON.parse(text.value).map(([key, value]: [string, string]) => [key.slice(prefix.length), value]),
  );
}

/** Changes some settings. "" removes one. */
export function change(changes: Record<string, string>): void {
  const next = new Map(settings.peek());
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  if (SHEETS.some((key) => next.has(key) !== settings.peek().has(key))) {
    writeAddress();
    history.pushState(null, "", addressOf(next));
  }
  isChanging.value = true;
  settings.value = next;
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => {
    isChanging.value = false;
  }, SETTLE_MILLISECONDS);
  clearTimeout(writeTimer);
  const wait = nextWrite - performance.now();
  if (wait > 0) writeTimer = setTimeout(writeAddress, wait);
  else writeAddress();
}

/** Adds an item to a setting that is a list, or takes it out. */
export function toggleItem(key: string, item: string): void {
  const items = listSetting(key);
  change({ [key]: (items.includes(item) ? items.filter((each) => each !== item) : [...items, item]).join(",") });
}

addEventListener("hashchange", () => {
  clearTimeout(writeTimer);
  settings.value = fromAddress();
});
