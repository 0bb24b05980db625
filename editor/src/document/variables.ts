// Which variables a graph has, and which of them reach a node.
import { keys, type JsonObject } from "../json/json";
import { getIn } from "../json/path";
import { callsOf } from "./calls";
import { flowOf, reachedFrom, spotOf } from "./flow";
import { graphAt, type Graph, type GraphNode, type Scope } from "./graph";
import { groupBy } from "./groupBy";
import { asMapping, plainName, usesOf, type Moment, type Use } from "./uses";

export { isComputed, plainName } from "./uses";

const writesOf = (node: GraphNode) => usesOf(node.json).filter(({ role }) => role === "writes");

const writtenIn = (graph: Graph) => graph.nodes.flatMap(writesOf).map(({ name }) => name);

/** What a graph declares and no node of it writes, so that only the caller can give it. */
export function inputNames(graph: Graph): string[] {
  const written = new Set(writtenIn(graph));
  return keys(graph.json.variables).filter((name) => !written.has(name));
}

/** What the graph at `scope` has before its first node: from its callers, or from `starting`. */
function givenNames(document: JsonObject, scope: Scope, starting: JsonObject) {
  const passed = callsOf(document, scope).flatMap(({ path }) =>
    ["inputs", "const", "vars"].flatMap((field) =>
      keys(asMapping(getIn(document, [...path.slice(0, -1), field]))).map(plainName),
    ),
  );
  return [...(scope.length ? passed : keys(starting)), ...inputNames(graphAt(document, scope))];
}

/** All that the graph at `scope` declares, writes or is given. */
export function variableNames(document: JsonObject, scope: Scope, starting: JsonObject): string[] {
  const names = [...givenNames(document, scope, starting), ...writtenIn(graphAt(document, scope))];
  return [...new Set(names)].filter(Boolean).sort();
}

export interface Reaching {
  name: string;
  /** The nearest place that writes it. What the graph is given has none. */
  writer?: { node: GraphNode; use: Use };
}

/** The variables that some road brings to a moment of `node`, the nearest first. */
export function variablesAt(
  document: JsonObject,
  scope: Scope,
  starting: JsonObject,
  node: GraphNode,
  moment: Moment = "arrive",
): Reaching[] {
  const graph = graphAt(document, scope);
  const { before } = flowOf(graph);
  const writers = groupBy(
    graph.nodes.flatMap((node) => writesOf(node).map((use) => ({ node, use }))),
    ({ node, use }) => spotOf(node, use.moment),
  );
  const found = new Map<string, Reaching>();
  for (const spot of reachedFrom(before.get(spotOf(node, moment)) ?? [], before)) {
    for (const writer of writers.get(spot) ?? []) {
      const { name } = writer.use;
      if (!found.has(name)) found.set(name, { name, writer });
    }
  }
  for (const name of givenNames(document, scope, starting)) {
    if (!found.has(name)) found.set(name, { name });
  }
  return [...found.values()];
}
