// Parsing the part of Python's expressions that `besom results --where` takes.

import type { Group } from "../data/wire";
import { FilterError, unsupported } from "./errors";
import { type Token, tokenize } from "./tokens";

export type Node =
  | { type: "constant"; value: number | string | boolean | null; isInteger?: boolean; operands: [] }
  | { type: "name"; name: string; operands: [] }
  | { type: "list" | "tuple"; operands: Node[] }
  | { type: "not" | "negative" | "positive"; operands: [Node] }
  | { type: "and" | "or"; operands: [Node, Node] }
  | { type: "arithmetic"; operator: string; operands: [Node, Node] }
  | { type: "compare"; operators: string[]; operands: Node[] }
  | { type: "if"; operands: [then: Node, test: Node, otherwise: Node] }
  | { type: "item"; index: number; operands: [Node] }
  | { type: "call"; name: string; operands: Node[] };

/** A bare name means the first group that has it. `metrics.loss` and `metrics["val/loss"]` say which. */
export const GROUPS: Group[] = ["params", "metrics", "trial"];

// Both are within the limits of src/besom/space/expressions.py, which counts in other units.
const MOST_TOKENS = 900;
const MOST_DEPTH = 80;
const MOST_CHARACTERS = 5000;
const KEYWORD_CONSTANTS = new Map([
  ["True", true],
  ["False", false],
  ["None", null],
]);
const NAMED_CONSTANTS = new Map([
  ["true", true],
  ["false", false],
  ["null", null],
]);

export function parse(source: string): Node {
  const tokens = tokenize(source);
  if (tokens.length > MOST_TOKENS || source.length > MOST_CHARACTERS) throw unsupported("so long an expression");
  const tree = new Parser(tokens).whole();
  if (depthOf(tree) > MOST_DEPTH) throw unsupported("so deep an expression");
  return tree;
}

/** Returns a node and all below it. */
export function walk(node: Node): Node[] {
  return [node, ...node.operands.flatMap(walk)];
}

function depthOf(node: Node): number {
  const own = node.type === "name" ? node.name.split(".").length : 1;
  return own + Math.max(0, ...node.operands.map(depthOf));
}

/** Returns the value of a node that is a whole number as written, with or without a minus sign. */
export function integerLiteral(node: Node): number | undefined {
  if (node.type === "constant") return node.isInteger ? Number(node.value) : undefined;
  const inner = node.type === "negative" ? integerLiteral(node.operands[0]) : undefined;
  return inner === undefined ? undefined : -inner;
}

/** Recursive descent, with a method for each of Python's levels of precedence, the loosest first. */
class Parser {
  private position = 0;
  private nesting = 0;

  constructor(private readonly tokens: Token[]) {}

  whole(): Node {
    const tree = this.conditional();
    if (this.position < this.tokens.length) throw this.unexpected("join conditions with and, or");
    return tree;
  }

  private unexpected(remedy: string): FilterError {
    const token = this.tokens[this.position];
    return new FilterError(token ? `cannot read ${token.text} here; ${remedy}` : "the expression is unfinished");
  }

  /** Moves past the next token if it is one of these symbols, and returns it. */
  private take(...symbols: string[]): string | undefined {
    const token = this.tokens[this.position];
    if (token?.kind !== "symbol" || !symbols.includes(token.text)) return undefined;
    this.position++;
    return token.text;
  }

  private expect(symbol: string): void {
    if (!this.take(symbol)) throw this.unexpected(`${symbol} is missing`);
  }

  private conditional(): Node {
    if (++this.nesting > MOST_DEPTH) throw unsupported("so deep an expression");
    let node = this.disjunction();
    if (this.take("if")) {
      const test = this.disjunction();
      this.expect("else");
      node = { type: "if", operands: [node, test, this.conditional()] };
    }
    this.nesting--;
    return node;
  }

  private disjunction(): Node {
    let node = this.conjunction();
    while (this.take("or")) node = { type: "or", operands: [node, this.conjunction()] };
    return node;
  }

