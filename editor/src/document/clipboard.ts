import { asList, asText, entries, isObject, keys, sameJson, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { addNodes, freshName, placed, positionOf } from "./edits";
import { calledBy, graphAt, keyOf, readGraph, type Scope } from "./graph";
import { relink } from "./ports";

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

/** A subpipeline whose name stands for another graph here gets a free one. */
function bringSubpipelines(graph: JsonObject, piece: JsonObject) {
  const taken = new Set([...keys(graph.subpipelines), ...keys(piece.subpipelines)]);
  const renamed = new Map<string, string>();
  for (const [name, subpipeline] of entries(piece.subpipelines)) {
    const present = getIn(graph, ["subpipelines", name]);
    if (sameJson(present, subpipeline)) continue;
    const free = present === undefined ? name : freshName(name, taken);
    taken.add(free);
    renamed.set(name, free);
    graph = setIn(graph, ["subpipelines", free], subpipeline);
  }
  return { graph, renamed };
}

/**
 * Adds the nodes of `piece` under free ids, `shift` to the right of where they stood. Links among
 * them stay, and links outwards are cut.
 */
export function paste(target: JsonObject, piece: JsonObject, shift = 0) {
  const { graph, renamed } = bringSubpipelines(target, piece);
  const originals = asList(piece.nodes).filter(isObject);
  const taken = new Set(readGraph(graph).byId.keys());
  const ids = new Map<string, string>();
  const named = originals.map((node) => {
    const id = freshName(asText(node.id) || "node", taken);
    taken.add(id);
    ids.set(asText(node.id), id);
    const called = renamed.get(asText(node.subpipeline_id));
    return { ...node, id, ...(called !== undefined && { subpipeline_id: called }) };
  });
  const copies = named.map((node) => {
    const copy = relink(node, (port) => ids.get(port.target) ?? null);
    const at = positionOf(node);
    return at ? placed(copy, { x: at.x + shift, y: at.y }) : copy;
  });
  return { graph: addNodes(graph, copies), keys: named.map(({ id }) => keyOf(id)) };
}
