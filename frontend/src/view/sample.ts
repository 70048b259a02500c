// Choosing the trials to draw, where there are too many.

import { quickselect } from "d3-array";
import type { Trial } from "../data/store";

/** Scrambles a trial's number, which follows the order of a grid. Any mix of odd factors and shifts would do. */
function lot(trial: Trial): number {
  let bits = Math.imul(trial.number + 0x10001 * trial.sweep.index + 1, 0x6b43a9b5);
  bits = Math.imul(bits ^ (bits >>> 13), 0x9e3779b1);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/**
 * Returns about `limit` trials in their order: those that are `wanted`, and others by lot.
 *
 * A trial's lot is fixed, so the same ones stay while a brush moves or a sweep grows, and their curves stay at hand.
 */
export function sampled(all: readonly Trial[], limit: number, wanted: readonly Trial[] = []): Trial[] {
  if (all.length <= limit) return [...all];
  const kept = new Set(wanted);
  const room = limit - kept.size;
  const lots = all.filter((trial) => !kept.has(trial)).map(lot);
  quickselect(lots, room);
  const firstLeftOut = lots[room] as number;
  return all.filter((trial) => kept.has(trial) || lot(trial) < firstLeftOut);
}
