// Dropping a node, from the palette or from the canvas itself, onto a link.
import type { DragEvent } from "react";
import { create } from "zustand";
import { addNodeAt, fitsOn } from "../document/commands";
import { linkKey, waysInto, type Point, type Way } from "../document/edits";
import type { GraphNode } from "../document/graph";
import { onwardPort } from "../document/ports";
import { graphOf } from "../document/store";
import type { JsonObject } from "../json/json";
import { CARD } from "../layout/geometry";
import { show } from "../shell/panels";

/** The link that would take the node, if it were dropped now. */
export const useDropLink = create<Way | null>(() => null);

/** A link is thin, so it is looked for this far to each side of the pointer too. */
const REACH = [0, -12, 12, -24, 24];

function linkNear({ clientX, clientY }: { clientX: number; clientY: number }): Way | undefined {
  for (const offset of REACH) {
    const key = document
      .elementsFromPoint(clientX + offset, clientY)
      .map((element) => element.closest(".react-flow__edge")?.getAttribute("data-id"))
      .find(Boolean);
    const node = graphOf().byKey.get(key?.split(":")[0] ?? "");
    const port = node?.ports.find((candidate) => linkKey(node, candidate) === key);
    if (node && port) return { node, port };
  }
  return undefined;
}

function aim(node: JsonObject | undefined, pointer: Parameters<typeof linkNear>[0]) {
  const way = node && linkNear(pointer);
  const next = way && fitsOn(node, way) ? way : null;
  if (next?.port !== useDropLink.getState()?.port) useDropLink.setState(next, true);
}

export function takeDropLink() {
  const way = useDropLink.getState();
  useDropLink.setState(null, true);
  return way;
}

/** A card that is part of a road is only being moved, whatever it passes over. */
const isLoose = (node: GraphNode) =>
  !onwardPort(node.ports)?.target && !waysInto(graphOf(), node).length;

export function dragCard(pointer: MouseEvent | TouchEvent, cards: { id: string }[]) {
  const node = cards.length === 1 ? graphOf().byKey.get(cards[0]?.id ?? "") : undefined;
  const point = "touches" in pointer ? pointer.touches[0] : pointer;
  if (!node || !point || !isLoose(node)) return;
  aim(node.json, point);
  if (useDropLink.getState()?.node === node) takeDropLink();
}

/** The palette's item that is being dragged. The drag's own data cannot be read before the drop. */
let template: JsonObject | undefined;

export function startDrag(event: DragEvent, node: JsonObject) {
  template = node;
  // Firefox starts no drag that carries nothing.
  event.dataTransfer.setData("application/x-stageflow-node", "node");
}

export function endDrag() {
  template = undefined;
  takeDropLink();
}

export function dragOver(event: DragEvent) {
  if (template) event.preventDefault();
  aim(template, event);
}

export function drop(event: DragEvent, { x, y }: Point) {
  if (!template) return;
  dragOver(event);
  const way = takeDropLink();
  if (way) addNodeAt(template, undefined, way);
  else addNodeAt(template, { x: x - CARD.width / 2, y: y - CARD.height / 2 });
  show({ side: "inspect" });
}
