// The graph as React Flow wants it. An element that has not changed stays the same object.
import { Position, type Edge, type Node, type NodeHandle } from "@xyflow/react";
import { linkKey, type Point } from "../document/edits";
import { placeOf, targetOf, type Graph, type GraphNode, type Scope } from "../document/graph";
import type { PortKind } from "../document/ports";
import { portSpans, type Box } from "../layout/geometry";
import { blocksAround, regionBoxes } from "../layout/regions";
import { sceneOf } from "../layout/scene";
import { hopKey } from "../run/trace";

export type CardNode = Node<{ node: GraphNode; place: string }, "card">;
export type RegionNode = Node<{ block: GraphNode }, "region">;
export type CanvasNode = CardNode | RegionNode;
export type LinkEdge = Edge<{ kind: PortKind; hop: string; across: number }, "link">;

const HANDLE = 8;

function recycler<T>() {
  let before = new Map<string, { inputs: unknown[]; made: T }>();
  return (build: (reuse: (id: string, inputs: unknown[], make: () => T) => void) => void): T[] => {
    const now: typeof before = new Map();
    build((id, inputs, make) => {
      const known = before.get(id);
      const same = known?.inputs.every((input, i) => input === inputs[i]);
      now.set(id, known && same ? known : { inputs, made: make() });
    });
    before = now;
    return Array.from(now.values(), ({ made }) => made);
  };
}
const recycleNodes = recycler<CanvasNode>();
const recycleEdges = recycler<LinkEdge>();

const sized = ({ x, y, width, height }: Box) => ({
  position: { x, y },
  width,
  height,
  measured: { width, height },
});

export function nodesOf(
  graph: Graph,
  scope: Scope,
  selection: ReadonlySet<string>,
  dragged: ReadonlyMap<string, Point>,
): CanvasNode[] {
  const scene = sceneOf(graph);
  const cardOf = (key: string) => {
    const [box, to] = [scene.cards.get(key), dragged.get(key)];
    return box && to ? { ...box, ...to } : box;
  };
  return recycleNodes((reuse) => {
    for (const [key, box] of dragged.size ? regionBoxes(scene.owners, cardOf) : scene.regions) {
      const block = graph.byKey.get(key);
      const depth = blocksAround(key, scene.owners).length;
      const inputs = [block, depth, box.x, box.y, box.width, box.height];
      if (block) reuse(`${key}_region-`, inputs, () => region(block, box, depth));
    }
    for (const node of graph.nodes) {
      const [box, selected] = [cardOf(node.key), selection.has(node.key)];
      const inputs = [node, scope, selected, box?.x, box?.y];
      if (box) reuse(node.key, inputs, () => ({ ...card(node, scope, box), selected }));
    }
  });
}

const region = (block: GraphNode, box: Box, depth: number): RegionNode => ({
  id: `${block.key}_region-`,
  type: "region",
  data: { block },
  ...sized(box),
  handles: [],
  zIndex: depth - 1000,
  selectable: false,
  draggable: false,
  focusable: false,
  connectable: false,
});

const card = (node: GraphNode, scope: Scope, box: Box): CardNode => ({
  id: node.key,
  type: "card",
  data: { node, place: placeOf(scope, node.key) },
  ariaLabel: node.id,
  ...sized(box),
  handles: handlesOf(node, box),
});

function handlesOf({ ports }: GraphNode, { width, height }: Box): NodeHandle[] {
  const at = (x: number, y: number) => ({
    x: x - HANDLE / 2,
    y: y - HANDLE / 2,
    width: HANDLE,
    height: HANDLE,
  });
  const outs = portSpans(ports).map((span, i): NodeHandle => {
    const place = at((span.start + span.width / 2) * width, height);
    return { id: ports[i]?.id, type: "source", position: Position.Bottom, ...place };
  });
  return [{ type: "target", position: Position.Top, ...at(width / 2, 0) }, ...outs];
}

export const edgesOf = (graph: Graph, scope: Scope, selection: ReadonlySet<string>): LinkEdge[] =>
  recycleEdges((reuse) => {
    for (const node of graph.nodes) {
      for (const [i, port] of node.ports.entries()) {
        const target = targetOf(graph, port);
        if (!target) continue;
        const id = linkKey(node, port);
        const across = (i + 0.5) / node.ports.length;
        reuse(id, [scope, target.key, across, selection.has(id)], () => ({
          id,
          type: "link",
          source: node.key,
          sourceHandle: port.id,
          target: target.key,
          selected: selection.has(id),
          ariaLabel: `${node.id} → ${target.id}`,
          data: { kind: port.kind, across, hop: hopKey(placeOf(scope, node.key), port) },
        }));
      }
    }
  });
