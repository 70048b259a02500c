// Learning curves, which are unpacked or fetched only when a plot asks for them.

import { computed, signal } from "@preact/signals";
import { details } from "./details";
import { outage, request } from "./server";
import { isLive, type Sweep, type Trial } from "./store";
import type { PackedCurve, PackedCurves } from "./wire";

export interface Curve {
  steps: number[];
  values: number[];
  seconds: number[];
  /** How many reports it has. It may hold fewer, if it is thinned. */
  total: number;
}

/** Returns the most points of each curve in a plot that has so many. */
export function pointsAmong(curves: number): number {
  if (curves <= 10) return 20_000;
  return curves <= 50 ? 4000 : 1000;
}

interface Entry {
  curve?: Curve;
  /** The trial's `reports` when the curve was last asked for. */
  asked?: string;
  /** The most points that it has been asked for. */
  points?: number;
  isWantedWhole?: boolean;
  isOnItsWay?: boolean;
}

interface Batch {
  sweep: Sweep;
  metric: string;
  points: number;
  entries: Map<string, Entry>;
}

const MOST_IN_A_BATCH = 1000;
const RETRY_MILLISECONDS = 2000;
const entriesBySweep = new WeakMap<Sweep, Map<string, Entry>>();
const arrivals = signal(0);
let batches: Batch[] = [];

function bytesOf(base64: string): ArrayBuffer {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes.buffer;
}

function unpack(packed: PackedCurve, allSteps: string[], earlier?: Curve): Curve {
  const [, , steps, values, seconds, start, total] = packed;
  const kept = start ? earlier : undefined;
  return {
    steps: [...(kept?.steps ?? []), ...new Float64Array(bytesOf(allSteps[steps] ?? ""))],
    values: [...(kept?.values ?? []), ...new Float64Array(bytesOf(values))],
    seconds: [...(kept?.seconds ?? []), ...new Float32Array(bytesOf(seconds))],
    total,
  };
}

function entryOf(sweep: Sweep, key: string): Entry {
  const entries = entriesBySweep.get(sweep) ?? new Map<string, Entry>();
  entriesBySweep.set(sweep, entries);
  const entry = entries.get(key) ?? {};
  entries.set(key, entry);
  return entry;
}

const embedded = computed(() =>
  details.value?.map(({ curves }) => new Map(curves.curves.map((each) => [`${each[0]} ${each[1]}`, each]))),
);

/** Returns a trial's curve, if it is at hand. Whoever asks is run again when it arrives or grows. */
export function curveOf(trial: Trial, metric: string, points: number): Curve | undefined {
  if (!Object.hasOwn(trial.metrics, metric)) return undefined;
  return isLive.value ? fetchedCurve(trial, metric, points) : embeddedCurve(trial, metric);
}

/** Whether a plot that lacks curves should expect them yet. */
export function areCurvesComing(): boolean {
  return isLive.value ? batches.length > 0 : details.value === null;
}

function embeddedCurve(trial: Trial, metric: string): Curve | undefined {
  const key = `${trial.id} ${metric}`;
  const packed = embedded.value?.[trial.sweep.index]?.get(key);
  if (!packed) return undefined;
  const entry = entryOf(trial.sweep, key);
  entry.curve ??= unpack(packed, details.value?.[trial.sweep.index]?.curves.steps ?? []);
  return entry.curve;
}

function fetchedCurve(trial: Trial, metric: string, points: number): Curve | undefined {
  arrivals.value;
  const entry = entryOf(trial.sweep, `${trial.id} ${metric}`);
  const isTooCoarse = isThinned(entry.curve) && points > (entry.points ?? 0);
  if ((entry.asked !== trial.reports || isTooCoarse) && !entry.isOnItsWay && !outage.value) {
    entry.points = Math.max(points, entry.points ?? 0);
    // What is added to a curve is not thinned as its start was, so one that has grown long is fetched anew.
    entry.isWantedWhole ||= isTooCoarse || (entry.curve?.values.length ?? 0) > 2 * entry.points;
    entry.asked = trial.reports;
    entry.isOnItsWay = true;
    openBatch(trial.sweep, metric, entry.points).entries.set(trial.id, entry);
  }
  return entry.curve;
}

export function isThinned(curve: Curve | undefined): boolean {
  return curve !== undefined && curve.values.length < curve.total;
}

const unsent = new Set<Batch>();

function openBatch(sweep: Sweep, metric: string, points: number): Batch {
  for (const batch of unsent) {
    const fits = batch.sweep === sweep && batch.metric === metric && batch.points === points;
    if (fits && batch.entries.size < MOST_IN_A_BATCH) return batch;
  }
  const batch = { sweep, metric, points, entries: new Map() };
  unsent.add(batch);
  batches.push(batch);
  queueMicrotask(() => send(batch));
  return batch;
}

async function send(batch: Batch): Promise<void> {
  unsent.delete(batch);
  const { sweep, metric, points, entries } = batch;
  const trials = [...entries].map(([trial, { curve, isWantedWhole }]) => ({
    trial,
    count: isWantedWhole ? 0 : (curve?.total ?? 0),
    seconds: curve?.seconds.at(-1) ?? 0,
  }));
  try {
    const answer = await request<PackedCurves>("curves", { sweep: sweep.index, metric, points, trials });
    const packedById = new Map(answer.curves.map((packed) => [packed[0], packed]));
    for (const [id, entry] of entries) {
      const packed = packedById.get(id);
      entry.curve = packed && unpack(packed, answer.steps, entry.curve);
      entry.isWantedWhole = false;
    }
  } catch {
    // The header shows a lost connection. These are asked for again.
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    for (const entry of entries.values()) entry.asked = undefined;
  }
  for (const entry of entries.values()) entry.isOnItsWay = false;
  batches = batches.filter((each) => each !== batch);
  arrivals.value++;
}
