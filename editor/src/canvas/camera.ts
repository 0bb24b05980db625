import { getViewportForBounds, type ReactFlowInstance } from "@xyflow/react";
import type { Point } from "../document/edits";
import { startOf } from "../document/graph";
import { graphOf } from "../document/store";
import { union, type Box } from "../layout/geometry";
import { sceneOf } from "../layout/scene";
import { triggerBox } from "../triggers/box";

export const ZOOM = { min: 0.04, legible: 0.5, opening: 0.8, max: 1.6 };
const MARGIN = 20;
const HEADROOM = 48;
export const CANVAS_ID = "canvas";

type Flow = Pick<ReactFlowInstance, "getViewport" | "setViewport" | "screenToFlowPosition">;

const frame = () => document.getElementById(CANVAS_ID)?.getBoundingClientRect() ?? new DOMRect();

function bounds() {
  const { cards, regions } = sceneOf(graphOf());
  return union([...cards.values(), ...regions.values(), ...[triggerBox() ?? []].flat()]);
}

const fitted = (minZoom: number) =>
  getViewportForBounds(bounds(), frame().width, frame().height, minZoom, 1, `${MARGIN}px`);

export const fitAll = (flow: Flow) => void flow.setViewport(fitted(ZOOM.min));

/** Shows the whole graph if it can be read at that size, and otherwise its start. */
export function frameGraph(flow: Flow) {
  const whole = fitted(0);
  const start = sceneOf(graphOf()).cards.get(startOf(graphOf())?.key ?? "");
  const { width } = frame();
  if (!start) return void flow.setViewport({ x: 0, y: 0, zoom: 1 });
  const zoom = whole.zoom >= ZOOM.legible ? whole.zoom : ZOOM.opening;
  const x = zoom === whole.zoom ? whole.x : width / 2 - (start.x + start.width / 2) * zoom;
  // A short graph hangs from the top, where it has room to grow.
  const y =
    zoom === whole.zoom
      ? Math.min(whole.y, HEADROOM - bounds().y * zoom)
      : HEADROOM - (triggerBox() ?? start).y * zoom;
  void flow.setViewport({ x, y, zoom });
}

/** Moves the view, if it has to, so that `box` is in it. */
export function bringIntoView(flow: Flow, box: Box) {
  const { width, height } = frame();
  const view = flow.getViewport();
  const zoom = view.zoom < ZOOM.legible ? ZOOM.opening : view.zoom;
  const along = (offset: number, start: number, length: number, room: number) => {
    const near = offset + start * zoom;
    const inView = zoom === view.zoom && near >= MARGIN && near + length * zoom <= room - MARGIN;
    return inView ? offset : room / 2 - (start + length / 2) * zoom;
  };
  const x = along(view.x, box.x, box.width, width);
  void flow.setViewport({ x, y: along(view.y, box.y, box.height, height), zoom });
}

export function centreOfView(flow: Flow): Point {
  const { x, y, width, height } = frame();
  return flow.screenToFlowPosition({ x: x + width / 2, y: y + height / 2 });
}

/** Gives the keyboard to the selected card, once the view has moved and drawn it. */
export function focusSelection() {
  const card = () => document.querySelector<HTMLElement>(".react-flow__node.selected");
  const holder = document.activeElement;
  function focus() {
    const movedOn = ![holder, document.body].includes(document.activeElement);
    if (!movedOn) card()?.focus({ preventScroll: true });
  }
  requestAnimationFrame(() => requestAnimationFrame(focus));
}
