import { Panel, useReactFlow } from "@xyflow/react";
import { ChevronRight, Copy, Maximize, Network, Trash2, ZoomIn, ZoomOut } from "lucide-react";
import { arrangeGraph, deleteSelection, duplicateSelection } from "../document/commands";
import { enterScope, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { keyLabel, SHORTCUTS } from "../shell/shortcuts";
import { IconButton } from "../ui/Button";
import { fitAll, frameGraph } from "./camera";

export function CanvasBar() {
  const t = useWords();
  const flow = useReactFlow();
  const nothingSelected = useDocument((state) => state.selection.size === 0);
  function arrangeAndShow() {
    arrangeGraph();
    frameGraph(flow);
  }
  return (
    <Panel position="bottom-left" className="canvas-bar" role="group" aria-label={t.canvas.tools}>
      <IconButton
        icon={Copy}
        label={t.keys.duplicate}
        shortcut={keyLabel(SHORTCUTS.duplicate)}
        disabled={nothingSelected}
        onClick={duplicateSelection}
      />
      <IconButton
        icon={Trash2}
        label={t.keys.delete}
        shortcut={keyLabel(SHORTCUTS.delete)}
        disabled={nothingSelected}
        onClick={deleteSelection}
      />
      <IconButton icon={Network} label={t.canvas.arrange} onClick={arrangeAndShow} />
      <hr />
      <IconButton icon={ZoomIn} label={t.canvas.zoomIn} onClick={() => void flow.zoomIn()} />
      <IconButton icon={ZoomOut} label={t.canvas.zoomOut} onClick={() => void flow.zoomOut()} />
      <IconButton icon={Maximize} label={t.canvas.fit} onClick={() => fitAll(flow)} />
    </Panel>
  );
}

export function Breadcrumbs() {
  const t = useWords();
  const scope = useDocument((state) => state.scope);
  if (!scope.length) return null;
  return (
    <Panel position="top-left" className="breadcrumbs" role="navigation" aria-label={t.canvas.path}>
      {[t.canvas.mainGraph, ...scope.slice(0, -1)].map((name, depth) => (
        <button key={depth} type="button" onClick={() => enterScope(scope.slice(0, depth))}>
          {name}
          <ChevronRight size={13} />
        </button>
      ))}
      <strong aria-current="location">{scope.at(-1)}</strong>
    </Panel>
  );
}
