// The values of parameters and metrics.

import type { Opaque, WireValue, WireValues } from "./wire";

export type Value = number | string | boolean | null | Opaque | Value[];

const NON_FINITE: Record<string, number> = { nan: Number.NaN, inf: Infinity, "-inf": -Infinity };

export function decode(value: WireValue): Value {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(decode);
  return "float" in value ? (NON_FINITE[value.float] as number) : value;
}

/** Returns a table's value, or undefined. Users' names may be those of an object's own members, as "constructor" is. */
export function lookup(table: WireValues, name: string): Value | undefined {
  return Object.hasOwn(table, name) ? decode(table[name] as WireValue) : undefined;
}

export function isOpaque(value: Value): value is Opaque {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether a value is a number that a scale can place. Arithmetic on larger ones overflows. */
export function isDrawable(value: unknown): value is number {
  return typeof value === "number" && Math.abs(value) < 1e300;
}
