// What the server answers: the generated types, and what its OpenAPI document leaves open.
import type { Json, JsonObject } from "../json/json";
import type { components } from "./schema";

type Schemas = components["schemas"];
type Narrowed<T, Fields> = Omit<T, keyof Fields> & Fields;

export type Caller = Schemas["CallerInfo"];
export type Meta = Schemas["PlanInfo"];
export type Problem = Schemas["Problem"];
export type EventTypes = Schemas["DeclaredEvents"];
export type Ticks = Schemas["Ticks"];
export type RunSummary = Schemas["RunBrief"];
export type RunState = Schemas["RunState"];
export type Control = Schemas["ControlBody"];
export type Version = Schemas["Version"];
export type SavedPipeline = Schemas["NamedVersion"];
export type Secrets = Schemas["Secrets"];
export type Tenant = Schemas["TenantInfo"];
export type TenantChange = Schemas["TenantChange"];
export type TenantsRun = Schemas["TenantsRun"];
export type Usage = Schemas["Usage"];
export type Firing = Schemas["Firing"];
export type Trigger = Narrowed<Schemas["Trigger"], { on: When }>;
export type Automation = Narrowed<Schemas["Automation"], { triggers: Trigger[] }>;
/** An open question, of a run on screen or from the inbox. */
export type Asked = Narrowed<
  Schemas["Question"],
  { name?: string | null; opened?: number; path?: string }
>;
export type Verdict = Narrowed<Schemas["Validation"], { estimate: Estimate | null }>;

export type Amounts = Record<string, number>;
export type Prose = string | Record<string, string> | null;

export interface StageField {
  name: string;
  type: string;
  optional: boolean;
  description: Prose;
  default?: Json;
  schema: JsonObject;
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
  secrets: string[];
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

export type RunEvent = JsonObject & { index: number; type: string };

export interface Page<T> {
  items: T[];
  next: string | null;
}

export type When =
  | { cron: string; timezone: string }
  | { webhook: { secret?: string } }
  | { event: string; when?: string };
