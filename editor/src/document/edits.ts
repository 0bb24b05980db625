// Edits of one graph. Each returns a new object and keeps every key that it does not know.
import { asList, asNumber, asObject, asText, isObject, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { readGraph, targetOf, type Graph, type GraphNode } from "./graph";
import { link, onwardPort, relink, type Port } from "./ports";

export interface Point {
  x: number;
  y: number;
}

/** One way out of one node, linked or not. */
export interface Way {
  node: GraphNode;
  port: Port;
}

export const waysInto = (graph: Graph, target: GraphNode): Way[] =>
  graph.nodes.flatMap((node) =>
    node.ports.filter((port) => targetOf(graph, port) === target).map((port) => ({ node, port })),
  );

export const linkKey = (node: GraphNode, port: Port) => `${node.key}:${port.id}`;

export function positionOf(node: JsonObject): Point | undefined {
  const ui = asObject(getIn(node, ["metadata", "ui"]));
  const [x, y] = [asNumber(ui.x), asNumber(ui.y)];
  return x !== undefined && y !== undefined && Number.isFinite(x + y) ? { x, y } : undefined;
}

export function placed(node: JsonObject, { x, y }: Point): JsonObject {
  const ui = asObject(getIn(node, ["metadata", "ui"]));
  return setIn(node, ["metadata", "ui"], { ...ui, x: Math.round(x), y: Math.round(y) });
}

function mapNodes(graph: JsonObject, change: (node: GraphNode) => JsonObject | null): JsonObject {
  const before = asList(graph.nodes);
  const after = readGraph(graph).nodes.flatMap((node) => {
    const [original = null, changed] = [before[node.index], change(node)];
    return changed === null ? [] : [isObject(original) ? changed : original];
  });
  const same = after.length === before.length && after.every((node, i) => node === before[i]);
  return same ? graph : { ...graph, nodes: after };
}

export const moveNodes = (graph: JsonObject, to: (node: GraphNode) => Point | undefined) =>
  mapNodes(graph, (node) => {
    const point = to(node);
    return point ? placed(node.json, point) : node.json;
  });

export const addNodes = (graph: JsonObject, nodes: JsonObject[]): JsonObject => ({
  ...graph,
  nodes: [...asList(graph.nodes), ...nodes],
});

export const connect = (graph: JsonObject, key: string, portId: string, target: string) =>
  mapNodes(graph, (node) => {
    const port = node.key === key && node.ports.find(({ id }) => id === portId);
    return port ? link(node.json, port, target) : node.json;
  });

/** Leads `way` to the node `key`, and on from there to wherever it led before. */
export function insert(graph: JsonObject, key: string, { node, port }: Way): JsonObject {
  const inserted = readGraph(graph).byKey.get(key);
  if (!inserted) return graph;
  const onward = onwardPort(inserted.ports);
  const linked = connect(graph, node.key, port.id, inserted.id);
  return onward && port.target ? connect(linked, key, onward.id, port.target) : linked;
}

/** Removes the nodes and links whose keys are in `doomed`, and all links to those nodes. */
export function remove(graph: JsonObject, doomed: ReadonlySet<string>): JsonObject {
  const { byId } = readGraph(graph);
  const isGone = (id: string) => doomed.has(byId.get(id)?.key ?? "");
  const rest = mapNodes(graph, (node) =>
    doomed.has(node.key)
      ? null
      : relink(node.json, (port) =>
          isGone(port.target) || doomed.has(linkKey(node, port)) ? null : undefined,
        ),
  );
  return isGone(asText(graph.entry)) ? setIn(rest, ["entry"], undefined) : rest;
}

export function renameNode(graph: JsonObject, renamed: GraphNode, id: string): JsonObject {
  // Of two nodes with one id, links lead to the first.
  const ownsLinks = readGraph(graph).byId.get(renamed.id)?.key === renamed.key;
  const follow = (target: string) => (ownsLinks && target === renamed.id ? id : undefined);
  const result = mapNodes(graph, (node) => {
    const json = relink(node.json, (port) => follow(port.target));
    return node.key === renamed.key ? { ...json, id } : json;
  });
  return graph.entry && follow(asText(graph.entry)) ? { ...result, entry: id } : result;
}

export const stemOf = (name: string) => name.replace(/_\d+$/, "");

export function freshName(wanted: string, taken: { has(name: string): boolean }): string {
  let name = wanted;
  for (let n = 2; taken.has(name); n++) name = `${stemOf(wanted)}_${n}`;
  return name;
}
