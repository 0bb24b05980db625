// What the palette, the toolbar and the keyboard do to the graph on screen.
import { asText, keys, type JsonObject } from "../json/json";
import { setIn } from "../json/path";
import { arrange } from "../layout/arrange";
import { cardSize, freeSpot, GAP, REGION_PADDING, union } from "../layout/geometry";
import { pinPositions, sceneOf } from "../layout/scene";
import { excerpt, paste } from "./clipboard";
import * as edits from "./edits";
import { calledBy, keyOf, readGraph, scopePath, type GraphNode } from "./graph";
import { opensRegion, portsOf } from "./ports";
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

export function addNodeAt(template: JsonObject, at: edits.Point, link?: [GraphNode, string]) {
  const id = edits.freshName(asText(template.id), graphOf().byId);
  editGraph((graph) => {
    let node = edits.placed({ ...template, id }, at);
    if (node.type === "subpipeline") {
      const name = edits.freshName("subpipeline", new Set(keys(graph.subpipelines)));
      graph = setIn(graph, ["subpipelines", name], emptySubpipeline());
      node = { ...node, subpipeline_id: name };
    }
    graph = edits.addNodes(graph, [node]);
    return link ? edits.connect(graph, link[0].key, link[1], id) : graph;
  });
  select([keyOf(id)]);
  reveal(useDocument.getState().scope, keyOf(id));
}

/** Adds a node under the selected one, linked from its first free port; or else near `centre`. */
export function addNode(template: JsonObject, centre: edits.Point) {
  const { cards } = sceneOf(graphOf());
  const { nodes } = graphOf();
  const size = cardSize(portsOf(template));
  // In a new graph there is only the entry to follow.
  const from = nodes.length === 1 ? nodes[0] : selectedNode();
  const port = from?.ports.find(
    ({ target, kind }) => !target && (kind !== "spare" || from.type === "parallel"),
  );
  const startsBody = port && (opensRegion(port) || port.kind === "spare");
  const gap = GAP.y + (startsBody ? REGION_PADDING.top : 0);
  const above = from && cards.get(from.key);
  const wanted = above
    ? { x: above.x + (above.width - size.width) / 2, y: above.y + above.height + gap }
    : { x: centre.x - size.width / 2, y: centre.y - size.height / 2 };
  const linked = from && port && template.type !== "entry";
  const at = freeSpot({ ...wanted, ...size }, [...cards.values()]);
  addNodeAt(template, at, linked ? [from, port.id] : undefined);
}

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

export function renameNode(node: GraphNode, id: string) {
  editGraph((graph) => edits.renameNode(graph, node, id));
  select([keyOf(id)]);
}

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
