// What the pointer and the arrow keys do on the canvas, as edits of the document.
import type {
  Connection,
  FinalConnectionState,
  NodeChange,
  ReactFlowInstance,
} from "@xyflow/react";
import { create } from "zustand";
import { moveOnto } from "../document/commands";
import * as edits from "../document/edits";
import { editGraph, graphOf, select, selectedNode, useDocument } from "../document/store";
import { CARD, freeSpot } from "../layout/geometry";
import { sceneOf } from "../layout/scene";
import { show } from "../shell/panels";
import { takeDropLink } from "./dropping";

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
  const [way, card] = [takeDropLink(), graphOf().byKey.get(moves[0]?.id ?? "")];
  if (way && card) moveOnto(card, way);
  else editGraph((graph) => edits.moveNodes(graph, (node) => positions.get(node.key)), burst);
  useDragged.setState(new Map(), true);
}

export function connect({ source, sourceHandle, target }: Omit<Connection, "targetHandle">) {
  const to = graphOf().byKey.get(target);
  if (to && sourceHandle) editGraph((graph) => edits.connect(graph, source, sourceHandle, to.id));
}

/** A link that was dropped on the empty canvas, and waits for a node to lead to. */
export interface LooseEnd {
  way: edits.Way;
  /** Where that node is to stand, and where the pointer was. */
  at: edits.Point;
  onScreen: edits.Point;
}
export const useLooseEnd = create<LooseEnd | null>(() => null);

/** A link may be dropped anywhere on a card, not only on its handle, or on no card at all. */
export function endLink(
  event: MouseEvent | TouchEvent,
  attempt: FinalConnectionState,
  flow: Pick<ReactFlowInstance, "screenToFlowPosition">,
) {
  const point = "changedTouches" in event ? event.changedTouches[0] : event;
  if (attempt.isValid || !attempt.fromHandle || !point) return;
  const onScreen = { x: point.clientX, y: point.clientY };
  const under = document.elementFromPoint(onScreen.x, onScreen.y);
  const target = under?.closest(".react-flow__node-card")?.getAttribute("data-id");
  const { nodeId: source, id: sourceHandle = null } = attempt.fromHandle;
  if (target === source || !under?.closest(".react-flow__pane")) return;
  if (target) return connect({ source, sourceHandle, target });
  const node = graphOf().byKey.get(source);
  const port = node?.ports.find(({ id }) => id === sourceHandle);
  const { x, y } = flow.screenToFlowPosition(onScreen);
  const at = freeSpot({ ...CARD, x: x - CARD.width / 2, y }, [
    ...sceneOf(graphOf()).cards.values(),
  ]);
  if (node && port) useLooseEnd.setState({ way: { node, port }, at, onScreen }, true);
}
