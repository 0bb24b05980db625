import { asList, asObject, asText, entries, keys, type Json, type JsonObject } from "../json/json";
import { graphAt, type Graph, type GraphNode, type Scope } from "./graph";

export const isComputed = (key: string) => key.endsWith(".$");
export const plainName = (key: string) => (isComputed(key) ? key.slice(0, -2) : key);

/** `["a"]` is short for `{"a": "a"}`. */
export const asMapping = (value: Json | undefined): JsonObject =>
  Array.isArray(value)
    ? Object.fromEntries(value.map((name) => [asText(name), name]))
    : asObject(value);

const targets = (mapping: Json | undefined) =>
  entries(asMapping(mapping)).map(([key, to]) => (isComputed(key) ? plainName(key) : asText(to)));

function writtenBy({ json, type }: GraphNode): string[] {
  return [
    ...keys(json.variables).map(plainName),
    ...keys(json.artifact_outputs),
    ...[json.outputs, json.expose, json.collect].flatMap(targets),
    ...asList(json.except).map((handler) => asText(asObject(handler).result_var)),
    type === "map" ? asText(json.item_var ?? "item") : "",
    asText(json.index_var),
    asText(json.result_output),
  ];
}

/** What a graph declares and no node of it writes, so that only the caller can give it. */
export function inputNames(graph: Graph): string[] {
  const written = new Set(graph.nodes.flatMap(writtenBy));
  return keys(graph.json.variables).filter((name) => !written.has(name));
}

/** The names worth suggesting in `scope`: all that its graph declares, writes or is given. */
export function variableNames(document: JsonObject, scope: Scope, starting: JsonObject): string[] {
  const graph = graphAt(document, scope);
  const callers = scope.flatMap((_, depth) =>
    graphAt(document, scope.slice(0, depth)).nodes.filter(
      (node) => node.json.subpipeline_id === scope.at(-1),
    ),
  );
  const given = scope.length ? callers.flatMap((node) => keys(node.json.inputs)) : keys(starting);
  const names = [...given, ...keys(graph.json.variables), ...graph.nodes.flatMap(writtenBy)];
  return [...new Set(names)].filter(Boolean).sort();
}
