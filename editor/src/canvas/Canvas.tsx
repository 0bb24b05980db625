import { Background, MiniMap, ReactFlow, useReactFlow, useViewportStore } from "@xyflow/react";
import { useEffect, useMemo, type DragEvent, type KeyboardEvent } from "react";
import { flushSync } from "react-dom";
import { openCalled } from "../document/commands";
import { graphOf, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { sceneOf } from "../layout/scene";
import { QuickAdd } from "../palette/QuickAdd";
import { lookAway } from "../run/spotlight";
import { show, usePanels } from "../shell/panels";
import { TriggerCard } from "../triggers/OnGraph";
import { bringIntoView, CANVAS_ID, frameGraph, ZOOM } from "./camera";
import { Breadcrumbs, CanvasBar } from "./CanvasBar";
import { Card } from "./Card";
import * as dropping from "./dropping";
import { edgesOf, nodesOf, type CanvasNode, type LinkEdge } from "./elements";
import * as gestures from "./gestures";
import { Link } from "./Link";
import { Region } from "./Region";
import { Warnings } from "./Warnings";

const NODE_VIEWS = { card: Card, region: Region };
const EDGE_VIEWS = { link: Link };
const MULTI_SELECT = ["Meta", "Control"];
const MINIMAP = { width: 132, height: 88 };
/** Below this zoom no text can be read, and none is drawn. */
const OUTLINE_ZOOM = 0.3;

const minimapClass = (node: CanvasNode) => `is-${node.type}`;

function openSubpipeline(_: unknown, node: CanvasNode) {
  if (node.type === "card") openCalled(node.data.node);
}

/** Enter on a card that is already selected leads into its form. */
function onKey(event: KeyboardEvent) {
  lookAway();
  const onSelected = (event.target as Element).matches(".react-flow__node.selected");
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || !onSelected) return;
  event.preventDefault();
  event.stopPropagation();
  flushSync(() => show({ side: "inspect" }));
  document.querySelector<HTMLElement>(".inspector :is(input, button)")?.focus();
}

export function Canvas() {
  const t = useWords();
  const flow = useReactFlow();
  const graph = useDocument(graphOf);
  const scope = useDocument((state) => state.scope);
  const selection = useDocument((state) => state.selection);
  const dragged = gestures.useDragged();
  const looseEnd = gestures.useLooseEnd();
  const far = useViewportStore((view) => view.transform[2] < OUTLINE_ZOOM);
  const nodes = useMemo(
    () => nodesOf(graph, scope, selection, dragged),
    [graph, scope, selection, dragged],
  );
  const edges = useMemo(() => edgesOf(graph, scope, selection), [graph, scope, selection]);
  useCamera();

  const onCanvas = ({ clientX: x, clientY: y }: DragEvent) => flow.screenToFlowPosition({ x, y });

  return (
    <main
      id={CANVAS_ID}
      className="canvas"
      data-far={far}
      onPointerDownCapture={lookAway}
      onWheelCapture={lookAway}
      onKeyDownCapture={onKey}
      onDragOver={dropping.dragOver}
      onDrop={(event) => dropping.drop(event, onCanvas(event))}
    >
      <ReactFlow<CanvasNode, LinkEdge>
        aria-label={t.canvas.label}
        ariaLabelConfig={t.flow}
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_VIEWS}
        edgeTypes={EDGE_VIEWS}
        onNodesChange={gestures.applyNodeChanges}
        onEdgesChange={gestures.applySelection}
        onConnect={gestures.connect}
        onConnectEnd={(event, attempt) => gestures.endLink(event, attempt, flow)}
        onNodeDrag={(event, _, cards) => dropping.dragCard(event, cards)}
        onNodeDoubleClick={openSubpipeline}
        onlyRenderVisibleElements
        edgesFocusable={false}
        deleteKeyCode={null}
        multiSelectionKeyCode={MULTI_SELECT}
        zoomOnDoubleClick={false}
        panOnScroll
        minZoom={ZOOM.min}
        maxZoom={ZOOM.max}
        attributionPosition="top-right"
      >
        <Background gap={20} size={1.6} />
        <MiniMap<CanvasNode> pannable zoomable nodeClassName={minimapClass} {...MINIMAP} />
        <TriggerCard />
        <Breadcrumbs />
        <CanvasBar />
      </ReactFlow>
      {looseEnd && <QuickAdd {...looseEnd} />}
      <Warnings />
      {graph.nodes.length < 2 && <p className="first-step">{t.canvas.firstStep}</p>}
    </main>
  );
}

/** Frames each graph as it opens, and follows `focus`. */
function useCamera() {
  const flow = useReactFlow();
  // `onInit` comes a timer later, and would undo a move that was made in between.
  const ready = flow.viewportInitialized;
  const opened = useDocument((state) => state.opened);
  const scope = useDocument((state) => state.scope);
  const focus = useDocument((state) => state.focus);
  const beside = usePanels((panels) => panels.json);
  useEffect(() => {
    if (ready) frameGraph(flow);
  }, [flow, ready, opened, scope, beside]);
  useEffect(() => {
    const box = focus && sceneOf(graphOf()).cards.get(focus.key);
    if (ready && box) bringIntoView(flow, box);
  }, [flow, ready, focus]);
}
