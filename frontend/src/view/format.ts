// Values as text.

import { isOpaque, type Value } from "../data/values";

export function formatNumber(number: number, digits = 4): string {
  if (Number.isNaN(number)) return "NaN";
  if (!Number.isFinite(number)) return number > 0 ? "inf" : "-inf";
  if (Number.isSafeInteger(number)) return String(number);
  const size = Math.abs(number);
  if (size >= 10 ** digits && size < 1e9) return String(Math.round(number));
  const rounded = Number(number.toPrecision(digits));
  return size < 1e-4 || size >= 1e9 ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

export function formatValue(value: Value | undefined, digits = 4): string {
  if (value === undefined) return "absent";
  if (value === null) return "None";
  if (typeof value === "number") return formatNumber(value, digits);
  if (Array.isArray(value)) {
    const items = value.map((item) => (typeof item === "string" ? JSON.stringify(item) : formatValue(item, digits)));
    return `[${items.join(", ")}]`;
  }
  return isOpaque(value) ? value.opaque : String(value);
}

/** Returns a value with all its digits. */
export function exactText(value: Value | undefined): string {
  return formatValue(value, 17);
}

export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns the name and the seconds of the largest unit of which a duration holds three. */
export function timeUnit(seconds: number): [name: string, seconds: number] {
  if (seconds >= 3 * 3600) return ["hours", 3600];
  return seconds >= 3 * 60 ? ["minutes", 60] : ["seconds", 1];
}

export function formatSeconds(seconds: number): string {
  const [name, unit] = timeUnit(seconds);
  return `${formatNumber(seconds / unit, 3)} ${name}`;
}

export function formatBytes(bytes: number): string {
  if (bytes < 1e4) return counted(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${formatNumber(bytes / 1e6, 3)} MB`;
}

export function shortened(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, Math.max(length - 1, 1)).replace(/[\ud800-\udbff]$/, "")}…`;
}
