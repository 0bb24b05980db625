import { moveNodes, positionOf, type Point } from "../document/edits";
import type { Graph } from "../document/graph";
import { arrange } from "./arrange";
import { cardSize, GAP, union, type Box } from "./geometry";
import { findOwners, regionBoxes, type Owners } from "./regions";

/** Where everything in a graph stands, by node key. */
export interface Scene {
  cards: ReadonlyMap<string, Box>;
  regions: ReadonlyMap<string, Box>;
  owners: Owners;
}

const scenes = new WeakMap<Graph, Scene>();

export function sceneOf(graph: Graph): Scene {
  let scene = scenes.get(graph);
  if (!scene) {
    const cards = placeCards(graph);
    const { owners } = shapeOf(graph);
    scene = { cards, owners, regions: regionBoxes(owners, (key) => cards.get(key)) };
    scenes.set(graph, scene);
  }
  return scene;
}

/** The graph's JSON, with the positions that the canvas chose written down. */
export const pinPositions = (graph: Graph) =>
  moveNodes(graph.json, (node) =>
    positionOf(node.json) ? undefined : sceneOf(graph).cards.get(node.key),
  );

function placeCards(graph: Graph): Map<string, Box> {
  const cards = new Map<string, Box>();
  for (const { key, json, ports } of graph.nodes) {
    const position = positionOf(json);
    if (position) cards.set(key, { ...position, ...cardSize(ports) });
  }
  if (cards.size === graph.nodes.length) return cards;

  // Nodes without a position are arranged, and stand to the right of those with one.
  const shape = shapeOf(graph);
  const arranged = (shape.arranged ??= arrange(graph, shape.owners));
  const rest = graph.nodes
    .filter(({ key }) => !cards.has(key))
    .map(({ key, ports }) => {
      const { x = 0, y = 0 } = arranged.get(key) ?? {};
      return { key, box: { x, y, ...cardSize(ports) } };
    });
  const [taken, needed] = [union(cards.values()), union(rest.map(({ box }) => box))];
  const dx = taken.x + taken.width + (cards.size ? 2 * GAP.x : 0) - needed.x;
  for (const { key, box } of rest) {
    cards.set(key, {
      ...box,
      x: Math.round(box.x + dx),
      y: Math.round(box.y + taken.y - needed.y),
    });
  }
  return cards;
}

interface Shape {
  signature: string;
  owners: Owners;
  arranged?: Map<string, Point>;
}
let lastShape: Shape | undefined;

const signatures = new WeakMap<Graph, string>();

/** The same for any two graphs that are arranged alike. */
export function signatureOf(graph: Graph): string {
  const signature =
    signatures.get(graph) ??
    JSON.stringify([
      graph.json.entry,
      graph.nodes.map(({ key, type, ports }) => [key, type, ports.map((port) => port.target)]),
    ]);
  signatures.set(graph, signature);
  return signature;
}

// Most edits change no link, and then the slow parts need not be worked out again.
function shapeOf(graph: Graph): Shape {
  const signature = signatureOf(graph);
  if (lastShape?.signature !== signature) lastShape = { signature, owners: findOwners(graph) };
  return lastShape;
}
