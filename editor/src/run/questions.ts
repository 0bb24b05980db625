import type { Question } from "../api/types";
import { graphAt } from "../document/graph";
import { isComputed } from "../document/variables";
import { asText, entries, type Json, type JsonObject } from "../json/json";
import { getIn } from "../json/path";
import { spotOf } from "./places";

export interface AnswerField {
  name: string;
  type: string;
}

/** The fields of a question's form: its schema's, and any others that its `wait` node reads. */
export function fieldsOf(question: Question, pipeline: JsonObject): AnswerField[] {
  const { scope, key } = spotOf(pipeline, question.path, question.node);
  const graph = graphAt(pipeline, scope);
  const node = graph.byKey.get(key);
  const declared = (variable: string) => nameOf(getIn(graph.json, ["variables", variable]));
  const fields = new Map(entries(question.payload_schema).map(([name, t]) => [name, nameOf(t)]));
  for (const [from, to] of node?.type === "wait" ? entries(node.json.outputs) : []) {
    if (!isComputed(from) && (fields.get(from) ?? "any") === "any")
      fields.set(from, declared(asText(to)));
    for (const [, name = ""] of asText(to).matchAll(/\boutput\.\??([\p{L}_][\p{L}\d_]*)/gu)) {
      if (!fields.has(name)) fields.set(name, "any");
    }
  }
  return [...fields].map(([name, type]) => ({ name, type }));
}

const nameOf = (type: Json | undefined) =>
  typeof type === "string" ? type : Array.isArray(type) ? "list" : type ? "object" : "any";
