// What the server answers. The contract is in docs/http-api.md.
import type { Json, JsonObject } from "../json/json";

export type Amounts = Record<string, number>;
export type Prose = string | Record<string, string> | null;

export interface Meta {
  tenant: string;
  plan: string;
  plan_source: "token" | "open" | "query";
  plans: string[];
  node_types: string[];
  limits: {
    counters: Amounts;
    gauges: Amounts;
    max_retries: number | null;
    max_delay_seconds: number | null;
  };
}

export interface StageField {
  name: string;
  type: string;
  optional: boolean;
  description: Prose;
  default?: Json;
}

export interface Stage {
  stage_name: string;
  description: Prose;
  category: string | null;
  icon: string | null;
  icon_mono: boolean;
  color: string | null;
  arguments: StageField[];
  outputs: StageField[];
  reserve: JsonObject;
}

export interface Problem {
  severity: "error" | "warning";
  code: string;
  node: string | null;
  pointer: string;
  message: string;
  hint: string | null;
  /** Line and column in an expression, counted from 1. */
  position?: [number, number] | null;
}

export interface Bounds {
  at_least: number;
  at_most: number | null;
  node: string | null;
  reason: string | null;
}

export type Reserve = Record<string, number | null>;

export interface Estimate {
  meters: Record<string, Bounds>;
  nodes: { node: string; subpipeline: string | null; reserve: Reserve }[];
}

export interface Verdict {
  plan: string;
  problems: Problem[];
  warnings: Problem[];
  estimate: Estimate | null;
}

export interface Question {
  id: string;
  node: string;
  path: string;
  input: string;
  deadline: number | null;
  payload_schema: Json;
}

export interface RunSummary {
  id: string;
  node: string | null;
  status: "running" | "waiting" | "finished" | "failed" | "stopped";
  queued: boolean;
  outcome: "completed" | "budget_exceeded" | "stopped" | "waiting" | "failed" | null;
  error: string | null;
  name: string | null;
  version: number | null;
  plan: string;
  meters: Amounts;
  created: number;
}

export interface RunState extends RunSummary {
  result: Json;
  artifacts: JsonObject | null;
  vars: JsonObject;
  path: string | null;
  breakpoints: string[];
  /** The debugger holds the run. */
  waiting: boolean;
  requests: Question[];
  events: number;
  limits: Amounts;
  can_continue: boolean;
}

export type RunEvent = JsonObject & { index: number; type: string };

export type Control =
  | { action: "step" | "resume" | "pause" | "stop" | "continue" }
  | { action: "delay"; delay: number }
  | { action: "breakpoints"; nodes: string[] };

export interface Usage {
  month: string;
  meters: { meter: string; spent: number; quota: number | null; cost: string | null }[];
  total: string | null;
}

export interface Version {
  version: number;
  updated: number;
}

export interface SavedPipeline extends Version {
  name: string;
}

export interface Page<T> {
  items: T[];
  next: string | null;
}
