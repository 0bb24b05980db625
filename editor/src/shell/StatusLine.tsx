import { CircleCheck, TriangleAlert } from "lucide-react";
import { graphOf, useDocument } from "../document/store";
import { host } from "../embed/host";
import { useWords } from "../i18n";
import { FindingLine, goToFinding } from "../plan/Problems";
import { useShortages } from "../plan/Shortages";
import { checkDocument, usePlan } from "../plan/store";
import { show } from "./panels";

export function StatusLine() {
  const t = useWords();
  const report = usePlan((plan) => plan.report);
  const checking = usePlan((plan) => plan.checking);
  const fault = usePlan((plan) => plan.checkFault);
  const isShort = useShortages().length > 0;
  const own = usePlan((plan) => plan.own);
  const nodes = useDocument((state) => graphOf(state).nodes.length);
  const [first, ...rest] = report?.findings ?? [];
  return (
    <footer className="status-line">
      <div role="status" aria-label={t.status.label} aria-busy={checking}>
        {!report && !fault && t.status.checking}
        {!report && fault && (
          <>
            <span className="finding" data-severity="warning" title={fault}>
              <TriangleAlert size={13} />
              {t.status.notChecked}
            </span>
            <button type="button" className="link" onClick={() => checkDocument(0)}>
              {t.tryAgain}
            </button>
          </>
        )}
        {report && !report.verdict.problems.length && (
          <span className="finding" data-severity={isShort ? "warning" : "none"}>
            {isShort ? <TriangleAlert size={13} /> : <CircleCheck size={13} />}
            {(isShort ? t.status.fitsButShort : t.status.fits)(report.verdict.plan)}
          </span>
        )}
        {first && (
          <button type="button" onClick={() => goToFinding(first)}>
            <FindingLine finding={first} />
          </button>
        )}
        {rest.length > 0 && (
          <button type="button" className="link" onClick={() => show({ dock: "problems" })}>
            {t.status.more(rest.length)}
          </button>
        )}
      </div>
      <span>{t.status.nodes(nodes)}</span>
      {!host.isFramed && <span>{own?.plan_source === "open" ? t.status.open : own?.tenant}</span>}
    </footer>
  );
}
