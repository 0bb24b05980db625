// Automatic layout. Each body is laid out alone, and is then one box in the level around it.
import { Graph as Dagre, layout } from "@dagrejs/dagre";
import type { Point } from "../document/edits";
import { startOf, targetOf, type Graph, type GraphNode } from "../document/graph";
import { cardSize, GAP, padded, union, type Box, type Size } from "./geometry";
import { blocksAround, type Owners } from "./regions";

/** dagre slows down steeply with size, so a long level goes on in further columns. */
const COLUMN_ITEMS = 32;
const COLUMN_GAP = 120;
const TOP = "";

const bodyKey = (block: string) => `${block} body`;

/** The cards and bodies that stand side by side in one body, or at the top. */
interface Level {
  nodes: GraphNode[];
  links: Map<string, string[]>;
}

export function arrange(graph: Graph, owners: Owners): Map<string, Point> {
  const levels = splitLevels(graph, owners);

  function arrangeLevel({ nodes, links }: Level): Map<string, Box> {
    const sizes = new Map<string, Size>();
    const bodies = new Map<string, { cards: Map<string, Box>; outline: Box }>();
    for (const { key, ports } of nodes) {
      sizes.set(key, cardSize(ports));
      const body = levels.get(key);
      if (!body) continue;
      const cards = arrangeLevel(body);
      const outline = padded(union(cards.values()));
      bodies.set(bodyKey(key), { cards, outline });
      sizes.set(bodyKey(key), outline);
    }
    const boxes = inColumns(sizes, links);
    for (const [key, { cards, outline }] of bodies) {
      const { x, y } = boxes.get(key) ?? outline;
      for (const [inner, box] of cards) boxes.set(inner, moved(box, x - outline.x, y - outline.y));
    }
    return boxes;
  }

  const top = levels.get(TOP);
  return top ? arrangeLevel(top) : new Map<string, Point>();
}

const moved = (box: Box, dx: number, dy: number) => ({ ...box, x: box.x + dx, y: box.y + dy });

function splitLevels(graph: Graph, owners: Owners): Map<string, Level> {
  const levels = new Map<string, Level>();
  for (const node of inRoadOrder(graph)) {
    const owner = owners.get(node.key) ?? TOP;
    const level: Level = levels.get(owner) ?? { nodes: [], links: new Map() };
    levels.set(owner, level);
    level.nodes.push(node);
  }
  // What stands for a node at each level around it, innermost first.
  const standIns = (item: string, key: string) => {
    const blocks = blocksAround(key, owners);
    const items = [item, ...blocks.map(bodyKey)];
    return new Map([...blocks, TOP].map((level, depth) => [level, items[depth]]));
  };
  for (const node of graph.nodes) {
    for (const port of node.ports) {
      const target = targetOf(graph, port);
      if (!target) continue;
      // What follows a block goes below its body.
      const afterBody = port.kind === "next" && levels.has(node.key);
      const heads = standIns(target.key, target.key);
      for (const [level, tail] of standIns(afterBody ? bodyKey(node.key) : node.key, node.key)) {
        const [head, links] = [heads.get(level), levels.get(level)?.links];
        if (!head || !tail || !links || head === tail) continue;
        if (!links.get(tail)?.push(head)) links.set(tail, [head]);
      }
    }
  }
  return levels;
}

/** Each node after those that lead to it, as far as cycles allow. Strays come last. */
function inRoadOrder(graph: Graph): GraphNode[] {
  const seen = new Set<GraphNode>();
  return [startOf(graph), ...graph.nodes].flatMap((root) => {
    const finished: GraphNode[] = [];
    const stack = root ? [{ node: root, leaving: false }] : [];
    for (let top = stack.pop(); top; top = stack.pop()) {
      const { node, leaving } = top;
      if (leaving) finished.push(node);
      if (seen.has(node)) continue;
      seen.add(node);
      stack.push({ node, leaving: true });
      for (const port of node.ports) {
        const target = targetOf(graph, port);
        if (target && !seen.has(target)) stack.push({ node: target, leaving: false });
      }
    }
    return finished.reverse();
  });
}

function inColumns(sizes: Map<string, Size>, links: Level["links"]): Map<string, Box> {
  const items = [...sizes];
  const boxes = new Map<string, Box>();
  let left = 0;
  for (let first = 0; first < items.length;) {
    let end = first + COLUMN_ITEMS;
    if (items[end]?.[0] === bodyKey(items[end - 1]?.[0] ?? TOP)) end++; // a block keeps its body
    const column = layOut(new Map(items.slice(first, end)), links);
    const { x, y, width } = union(column.values());
    for (const [key, box] of column) boxes.set(key, moved(box, left - x, -y));
    left += width + COLUMN_GAP;
    first = end;
  }
  return boxes;
}

function layOut(sizes: Map<string, Size>, links: Level["links"]): Map<string, Box> {
  const dagre = new Dagre().setGraph({ nodesep: GAP.x, ranksep: GAP.y });
  for (const [key, { width, height }] of sizes) dagre.setNode(key, { width, height });
  for (const tail of sizes.keys()) {
    for (const head of links.get(tail) ?? []) if (sizes.has(head)) dagre.setEdge(tail, head, {});
  }
  // Left in the order of the walk, roads lie in the order of their ports.
  if (sizes.size > 1) layout(dagre, { disableOptimalOrderHeuristic: true });
  const centred = [...sizes.keys()].map((key) => ({
    x: 0,
    y: 0,
    key,
    ...(dagre.node(key) as Size),
  }));
  // dagre centres a rank on one line. Beside a tall body, a card reads better at the top.
  const tallest = new Map<number, number>();
  for (const { y, height } of centred) tallest.set(y, Math.max(height, tallest.get(y) ?? 0));
  return new Map(
    centred.map(({ key, x, y, width, height }) => [
      key,
      { x: x - width / 2, y: y - (tallest.get(y) ?? height) / 2, width, height },
    ]),
  );
}
