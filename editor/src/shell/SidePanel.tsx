import { useWords } from "../i18n";
import { Inspector } from "../inspector/Inspector";
import { PlanPanel } from "../plan/PlanPanel";
import { History } from "../run/History";
import { RunPanel } from "../run/RunPanel";
import { isLive } from "../run/standing";
import { useRun } from "../run/store";
import { Boundary } from "../ui/Boundary";
import { Tabs } from "../ui/Tabs";
import { show, usePanels } from "./panels";

const PANELS = { inspect: Inspector, plan: PlanPanel, run: RunPanel, history: History };
const ORDER = ["inspect", "plan", "run", "history"] as const;

export function SidePanel() {
  const t = useWords();
  const side = usePanels((panels) => panels.side);
  const questions = useRun(({ state }) => (state && isLive(state) ? state.requests.length : 0));
  const Panel = PANELS[side];
  const tabs = ORDER.map((id) => ({
    id,
    title: t.side[id],
    count: id === "run" && questions ? t.number(questions) : undefined,
  }));
  return (
    <aside className="side">
      <Tabs label={t.side.label} tabs={tabs} chosen={side} onChoose={(id) => show({ side: id })} />
      <div className="panel" role="tabpanel" aria-label={t.side[side]}>
        <Boundary key={side}>
          <Panel />
        </Boundary>
      </div>
    </aside>
  );
}
