// The functions that an expression may call.

import type { Value } from "../data/values";
import { EvaluationError, unsupported } from "./errors";
import { isLess, isTrue, kindOf, toNumber } from "./operators";

interface Callable {
  /** The fewest arguments that it takes, and the most. */
  arity: [number, number];
  apply: (values: Value[]) => Value;
}

const MOST_DIGITS = 15;

function unary(apply: (value: Value) => Value): Callable {
  return { arity: [1, 1], apply: ([value]) => apply(value ?? null) };
}

function whole(round: (number: number) => number): (value: Value) => number {
  return (value) => {
    const number = toNumber(value);
    if (!Number.isFinite(number)) throw new EvaluationError("NaN and infinity cannot be made whole numbers");
    return round(number);
  };
}

function notOfText(name: string, convert: (value: Value) => number): Callable {
  return unary((value) => {
    if (typeof value === "string") throw unsupported(`${name}() of text`);
    return convert(value);
  });
}

function logarithm(take: (number: number) => number): (value: Value) => number {
  return (value) => {
    if (toNumber(value) <= 0) throw new EvaluationError("it takes the logarithm of a number that is not positive");
    return take(toNumber(value));
  };
}

function squareRoot(value: Value): number {
  if (toNumber(value) < 0) throw new EvaluationError("it takes the root of a negative number");
  return Math.sqrt(toNumber(value));
}

function exponential(value: Value): number {
  const result = Math.exp(toNumber(value));
  if (result === Infinity && value !== Infinity) throw new EvaluationError("the result of exp is too large");
  return result;
}

export function itemsOf(value: Value): Value[] {
  if (typeof value === "string") return [...value];
  if (!Array.isArray(value)) throw new EvaluationError(`text or a list is needed, and ${kindOf(value)} is given`);
  return value;
}

function extreme(beats: (item: Value, leader: Value) => boolean): Callable {
  return {
    arity: [1, Infinity],
    apply: (values) => {
      const items = values.length > 1 ? values : itemsOf(values[0] ?? null);
      if (!items.length) throw new EvaluationError("there is no least or greatest of nothing");
      return items.reduce((leader, item) => (beats(item, leader) ? item : leader));
    },
  };
}

function roundHalfToEven(number: number): number {
  return Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
}

function round([value = null, digits]: Value[]): number {
  if (digits === undefined) return whole(roundHalfToEven)(value);
  const places = toNumber(digits);
  if (places < 0 || places > MOST_DIGITS) throw unsupported(`rounding to ${places} digits`);
  const number = toNumber(value);
  if (!Number.isFinite(number) || Number.isInteger(number)) return number;
  const isHalfway = Math.abs((number * 2 ** places) % 1) === 0.5;
  return isHalfway ? roundHalfToEven(number * 10 ** places) / 10 ** places : Number(number.toFixed(places));
}

function log([value = null, base]: Value[]): number {
  const natural = logarithm(Math.log);
  if (base === undefined) return natural(value);
  if (natural(base) === 0) throw new EvaluationError("it divides by zero");
  return natural(value) / natural(base);
}

function text(value: Value): string {
  if (typeof value !== "string") throw unsupported(`str() of ${kindOf(value)}`);
  return value;
}

export const FUNCTIONS = new Map<string, Callable>([
  ["abs", unary((value) => Math.abs(toNumber(value)))],
  ["min", extreme((item, leader) => isLess(item, leader))],
  ["max", extreme((item, leader) => isLess(leader, item))],
  ["len", unary((value) => itemsOf(value).length)],
  ["int", notOfText("int", whole(Math.trunc))],
  ["float", notOfText("float", toNumber)],
  ["bool", unary(isTrue)],
  ["sqrt", unary(squareRoot)],
  ["exp", unary(exponential)],
  ["log", { arity: [1, 2], apply: log }],
  ["log2", unary(logarithm(Math.log2))],
  ["log10", unary(logarithm(Math.log10))],
  ["floor", unary(whole(Math.floor))],
  ["ceil", unary(whole(Math.ceil))],
  ["round", { arity: [1, 2], apply: round }],
  ["str", unary(text)],
]);
