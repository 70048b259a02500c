// Python's arithmetic and comparisons, with the tolerance of src/besom/space/comparisons.py.

import { isDrawable, isOpaque, type Value } from "../data/values";
import { EvaluationError, unsupported } from "./errors";

const TOLERANCE = 1e-14;
const MOST_CHARACTERS = 5000;

/** A tuple never equals a list. */
export class Tuple extends Array<Value> {}

export function kindOf(value: Value): string {
  if (value === null) return "None";
  if (Array.isArray(value)) return "a list";
  if (isOpaque(value)) throw unsupported(`the value ${value.opaque.slice(0, 40)}`);
  return typeof value === "string" ? "text" : "a number";
}

export function isNumeric(value: Value): value is number | boolean {
  return typeof value === "number" || typeof value === "boolean";
}

export function toNumber(value: Value): number {
  if (!isNumeric(value)) throw new EvaluationError(`a number is needed, and ${kindOf(value)} is given`);
  return Number(value);
}

export function isTrue(value: Value): boolean {
  const kind = kindOf(value);
  if (kind === "a number") return Number(value) !== 0;
  const length = (value as string | Value[] | null)?.length ?? 0;
  if (length > MOST_CHARACTERS) throw unsupported("so long a value");
  return length > 0;
}

export function arithmetic(operator: string, left: Value, right: Value): Value {
  if (isNumeric(left) && isNumeric(right)) {
    // Python's side guards against repeating a text too often, and takes true and false for texts there.
    const isGuarded = operator === "*" && typeof left !== typeof right && Math.max(+left, +right) > MOST_CHARACTERS;
    if (isGuarded) throw unsupported("true or false times a large number");
    return onNumbers(operator, Number(left), Number(right));
  }
  const kinds = [kindOf(left), kindOf(right)];
  if (operator === "+" && typeof left === "string" && typeof right === "string") {
    if (left.length + right.length > MOST_CHARACTERS) throw unsupported("so long a text");
    return left + right;
  }
  const mayBeValid = operator === "*" ? kinds.includes("a number") : operator === "+" && kinds[0] === kinds[1];
  if (mayBeValid && !kinds.includes("None")) throw unsupported(`${kinds[0]} ${operator} ${kinds[1]}`);
  throw new EvaluationError(`${operator} does not apply to ${kinds[0]} and ${kinds[1]}`);
}

function onNumbers(operator: string, left: number, right: number): number {
  if (right === 0 && ["/", "//", "%"].includes(operator)) throw new EvaluationError("it divides by zero");
  if (operator === "/") return left / right;
  // Python's whole numbers are exact at any size, and the page cannot tell them from floats.
  const areWhole = Number.isInteger(left) && Number.isInteger(right);
  const exact = (number: number) => {
    if (areWhole && Math.abs(number) > Number.MAX_SAFE_INTEGER) throw unsupported("arithmetic on so large a number");
    return number;
  };
  switch (operator) {
    case "+":
      return exact(left + right);
    case "-":
      return exact(left - right);
    case "*":
      return exact(left * right);
    case "**":
      return areWhole && right >= 0 ? wholePower(left, right, exact) : power(left, right);
    default:
      return divideWithRemainder(exact(left), exact(right))[operator === "//" ? 0 : 1];
  }
}

function wholePower(base: number, exponent: number, exact: (number: number) => number): number {
  const rough = exact(base ** exponent);
  return Math.abs(base) < 2 ? rough : Number(BigInt(base) ** BigInt(exponent));
}

function power(base: number, exponent: number): number {
  if (base === 1 || (base === -1 && Math.abs(exponent) === Infinity)) return 1;
  const result = base ** exponent;
  if (Number.isFinite(base) && Number.isFinite(exponent) && !Number.isFinite(result)) {
    throw new EvaluationError("a power is too large, or is not a real number");
  }
  return result;
}

/** The quotient is rounded down, and the remainder has the sign of the divisor. */
function divideWithRemainder(dividend: number, divisor: number): [number, number] {
  const remainder = dividend % divisor;
  const quotient = Math.round((dividend - remainder) / divisor);
  const signsDiffer = remainder !== 0 && remainder < 0 !== divisor < 0;
  return signsDiffer ? [quotient - 1, remainder + divisor] : [quotient, remainder];
}

/** Whether a comparison holds. `scale` is the size of the largest term that went into either side. */
export function holds(operator: string, left: Value, right: Value, scale: number): boolean {
  switch (operator) {
    case "is":
      return left === right;
    case "is not":
      return left !== right;
    case "in":
      return contains(right, left, scale);
    case "not in":
      return !contains(right, left, scale);
    case "==":
      return areEqual(left, right, scale);
    case "!=":
      return !areEqual(left, right, scale);
    default: {
      const isExactlySo = operator.startsWith("<") ? isLess(left, right) : isLess(right, left);
      return areEqual(left, right, scale) ? operator.endsWith("=") : isExactlySo;
    }
  }
}

function contains(container: Value, item: Value, scale: number): boolean {
  if (Array.isArray(container)) return container.some((each) => areEqual(item, each, scale));
  if (typeof container === "string" && typeof item === "string") return container.includes(item);
  throw new EvaluationError(`it looks for ${kindOf(item)} in ${kindOf(container)}`);
}

function areEqual(left: Value, right: Value, scale: number): boolean {
  if (left === null || right === null) return left === right;
  if (kindOf(left) !== kindOf(right)) return false;
  if (Array.isArray(left) && Array.isArray(right)) {
    if (left instanceof Tuple !== right instanceof Tuple || left.length !== right.length) return false;
    if (left.some(Number.isNaN)) throw unsupported("a list that holds NaN");
    return left.every((item, index) => areEqual(item, right[index] as Value, scale));
  }
  if (!isNumeric(left)) return left === right;
  if (Number(left) === Number(right)) return true;
  if (!(isDrawable(left) && isDrawable(right)) || (Number.isInteger(left) && Number.isInteger(right))) return false;
  return Math.abs(left - right) <= TOLERANCE * Math.max(scale, Math.abs(left), Math.abs(right));
}

export function isLess(left: Value, right: Value): boolean {
  if (isNumeric(left) && isNumeric(right)) return Number(left) < Number(right);
  if (typeof left === "string" && typeof right === "string") return precedes(left, right);
  if (Array.isArray(left) && Array.isArray(right)) throw unsupported("the order of lists");
  throw new EvaluationError(`it compares the size of ${kindOf(left)} with that of ${kindOf(right)}`);
}

/** Python orders text by code points, and JavaScript by UTF-16 units. */
function precedes(left: string, right: string): boolean {
  let index = 0;
  while (index < left.length && left[index] === right[index]) index++;
  return (left.codePointAt(index) ?? -1) < (right.codePointAt(index) ?? -1);
}
