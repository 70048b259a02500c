// Cutting an expression into Python's tokens.

import { FilterError, unsupported } from "./errors";

export type Token =
  | { kind: "number"; text: string; value: number; isInteger: boolean }
  | { kind: "string"; text: string; value: string }
  | { kind: "name" | "symbol"; text: string };

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);
const DIGITS = String.raw`\d(?:_?\d)*`;
const TOKEN = new RegExp(
  [
    String.raw`(?<space>[ \t\n]+)`,
    String.raw`(?<number>(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:[eE][-+]?${DIGITS})?)(?<stuck>\p{XIDC})?`,
    String.raw`(?<name>[\p{XIDS}_]\p{XIDC}*)`,
    String.raw`(?<string>'(?:[^'\\\n\r\0]|\\.)*'|"(?:[^"\\\n\r\0]|\\.)*")`,
    String.raw`(?<symbol>\*\*|//|[=!<>]=|[-+*/%<>()\[\],.])`,
  ].join("|"),
  "uy",
);
const ESCAPES: Record<string, string> = { "\\": "\\", "'": "'", '"': '"', n: "\n", t: "\t" };
const REMEDIES: Record<string, string> = {
  "=": "compare with ==",
  "&": "write and",
  "|": "write or",
  "!": "write not, or !=",
  "^": "use ** for a power",
  "'": "close the quotes",
  '"': "close the quotes",
};

export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let position = 0;
  while (position < source.length) {
    TOKEN.lastIndex = position;
    const match = TOKEN.exec(source);
    if (!match?.groups) {
      const character = source.charAt(position);
      throw new FilterError(`cannot read ${character} here; ${REMEDIES[character] ?? "write it in Python's syntax"}`);
    }
    position = TOKEN.lastIndex;
    const text = match[0];
    const { number, stuck, name, string, symbol } = match.groups;
    if (stuck) throw new FilterError(`cannot read the number ${text}; text needs quotes`);
    if (number) tokens.push(numberToken(text));
    if (string) tokens.push({ kind: "string", text, value: unescaped(text.slice(1, -1)) });
    if (name)
      tokens.push(KEYWORDS.has(text) ? { kind: "symbol", text } : { kind: "name", text: text.normalize("NFKC") });
    if (symbol) tokens.push({ kind: "symbol", text });
  }
  return tokens;
}

function numberToken(text: string): Token {
  const digits = text.replaceAll("_", "");
  const value = Number(digits);
  const isInteger = /^\d+$/.test(digits);
  if (isInteger && /^0+[1-9]/.test(digits)) throw new FilterError(`write ${text} without its leading zeros`);
  if (isInteger && !(value < 1e300 && BigInt(value) === BigInt(digits))) throw unsupported("so large a whole number");
  return { kind: "number", text, value, isInteger };
}

function unescaped(body: string): string {
  return body.replace(/\\(.)/g, (sequence, character: string) => {
    const meaning = ESCAPES[character];
    if (meaning === undefined) throw unsupported(`the escape ${sequence}`);
    return meaning;
  });
}
