import type { Point } from "../document/edits";
import { GAP, type Box } from "./geometry";
import { blocksAround } from "./regions";
import type { Scene } from "./scene";

/** How far a link runs straight out of a port, and into a card, before it may turn. */
const STUB = GAP.y / 2 - 2;
const CLEARANCE = 14;
const RADIUS = 8;

export interface Ends {
  source: string;
  target: string;
  from: Point;
  to: Point;
}

/** The x at which a link can run from one end to the other without crossing a card or a body. */
export function findLane(scene: Scene, { source, target, from, to }: Ends): number {
  if (to.y > from.y && to.y - from.y < 2 * GAP.y) return to.x;
  const top = Math.min(from.y + STUB, to.y - STUB);
  const bottom = Math.max(from.y + STUB, to.y - STUB);
  const entered = [source, target].flatMap((key) => blocksAround(key, scene.owners));
  const inTheWay: Box[] = [];
  const consider = (box: Box) => box.y < bottom && box.y + box.height > top && inTheWay.push(box);
  scene.cards.forEach(consider);
  scene.regions.forEach((box, block) => entered.includes(block) || consider(box));

  const walls = mergeSpans(inTheWay);
  const isFree = (x: number) => walls.every(([left, right]) => x <= left || x >= right);
  const detour = (x: number) => Math.abs(x - from.x) + Math.abs(x - to.x);
  const lanes = [to.x, from.x, ...walls.flat().reverse()].filter(isFree);
  return lanes.reduce((best, x) => (detour(x) < detour(best) - 1 ? x : best));
}

function mergeSpans(boxes: Box[]): [number, number][] {
  const spans: [number, number][] = [];
  for (const { x, width } of boxes.sort((a, b) => a.x - b.x)) {
    const [left, right, last] = [x - CLEARANCE, x + width + CLEARANCE, spans.at(-1)];
    if (last && left < last[1]) last[1] = Math.max(last[1], right);
    else spans.push([left, right]);
  }
  return spans;
}

/**
 * An SVG path from `from` to `to` by way of `lane`, with rounded corners. `across` is the port's
 * place on its card, from 0 to 1: the outer links turn first, so that neighbours do not overlap.
 */
export function linkPath(from: Point, to: Point, lane: number, across: number): string {
  const room = to.y > from.y ? Math.min(to.y - from.y, GAP.y) : GAP.y;
  const out = room * (0.15 + 0.55 * (lane < from.x ? across : 1 - across));
  const stub = Math.min(STUB, room / 2);
  const corners = [
    ...(Math.abs(lane - from.x) < 1 ? [] : [from.x, lane].map((x) => ({ x, y: from.y + out }))),
    ...(Math.abs(lane - to.x) < 1 ? [] : [lane, to.x].map((x) => ({ x, y: to.y - stub }))),
  ];
  const bends = corners.map((corner, i) => {
    const before = towards(corner, corners[i - 1] ?? from);
    const after = towards(corner, corners[i + 1] ?? to);
    return `L${before.x} ${before.y}Q${corner.x} ${corner.y} ${after.x} ${after.y}`;
  });
  return `M${from.x} ${from.y}${bends.join("")}L${to.x} ${to.y}`;
}

function towards(corner: Point, other: Point): Point {
  const [dx, dy] = [other.x - corner.x, other.y - corner.y];
  const share = Math.min(0.5, RADIUS / (Math.hypot(dx, dy) || 1));
  return { x: corner.x + dx * share, y: corner.y + dy * share };
}
