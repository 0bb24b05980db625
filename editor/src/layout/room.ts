import { moveNodes, type Way } from "../document/edits";
import { readGraph, targetOf } from "../document/graph";
import { opensRegion } from "../document/ports";
import type { JsonObject } from "../json/json";
import { freeSpot, GAP, REGION_PADDING } from "./geometry";
import { sceneOf } from "./scene";

/** Moves the node `key` under the start of `way`, and all that is lower down out of its way. */
export function makeRoom(json: JsonObject, key: string, { node, port }: Way): JsonObject {
  const graph = readGraph(json);
  const others = new Map(sceneOf(graph).cards);
  const [card, above] = [others.get(key), others.get(node.key)];
  if (!card || !above) return json;
  others.delete(key);

  const floor = above.y + above.height;
  const target = others.get(targetOf(graph, port)?.key ?? "");
  const below = target && target.y >= floor ? target : undefined;
  const startsBody = opensRegion(port) || port.kind === "spare";
  const y = floor + GAP.y + (startsBody ? REGION_PADDING.top : 0);
  const push = below ? Math.max(0, y + card.height + GAP.y - below.y) : 0;
  for (const [other, box] of others) {
    if (box.y >= floor) others.set(other, { ...box, y: box.y + push });
  }
  const inLine = below && node.ports.length > 1 ? below : above;
  const wanted = { ...card, x: inLine.x + (inLine.width - card.width) / 2, y };
  const spot = freeSpot(wanted, [...others.values()]);
  return moveNodes(json, (moved) => {
    const box = others.get(moved.key);
    return box ? (push && box.y >= floor ? box : undefined) : spot;
  });
}
