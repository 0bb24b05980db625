import { asList, asObject, asText, keys, type JsonObject } from "../json/json";
import { getIn, type Path } from "../json/path";
import { portsOf, type Port } from "./ports";

export const NODE_TYPES = [
  "entry",
  "stage",
  "agent",
  "condition",
  "switch",
  "parallel",
  "map",
  "try",
  "subpipeline",
  "wait",
  "sleep",
  "terminal",
] as const;
export type NodeType = (typeof NODE_TYPES)[number];

export const isNodeType = (type: string): type is NodeType =>
  (NODE_TYPES as readonly string[]).includes(type);

/** The names of the subpipelines that lead from the document to one of its graphs. */
export type Scope = readonly string[];

export interface GraphNode {
  /** Unique in its graph even where ids repeat, and safe inside a CSS selector. */
  key: string;
  id: string;
  type: string;
  index: number;
  json: JsonObject;
  ports: Port[];
}

/** One pipeline or subpipeline, read for drawing. It need not be valid. */
export interface Graph {
  json: JsonObject;
  nodes: GraphNode[];
  byId: Map<string, GraphNode>;
  byKey: Map<string, GraphNode>;
}

const graphs = new WeakMap<JsonObject, Graph>();
const nodes = new WeakMap<JsonObject, GraphNode>();

export const keyOf = (id: string) =>
  `n${id.replace(/\W/g, (character) => `-${character.charCodeAt(0)}-`)}`;

export function readGraph(json: JsonObject): Graph {
  let graph = graphs.get(json);
  if (graph) return graph;
  graph = { json, nodes: [], byId: new Map(), byKey: new Map() };
  for (const [index, item] of asList(json.nodes).entries()) {
    const id = asText(asObject(item).id);
    const repeated = graph.byId.has(id);
    const node = readNode(asObject(item), index, repeated ? `repeat${index}` : keyOf(id));
    graph.nodes.push(node);
    graph.byKey.set(node.key, node);
    if (!repeated) graph.byId.set(id, node);
  }
  graphs.set(json, graph);
  return graph;
}

// A node that an edit did not touch stays the same object, so React does not draw it again.
function readNode(json: JsonObject, index: number, key: string): GraphNode {
  const known = nodes.get(json);
  if (known?.index === index && known.key === key) return known;
  const ports = known?.ports ?? portsOf(json);
  const node = { key, index, json, ports, id: asText(json.id), type: asText(json.type) };
  nodes.set(json, node);
  return node;
}

export const scopePath = (scope: Scope): Path => scope.flatMap((name) => ["subpipelines", name]);

/** The graph that a path in the document leads into. */
export const scopeOf = ([key, name, ...rest]: Path): Scope =>
  key === "subpipelines" && name !== undefined ? [String(name), ...scopeOf(rest)] : [];

export const graphAt = (document: JsonObject, scope: Scope) =>
  readGraph(asObject(getIn(document, scopePath(scope))));

/** The node that a path in the document leads into, if it leads into one. */
export function nodeAt(document: JsonObject, path: Path): GraphNode | undefined {
  const scope = scopeOf(path);
  const [key, index] = path.slice(2 * scope.length);
  return key === "nodes" ? graphAt(document, scope).nodes[Number(index)] : undefined;
}

/** Names one node in the whole document. */
export const placeOf = (scope: Scope, key: string) => [...scope.map(keyOf), key].join("/");

export const targetOf = (graph: Graph, port: Port) =>
  port.target ? graph.byId.get(port.target) : undefined;

export const startOf = (graph: Graph) =>
  graph.byId.get(asText(graph.json.entry)) ??
  graph.nodes.find((node) => node.type === "entry") ??
  graph.nodes[0];

/** The subpipelines that a node in `scope` can call. The nearest of a name hides the others. */
export function subpipelinesInReach(document: JsonObject, scope: Scope): Map<string, Scope> {
  const found = new Map<string, Scope>();
  for (let depth = 0; depth <= scope.length; depth++) {
    const outer = scope.slice(0, depth);
    const declared = getIn(document, [...scopePath(outer), "subpipelines"]);
    for (const name of keys(declared)) found.set(name, [...outer, name]);
  }
  return found;
}

export const calledBy = (document: JsonObject, scope: Scope, node: GraphNode) =>
  node.type === "subpipeline"
    ? subpipelinesInReach(document, scope).get(asText(node.json.subpipeline_id))
    : undefined;
