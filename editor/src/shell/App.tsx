import { ReactFlowProvider } from "@xyflow/react";
import { lazy, Suspense, useEffect } from "react";
import { Canvas } from "../canvas/Canvas";
import { Palette } from "../palette/Palette";
import { PreviewBanner } from "../plan/PlanPicker";
import { Boundary } from "../ui/Boundary";
import { Dock } from "./Dock";
import { Dialogs, Notices } from "./Overlays";
import { usePanels } from "./panels";
import { listenForShortcuts } from "./shortcuts";
import { SidePanel } from "./SidePanel";
import { useReady } from "./startup";
import { StatusLine } from "./StatusLine";
import { TopBar } from "./TopBar";

const JsonView = lazy(() => import("../code/JsonView"));

export function App() {
  return (
    <ReactFlowProvider>
      {useReady() && <Workspace />}
      <Notices />
      <Dialogs />
    </ReactFlowProvider>
  );
}

function Workspace() {
  const json = usePanels((panels) => panels.json);
  useEffect(listenForShortcuts, []);
  return (
    <div className="workspace" data-json={json}>
      <TopBar />
      <Boundary key={String(json)}>
        <Suspense fallback={<aside className="json-view" />}>
          {json ? <JsonView /> : <Palette />}
        </Suspense>
      </Boundary>
      <div className="centre">
        <PreviewBanner />
        <Boundary>
          <Canvas />
        </Boundary>
        <Dock />
      </div>
      <SidePanel />
      <StatusLine />
    </div>
  );
}
