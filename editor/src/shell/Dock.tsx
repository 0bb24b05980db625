import { ChevronDown, ChevronUp } from "lucide-react";
import { useState } from "react";
import { useWords } from "../i18n";
import { Problems } from "../plan/Problems";
import { usePlan } from "../plan/store";
import { EventLog } from "../run/EventLog";
import { Steps } from "../run/Steps";
import { useRun, useTrace } from "../run/store";
import { StreamedText } from "../run/StreamedText";
import { IconButton } from "../ui/Button";
import { Tabs } from "../ui/Tabs";
import { show, usePanels, type DockTab } from "./panels";

export function Dock() {
  const t = useWords();
  const dock = usePanels((panels) => panels.dock);
  const report = usePlan((plan) => plan.report);
  const runId = useRun((run) => run.id);
  const trace = useTrace();
  const [filter, setFilter] = useState("");
  const tab = (id: DockTab, count = 0, alert = false) => ({
    id,
    alert,
    title: t.dock[id],
    count: count ? t.number(count) : undefined,
  });
  const tabs = [
    tab("problems", report?.findings.length, Boolean(report?.verdict.problems.length)),
    tab("steps", trace?.steps.length),
    tab("events", trace?.events.length),
    tab("text", trace?.texts.size),
  ];
  return (
    <section className="dock" aria-label={t.dock.label}>
      <header>
        <Tabs
          label={t.dock.label}
          tabs={tabs}
          chosen={dock}
          onChoose={(id) => show({ dock: id })}
        />
        {dock === "events" && (
          <input
            type="search"
            aria-label={t.dock.filter}
            placeholder={t.dock.filter}
            value={filter}
            onChange={(event) => setFilter(event.target.value)}
          />
        )}
        <IconButton
          icon={dock ? ChevronDown : ChevronUp}
          label={dock ? t.dock.collapse : t.dock.expand}
          onClick={() => show({ dock: dock ? null : trace ? "steps" : "problems" })}
        />
      </header>
      {dock && (
        <div className="panel" role="tabpanel" aria-label={t.dock[dock]} key={runId}>
          {dock === "problems" ? <Problems /> : !trace && <p className="empty">{t.dock.noRun}</p>}
          {trace && dock === "steps" && <Steps trace={trace} />}
          {trace && dock === "events" && <EventLog trace={trace} filter={filter.trim()} />}
          {trace && dock === "text" && <StreamedText trace={trace} />}
          {trace?.truncated && dock !== "problems" && <p className="banner">{t.dock.truncated}</p>}
        </div>
      )}
    </section>
  );
}
