import { targetOf, type Graph, type GraphNode } from "../document/graph";
import { opensRegion, type Port } from "../document/ports";
import { padded, union, type Box } from "./geometry";

/** For each node in the body of a block, the key of the innermost such block. */
export type Owners = ReadonlyMap<string, string>;

export function findOwners(graph: Graph): Owners {
  const bodyOf = bodyFinder(graph);
  const blocks = graph.nodes
    .filter((node) => node.ports.some(opensRegion))
    .map((block) => ({ block, body: bodyOf(block) }))
    .sort((a, b) => b.body.length - a.body.length);
  const owners = new Map<string, string>();
  // Outermost first. A block takes only from its own level, so even a broken graph gives a tree.
  for (const { block, body } of blocks) {
    const level = owners.get(block.key);
    for (const { key } of body) if (owners.get(key) === level) owners.set(key, block.key);
  }
  return owners;
}

/** A body is what its start leads to and the block's `next` does not. */
function bodyFinder(graph: Graph) {
  const targets = (ports: Port[]) => ports.flatMap((port) => targetOf(graph, port)?.index ?? []);
  const successors = graph.nodes.map((node) => targets(node.ports));
  const seenBy = new Int32Array(graph.nodes.length).fill(-1);

  function walk(block: GraphNode, ports: Port[]) {
    const reached: number[] = [];
    const visit = (index: number) => {
      if (seenBy[index] !== block.index) reached.push(index);
      seenBy[index] = block.index;
    };
    targets(ports).forEach(visit);
    for (const index of reached) successors[index]?.forEach(visit);
    return reached;
  }

  return (block: GraphNode) => {
    seenBy[block.index] = block.index;
    const after = block.ports.filter((port) => port.kind === "next");
    walk(block, after);
    return walk(block, block.ports.filter(opensRegion)).flatMap((i) => graph.nodes[i] ?? []);
  };
}

/** The blocks around a node, innermost first. */
export function blocksAround(key: string, owners: Owners): string[] {
  const blocks = [];
  for (let block = owners.get(key); block; block = owners.get(block)) blocks.push(block);
  return blocks;
}

/** The outline of each block's body, around its cards and the bodies inside it. */
export function regionBoxes(owners: Owners, cardOf: (key: string) => Box | undefined) {
  const regions = new Map<string, Box>();
  for (const key of owners.keys()) {
    let inner = cardOf(key);
    if (!inner) continue;
    for (const block of blocksAround(key, owners)) {
      inner = padded(inner);
      regions.set(block, union([inner, regions.get(block) ?? inner]));
    }
  }
  return regions;
}
