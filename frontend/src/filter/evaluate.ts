// Evaluating a parsed expression as src/besom/space/expressions.py does.

import type { Value } from "../data/values";
import { EvaluationError, FilterError, unsupported } from "./errors";
import { FUNCTIONS, itemsOf } from "./functions";
import { arithmetic, holds, isTrue, Tuple, toNumber } from "./operators";
import { integerLiteral, type Node, walk } from "./parse";

type Read = (name: string) => Value;

/** A value, and the size of the largest term that went into it, which sets the tolerance of comparisons. */
interface Operand {
  value: Value;
  scale: number;
}

const INEXACT = ["exp", "log", "log2", "log10", "**"];
const ROUNDING = ["int", "floor", "ceil", "round", "//", "%"];

function operationOf(node: Node): string {
  if (node.type === "call") return node.name;
  return node.type === "arithmetic" ? node.operator : "";
}

/** Throws a FilterError for what is wrong with an expression whatever the values are. */
export function check(tree: Node): void {
  for (const node of walk(tree)) {
    if (node.type === "call") checkCall(node.name, node.operands);
    if (node.type === "compare") {
      node.operators.forEach((operator, index) => {
        const right = node.operands[index + 1];
        const isSingleton = right?.type === "constant" && (right.value === null || typeof right.value === "boolean");
        if (operator.startsWith("is") && !isSingleton) throw new FilterError("is goes with None; compare with ==");
      });
    }
    // A browser's last digit of these may differ from Python's, and rounding could make much of that.
    const inexact =
      ROUNDING.includes(operationOf(node)) && walk(node).find((each) => INEXACT.includes(operationOf(each)));
    if (inexact) throw unsupported(`${operationOf(node)} of the result of ${operationOf(inexact)}`);
  }
}

function checkCall(name: string, operands: Node[]): void {
  const arity = FUNCTIONS.get(name)?.arity;
  if (!arity) throw new FilterError(`unknown function ${name}; there are ${[...FUNCTIONS.keys()].join(", ")}`);
  if (operands.length < arity[0] || operands.length > arity[1]) {
    throw new FilterError(`${name} does not take ${operands.length} arguments`);
  }
  if (name === "round" && operands[1] && integerLiteral(operands[1]) === undefined) {
    throw unsupported("round with digits other than a whole number");
  }
}

export function evaluate(node: Node, read: Read): Value {
  switch (node.type) {
    case "constant":
      return node.value;
    case "name":
      return read(node.name);
    case "list":
      return node.operands.map((item) => evaluate(item, read));
    case "tuple":
      return Tuple.from(node.operands, (item) => evaluate(item, read));
    case "not":
      return !isTrue(evaluate(node.operands[0], read));
    case "negative":
      return -toNumber(evaluate(node.operands[0], read));
    case "positive":
      return toNumber(evaluate(node.operands[0], read));
    case "and":
    case "or": {
      const first = evaluate(node.operands[0], read);
      return isTrue(first) === (node.type === "or") ? first : evaluate(node.operands[1], read);
    }
    case "if":
      return evaluate(node.operands[isTrue(evaluate(node.operands[1], read)) ? 0 : 2], read);
    case "arithmetic":
      return arithmetic(node.operator, evaluate(node.operands[0], read), evaluate(node.operands[1], read));
    case "compare":
      return compare(node.operators, node.operands, read);
    case "item": {
      const item = itemsOf(evaluate(node.operands[0], read)).at(node.index);
      if (item === undefined) throw new EvaluationError(`there is no item ${node.index}`);
      return item;
    }
    case "call":
      return FUNCTIONS.get(node.name)?.apply(node.operands.map((each) => evaluate(each, read))) ?? null;
  }
}

function compare(operators: string[], operands: Node[], read: Read): boolean {
  let left = operand(operands[0] as Node, read);
  return operators.every((operator, index) => {
    const right = operand(operands[index + 1] as Node, read);
    const result = holds(operator, left.value, right.value, Math.max(left.scale, right.scale));
    left = right;
    return result;
  });
}

function operand(node: Node, read: Read): Operand {
  if (node.type === "arithmetic" && ["+", "-", "*", "/"].includes(node.operator)) {
    const left = operand(node.operands[0], read);
    const right = operand(node.operands[1], read);
    const value = arithmetic(node.operator, left.value, right.value);
    const scale = typeof value === "number" ? scaleOf(node.operator, left, right) : 0;
    return { value, scale: Number.isFinite(scale) ? scale : 0 };
  }
  if (node.type === "negative" || operationOf(node) === "abs") {
    const inner = operand(node.operands[0] as Node, read);
    const number = toNumber(inner.value);
    return { value: node.type === "negative" ? -number : Math.abs(number), scale: inner.scale };
  }
  return { value: evaluate(node, read), scale: 0 };
}

function scaleOf(operator: string, left: Operand, right: Operand): number {
  const leftSize = Math.abs(Number(left.value));
  const rightSize = Math.abs(Number(right.value));
  if (operator === "*") return Math.max(left.scale * rightSize, right.scale * leftSize);
  if (operator === "/") return left.scale / rightSize;
  if (Number.isInteger(leftSize) && Number.isInteger(rightSize)) return Math.max(left.scale, right.scale);
  return Math.max(left.scale, right.scale, leftSize, rightSize);
}
