// The JSON that besom's Python side sends. src/besom/dashboard has the same shapes, and describes their fields.

export const STATES = ["done", "running", "paused", "queued", "stopped", "diverged", "failed"] as const;
export type State = (typeof STATES)[number];

/** A value that JavaScript cannot hold exactly, such as a table or a huge integer, with its text. */
export interface Opaque {
  opaque: string;
}
export type WireValue = number | string | boolean | null | Opaque | { float: string } | WireValue[];
export type WireValues = Record<string, WireValue>;

export type Attempt = [start: number | null, end: number | null, cause: string, error: string];

export interface TrialRecord {
  number: number;
  configuration: number;
  fields: WireValues;
  params: WireValues;
  metrics: WireValues;
  scores: WireValue[];
  attempts: Attempt[];
  reports: string;
  dir?: string;
  absent?: string[];
  scored?: WireValues;
  why?: string;
  cause?: string;
  aside?: string;
  parent?: string;
  fork?: number;
  checkpoint?: [step: number, path: string];
  revision?: string;
  cost?: number;
}

export interface ConfigurationRecord {
  number: number;
  order: (number | null)[];
  values: (number | null)[];
  n?: number;
  standing?: string;
  counts?: boolean;
  wins?: boolean;
  replaced?: boolean;
  bounded?: (number | null)[];
}

export interface Objective {
  name: string;
  maximize: boolean;
}

export interface Bound {
  metric: string;
  operator: string;
  limit: number;
  text: string;
}

export interface Importance {
  parameters: { path: string; share: number; dependence: [place: number, value: WireValue, mean: number][] }[];
  fit: number;
  n: number;
  step: number | null;
}

export interface Trend {
  param: string;
  cell_param: string;
  group: WireValues;
  log_x: boolean;
  log_y: boolean;
  winners: [x: number, y: number, trial: string][];
  held: Record<string, number>;
  line: [x: number, low: number, middle: number, high: number][];
  reason: string;
}

export type Group = "params" | "metrics" | "trial";

export interface Summary {
  about: {
    name: string;
    objectives: Objective[];
    score: string;
    aggregate: string;
    varying: string[];
    columns: [name: string, header: string][];
    grid: boolean;
    compared: string[];
    continuous: string[];
    logarithmic: string[];
    curves: string[];
    bounds: Bound[];
    cost: string;
  };
  names: Record<Group, string[]>;
  facts: string[];
  leaders: {
    title: string;
    absence?: string;
    table?: { header: string[]; rows: string[][]; more: number };
    trials?: string[];
  };
  sentences: string[];
  advice: { kind: string; text: string; evidence: string; edit: string }[];
  importance: Importance | null;
  trends: Trend[];
  constants: WireValues;
  running: boolean;
  omitted: number;
}

/** What is new in one sweep. If nothing is, it has only its cursor. */
export interface SweepUpdate {
  cursor?: string;
  label?: string;
  whole?: boolean;
  summary?: Partial<Summary>;
  trials?: TrialRecord[];
  configurations?: ConfigurationRecord[];
}

export interface Update {
  live: boolean;
  now?: number;
  trusted?: boolean;
  sweeps: SweepUpdate[];
}

export type PackedCurve = [
  trial: string,
  metric: string,
  steps: number,
  values: string,
  seconds: string,
  start: number,
  total: number,
];

export interface PackedCurves {
  steps: string[];
  curves: PackedCurve[];
}

export interface LogPart {
  text: string;
  start: number;
  end: number;
  size: number;
}

/** What a file holds of a sweep in place of a server. */
export interface Details {
  curves: PackedCurves;
  logs: Record<string, LogPart>;
}

export type Action =
  | { action: "stop"; sweep: number; trial: string }
  | { action: "variant"; sweep: number; trial: string; values: Record<string, string> }
  | { action: "workers"; sweep: number; workers: number };
