import { asList, asText, entries, isObject, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { addNodes, freshName, placed, positionOf } from "./edits";
import { calledBy, graphAt, keyOf, readGraph, type Scope } from "./graph";
import { relink } from "./ports";

const OFFSET = 32;

/** The chosen nodes as a pipeline of their own, with the subpipelines that they call. */
export function excerpt(document: JsonObject, scope: Scope, chosen: ReadonlySet<string>) {
  const nodes = graphAt(document, scope).nodes.filter((node) => chosen.has(node.key));
  let result: JsonObject = { nodes: nodes.map((node) => node.json) };
  for (const node of nodes) {
    const called = calledBy(document, scope, node);
    const name = called?.at(-1);
    if (called && name !== undefined) {
      result = setIn(result, ["subpipelines", name], graphAt(document, called).json);
    }
  }
  return result;
}

/** Adds the nodes of `piece` under free ids. Links among them stay, and links outwards are cut. */
export function paste(graph: JsonObject, piece: JsonObject) {
  const originals = asList(piece.nodes).filter(isObject);
  const taken = new Set(readGraph(graph).byId.keys());
  const ids = new Map<string, string>();
  const named = originals.map((node) => {
    const id = freshName(asText(node.id) || "node", taken);
    taken.add(id);
    ids.set(asText(node.id), id);
    return { ...node, id };
  });
  const copies = named.map((node) => {
    const copy = relink(node, (port) => ids.get(port.target) ?? null);
    const at = positionOf(node);
    return at ? placed(copy, { x: at.x + OFFSET, y: at.y + OFFSET }) : copy;
  });
  let result = addNodes(graph, copies);
  for (const [name, subpipeline] of entries(piece.subpipelines)) {
    const path = ["subpipelines", name];
    result = setIn(result, path, getIn(result, path) ?? subpipeline);
  }
  return { graph: result, keys: named.map(({ id }) => keyOf(id)) };
}
