import type { Point } from "../document/edits";
import type { Port } from "../document/ports";

export interface Size {
  width: number;
  height: number;
}
export interface Box extends Point, Size {}

// Sizes are computed and not measured, so that a node off screen never has to be drawn.
export const CARD = { width: 256, height: 60 };
export const GAP = { x: 36, y: 36 };
export const REGION_PADDING = { x: 16, top: 26, bottom: 14 };
const PORT_ROW = { width: 56, height: 22 };

/** A lone `next` needs no label. */
export const labelsPorts = (ports: Port[]) => ports.length > 1;

export const cardSize = (ports: Port[]): Size => ({
  width: Math.max(CARD.width, ports.length * PORT_ROW.width),
  height: CARD.height + (labelsPorts(ports) ? PORT_ROW.height : 0),
});

/** The share of a card's width under each port. A spare port is only a "+". */
export function portSpans(ports: Port[]): { start: number; width: number }[] {
  const weights = ports.map((port) => (port.kind === "spare" ? 0.4 : 1));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  let end = 0;
  return weights.map((weight) => {
    const start = end;
    end += weight / total;
    return { start, width: end - start };
  });
}

export function union(boxes: Iterable<Box>): Box {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width, height } of boxes) {
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = Math.max(right, x + width);
    bottom = Math.max(bottom, y + height);
  }
  if (left > right) return { x: 0, y: 0, width: 0, height: 0 };
  return { x: left, y: top, width: right - left, height: bottom - top };
}

export const padded = ({ x, y, width, height }: Box): Box => ({
  x: x - REGION_PADDING.x,
  y: y - REGION_PADDING.top,
  width: width + 2 * REGION_PADDING.x,
  height: height + REGION_PADDING.top + REGION_PADDING.bottom,
});

export const overlap = (a: Box, b: Box) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** `wanted`, moved right until it covers none of `boxes`. */
export function freeSpot(wanted: Box, boxes: Box[]): Point {
  const spot = { ...wanted };
  for (const box of boxes.toSorted((a, b) => a.x - b.x)) {
    if (overlap(spot, box)) spot.x = box.x + box.width + GAP.x;
  }
  return spot;
}
