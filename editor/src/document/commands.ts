// What the palette, the toolbar and the keyboard do to the graph on screen.
import { asList, asText, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { arrange } from "../layout/arrange";
import { cardSize, freeSpot, union } from "../layout/geometry";
import { makeRoom } from "../layout/room";
import { pinPositions, sceneOf } from "../layout/scene";
import { subpipelineNames } from "./calls";
import { excerpt, paste } from "./clipboard";
import * as edits from "./edits";
import {
  calledBy,
  graphAt,
  keyOf,
  readGraph,
  scopePath,
  type GraphNode,
  type Scope,
} from "./graph";
import { onwardPort, portsOf } from "./ports";
import {
  documentOf,
  editDrawing,
  editGraph,
  enterScope,
  graphOf,
  reveal,
  select,
  selectedNode,
  useDocument,
} from "./store";
import { emptySubpipeline } from "./templates";
import { variablesAt } from "./variables";

/** A node that ends the road cannot stand in the middle of one, and an entry only at its start. */
export const fitsOn = (node: JsonObject, { port }: edits.Way) =>
  node.type !== "entry" && (!port.target || onwardPort(portsOf(node)) !== undefined);

/** Of the variables that a new node would read by its arguments' names, keeps those that reach it. */
function keepReaching(document: JsonObject, scope: Scope, id: string) {
  const node = graphAt(document, scope).byId.get(id);
  if (!node?.json.arguments) return document;
  const reaching = variablesAt(document, scope, {}, node).map(({ name }) => name);
  const vars = asList(getIn(node.json, ["arguments", "vars"])).filter((name) =>
    reaching.includes(asText(name)),
  );
  const path = [...scopePath(scope), "nodes", node.index, "arguments"];
  return setIn(document, path, vars.length ? { vars } : undefined);
}

/** Adds a node at a point, on a way out of another node, or both. With no point it goes under that node. */
export function addNodeAt(template: JsonObject, at: edits.Point | undefined, way?: edits.Way) {
  const { scope } = useDocument.getState();
  const id = edits.freshName(asText(template.id), graphOf().byId);
  const added = editDrawing((document) => {
    let graph = graphAt(document, scope).json;
    let node: JsonObject = { ...template, id };
    if (node.type === "subpipeline") {
      const name = edits.freshName("subpipeline", subpipelineNames(document));
      graph = setIn(graph, ["subpipelines", name], emptySubpipeline());
      node = { ...node, subpipeline_id: name };
    }
    graph = edits.addNodes(graph, [edits.placed(node, at ?? { x: 0, y: 0 })]);
    if (way && !at) graph = makeRoom(graph, keyOf(id), way);
    if (way) graph = edits.insert(graph, keyOf(id), way);
    return keepReaching(setIn(document, scopePath(scope), graph), scope, id);
  });
  if (!added) return;
  select([keyOf(id)]);
  reveal(scope, keyOf(id));
}

/** Where a clicked node goes: after the selected one, or before it if that one ends the road. */
function wayFor(template: JsonObject): edits.Way | undefined {
  const graph = graphOf();
  // In a new graph there is only the entry to follow.
  const node = graph.nodes.length === 1 ? graph.nodes[0] : selectedNode();
  if (!node) return undefined;
  const free = node.ports.find(
    ({ target, kind }) =>
      !target && kind !== "on_limit" && (kind !== "spare" || node.type === "parallel"),
  );
  const port = free ?? onwardPort(node.ports);
  const ways = port ? [{ node, port }] : edits.waysInto(graph, node);
  return ways.length === 1 ? ways.find((way) => fitsOn(template, way)) : undefined;
}

/** Adds a node to the road at the selected one; or else near `centre`. */
export function addNode(template: JsonObject, centre: edits.Point) {
  const way = wayFor(template);
  if (way) return addNodeAt(template, undefined, way);
  const size = cardSize(portsOf(template));
  const wanted = { x: centre.x - size.width / 2, y: centre.y - size.height / 2, ...size };
  addNodeAt(template, freeSpot(wanted, [...sceneOf(graphOf()).cards.values()]));
}

/** Puts a node that has no links yet in the middle of a link. */
export const moveOnto = (node: GraphNode, way: edits.Way) =>
  editGraph((graph) => edits.insert(makeRoom(graph, node.key, way), node.key, way));

export function deleteSelection() {
  if (editGraph((graph) => edits.remove(graph, useDocument.getState().selection))) select([]);
}

export function copySelection(): JsonObject {
  const { scope, selection } = useDocument.getState();
  const pinned = setIn(documentOf(), scopePath(scope), pinPositions(graphOf()));
  return excerpt(pinned, scope, selection);
}

export function pasteNodes(piece: JsonObject) {
  const { scope } = useDocument.getState();
  let pasted: string[] = [];
  const box = union(sceneOf(readGraph(piece)).cards.values());
  const shift = freeSpot(box, [...sceneOf(graphOf()).cards.values()]).x - box.x;
  editDrawing((document) => {
    const result = paste(document, scope, piece, shift);
    pasted = result.keys;
    return result.document;
  });
  if (!pasted[0]) return;
  select(pasted);
  reveal(scope, pasted[0]);
}

export const duplicateSelection = () => pasteNodes(copySelection());

export const selectAll = () => select(graphOf().byKey.keys());

export function arrangeGraph() {
  const positions = arrange(graphOf(), sceneOf(graphOf()).owners);
  editGraph((graph) => edits.moveNodes(graph, (node) => positions.get(node.key)));
}

export function goToNode(node: GraphNode) {
  select([node.key]);
  reveal(useDocument.getState().scope, node.key);
}

export function openCalled(node: GraphNode) {
  const called = calledBy(documentOf(), useDocument.getState().scope, node);
  if (called) enterScope(called);
}