  private conjunction(): Node {
    let node = this.negation();
    while (this.take("and")) node = { type: "and", operands: [node, this.negation()] };
    return node;
  }

  private negation(): Node {
    return this.take("not") ? { type: "not", operands: [this.negation()] } : this.comparison();
  }

  private comparison(): Node {
    const first = this.sum();
    const operands = [first];
    const operators: string[] = [];
    for (let operator = this.comparator(); operator; operator = this.comparator()) {
      operators.push(operator);
      operands.push(this.sum());
    }
    return operators.length ? { type: "compare", operators, operands } : first;
  }

  private comparator(): string | undefined {
    if (this.take("is")) return this.take("not") ? "is not" : "is";
    if (!this.take("not")) return this.take("==", "!=", "<", "<=", ">", ">=", "in");
    this.expect("in");
    return "not in";
  }

  private sum(): Node {
    return this.leftAssociative(["+", "-"], () => this.product());
  }

  private product(): Node {
    return this.leftAssociative(["*", "/", "//", "%"], () => this.signed());
  }

  private leftAssociative(symbols: string[], operand: () => Node): Node {
    let node = operand();
    for (let operator = this.take(...symbols); operator; operator = this.take(...symbols)) {
      node = { type: "arithmetic", operator, operands: [node, operand()] };
    }
    return node;
  }

  private signed(): Node {
    const sign = this.take("-", "+");
    if (sign) return { type: sign === "-" ? "negative" : "positive", operands: [this.signed()] };
    const base = this.subscripted();
    return this.take("**") ? { type: "arithmetic", operator: "**", operands: [base, this.signed()] } : base;
  }

  private subscripted(): Node {
    let node = this.atom();
    while (this.take("[")) {
      const index = integerLiteral(this.conditional());
      if (index === undefined) throw unsupported("an index other than a whole number");
      this.expect("]");
      node = { type: "item", index, operands: [node] };
    }
    return node;
  }

  private atom(): Node {
    const token = this.tokens[this.position];
    if (token?.kind === "number" || token?.kind === "string") {
      this.position++;
      return { type: "constant", value: token.value, isInteger: "isInteger" in token && token.isInteger, operands: [] };
    }
    if (token?.kind === "name") return this.named();
    const keyword = this.take(...KEYWORD_CONSTANTS.keys());
    if (keyword) return { type: "constant", value: KEYWORD_CONSTANTS.get(keyword) ?? null, operands: [] };
    if (this.take("[")) return { type: "list", operands: this.items("]") };
    if (!this.take("(")) throw this.unexpected("a name, a number or text in quotes belongs here");
    const operands = this.items(")");
    const endsInComma = this.tokens[this.position - 2]?.text === ",";
    return operands.length === 1 && !endsInComma ? (operands[0] as Node) : { type: "tuple", operands };
  }

  private named(): Node {
    const parts: string[] = [];
    do {
      const token = this.tokens[this.position];
      if (token?.kind !== "name") throw this.unexpected("a name belongs after the dot");
      parts.push(token.text);
      this.position++;
    } while (this.take("."));
    const name = parts.join(".");
    if (this.take("(")) return { type: "call", name, operands: this.items(")") };
    const quoted = this.tokens[this.position + 1];
    if (GROUPS.some((group) => group === name) && quoted?.kind === "string" && this.take("[")) {
      this.position++;
      this.expect("]");
      return { type: "name", name: `${name}.${quoted.value}`, operands: [] };
    }
    const constant = NAMED_CONSTANTS.get(name);
    return constant === undefined
      ? { type: "name", name, operands: [] }
      : { type: "constant", value: constant, operands: [] };
  }

  private items(closing: string): Node[] {
    const items: Node[] = [];
    while (!this.take(closing)) {
      items.push(this.conditional());
      if (this.take(",")) continue;
      this.expect(closing);
      break;
    }
    return items;
  }
}
