// What the pointer and the arrow keys do on the canvas, as edits of the document.
import type { Connection, FinalConnectionState, NodeChange } from "@xyflow/react";
import { create } from "zustand";
import * as edits from "../document/edits";
import { editGraph, graphOf, select, selectedNode, useDocument } from "../document/store";
import { show } from "../shell/panels";

/** Where nodes are during a drag. The document hears of it once, at the drop. */
export const useDragged = create<ReadonlyMap<string, edits.Point>>(() => new Map());

export function applySelection(
  changes: Iterable<{ type: string; id: string; selected?: boolean }>,
) {
  const flips = [...changes].filter((change) => change.type === "select");
  if (!flips.length) return;
  const selection = new Set(useDocument.getState().selection);
  for (const { id, selected } of flips) selection[selected ? "add" : "delete"](id);
  select(selection);
  if (selectedNode() && flips.some(({ selected }) => selected)) show({ side: "inspect" });
}

export function applyNodeChanges(changes: Iterable<NodeChange>) {
  applySelection(changes);
  const moves = [...changes].filter((change) => change.type === "position");
  if (!moves.length) return;
  const wasDragging = useDragged.getState().size > 0;
  const positions = new Map(useDragged.getState());
  for (const { id, position } of moves) if (position) positions.set(id, position);
  if (moves.some((move) => move.dragging)) return useDragged.setState(positions, true);
  const burst = wasDragging ? undefined : "arrow keys";
  editGraph((graph) => edits.moveNodes(graph, (node) => positions.get(node.key)), burst);
  useDragged.setState(new Map(), true);
}

export function connect({ source, sourceHandle, target }: Omit<Connection, "targetHandle">) {
  const to = graphOf().byKey.get(target);
  if (to && sourceHandle) editGraph((graph) => edits.connect(graph, source, sourceHandle, to.id));
}

/** A link may be dropped anywhere on a card, not only on its handle. */
export function connectToCard(event: MouseEvent | TouchEvent, attempt: FinalConnectionState) {
  const point = "changedTouches" in event ? event.changedTouches[0] : event;
  if (attempt.isValid || !attempt.fromHandle || !point) return;
  const card = document
    .elementFromPoint(point.clientX, point.clientY)
    ?.closest(".react-flow__node");
  const target = card?.getAttribute("data-id");
  const { nodeId: source, id: sourceHandle = null } = attempt.fromHandle;
  if (target && target !== source) connect({ source, sourceHandle, target });
}
