import { ReactFlowProvider } from "@xyflow/react";
import { lazy, Suspense, useEffect, useState } from "react";
import { listVersions } from "../api/routes";
import { Canvas } from "../canvas/Canvas";
import { isChanged, useDocument } from "../document/store";
import { openFirstExample, openSaved } from "../library/commands";
import { Palette } from "../palette/Palette";
import { PreviewBanner } from "../plan/PlanPicker";
import { ShortageBanners, useShortages } from "../plan/Shortages";
import { WithTriggers } from "../triggers/OnGraph";
import { Boundary } from "../ui/Boundary";
import { Loading } from "../ui/Page";
import { go, linkTo, useAddress } from "./address";
import { Dock } from "./Dock";
import { explain, notify } from "./notices";
import { Dialogs } from "./Overlays";
import { usePanels } from "./panels";
import { listenForShortcuts } from "./shortcuts";
import { SidePanel } from "./SidePanel";
import { hasNothingOpen } from "./startup";
import { StatusLine } from "./StatusLine";
import { TopBar } from "./TopBar";

const JsonView = lazy(() => import("../code/JsonView"));

export default function GraphPage() {
  const json = usePanels((panels) => panels.json);
  const isOpen = useNamedDocument();
  useEffect(listenForShortcuts, []);
  if (!isOpen) return <Loading />;
  return (
    <ReactFlowProvider>
      <WithTriggers>
        <div className="workspace" data-json={json}>
          <TopBar />
          <Boundary key={String(json)}>
            <Suspense fallback={<aside className="json-view" />}>
              {json ? <JsonView /> : <Palette />}
            </Suspense>
          </Boundary>
          <div className="centre">
            <PreviewBanner />
            <Shortages />
            <Boundary>
              <Canvas />
            </Boundary>
            <Dock />
          </div>
          <SidePanel />
          <StatusLine />
        </div>
        <Dialogs />
      </WithTriggers>
    </ReactFlowProvider>
  );
}

const Shortages = () => <ShortageBanners sentences={useShortages()} />;

const savedName = ({ source } = useDocument.getState()) => (source.saved ? source.name : "");

/** Opens the pipeline that the address names. From then on the address follows the document. */
function useNamedDocument() {
  const [isOpen, setOpen] = useState(false);
  useEffect(() => {
    let [isHere, opening] = [true, 0];
    function follow() {
      if (isHere && !opening) go(linkTo("graph", savedName()), "replaceState");
    }
    async function obey(name: string) {
      opening++;
      await openNamed(name).catch((error: unknown) => notify(explain(error), "error"));
      opening--;
      follow();
      setOpen(true);
    }
    void obey(useAddress.getState().item);
    const subscriptions = [
      useDocument.subscribe((now, before) => now.source !== before.source && follow()),
      useAddress.subscribe(({ page, item }) => {
        isHere = page === "graph";
        if (isHere && item !== savedName()) void obey(item);
      }),
    ];
    return () => {
      isHere = false;
      for (const end of subscriptions) end();
    };
  }, []);
  return isOpen;
}

async function openNamed(name: string) {
  if (!name) return hasNothingOpen() ? openFirstExample() : undefined;
  if (name === savedName() && isChanged()) return;
  const latest = (await listVersions(name)).items[0]?.version ?? 0;
  const isOnScreen = name === savedName() && useDocument.getState().source.saved?.latest === latest;
  if (!isOnScreen) await openSaved(name, latest, latest);
}
