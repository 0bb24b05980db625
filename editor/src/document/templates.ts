import type { Stage } from "../api/types";
import type { JsonObject } from "../json/json";
import type { NodeType } from "./graph";
import { newCase, newHandler } from "./ports";

const TEMPLATES: Record<NodeType, JsonObject> = {
  entry: { id: "start" },
  stage: { id: "stage", stage: "" },
  agent: { id: "assistant", outputs: { text: "answer" } },
  condition: { id: "check", condition: "true", then: null },
  switch: { id: "route", cases: [newCase(null)] },
  parallel: { id: "fan_out", branches: [] },
  map: { id: "each", items: "", body: null },
  try: { id: "guard", body: null, except: [newHandler(null)] },
  subpipeline: { id: "call", subpipeline_id: "" },
  wait: { id: "ask", input: "answer" },
  sleep: { id: "later", for: "1h" },
  terminal: { id: "done", result: { status: "ok" } },
};

export const newNode = (type: NodeType): JsonObject => ({ id: "", type, ...TEMPLATES[type] });

export const isBuiltIn = ({ category }: Stage) => category?.startsWith("builtin.") ?? false;

/** A node for `stage`, named after it, that reads and writes variables of its fields' own names. */
export function newStageNode(stage: Stage): JsonObject {
  const id = stage.stage_name
    .replace(/(?<=.)Stage$/, "")
    .replace(/(?<=\p{Ll})(?=\p{Lu})/gu, "_")
    .toLowerCase();
  const outputs = stage.outputs
    .filter((field) => field.name !== "*" && !field.optional)
    .map(({ name }) => [name, name] as const);
  // The built-in stages' arguments have names, such as `value`, that say nothing of what is meant.
  const needed = stage.arguments.filter(
    ({ name, optional }) => name !== "*" && !optional && !isBuiltIn(stage),
  );
  return {
    id,
    type: "stage",
    stage: stage.stage_name,
    ...(needed.length > 0 && { arguments: { vars: needed.map(({ name }) => name) } }),
    ...(outputs.length > 0 && { outputs: Object.fromEntries(outputs) }),
  };
}

export const emptyPipeline = (): JsonObject => ({ nodes: [newNode("entry")] });

export const emptySubpipeline = (): JsonObject => ({
  nodes: [{ ...newNode("entry"), next: "done" }, newNode("terminal")],
});

/** What a first visit opens on a server that has no examples. It uses built-in stages alone. */
export const STARTER: JsonObject = {
  nodes: [
    { id: "start", type: "entry", variables: { name: "world" }, next: "welcome" },
    {
      id: "welcome",
      type: "stage",
      stage: "TemplateStage",
      arguments: { const: { template: "Welcome, {name}!" }, vars: { name: "name" } },
      outputs: { value: "message" },
      next: "done",
    },
    { id: "done", type: "terminal", result: { status: "ok" }, artifacts: ["message"] },
  ],
};
