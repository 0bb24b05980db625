import { CircleAlert, CircleCheck, Lock, TriangleAlert } from "lucide-react";
import { reveal, select } from "../document/store";
import { useWords } from "../i18n";
import { show } from "../shell/panels";
import { isRefusal, type Finding } from "./findings";
import { usePlan } from "./store";

const ICONS = { refused: Lock, error: CircleAlert, warning: TriangleAlert };

export function FindingIcon({ finding, size }: { finding: Finding; size: number }) {
  const Icon = ICONS[isRefusal(finding) ? "refused" : finding.severity];
  return <Icon size={size} strokeWidth={2.4} />;
}

export function goToFinding({ scope, about }: Finding) {
  reveal(scope, about?.key ?? "");
  select(about ? [about.key] : []);
  show({ side: "inspect" });
}

export function FindingLine({ finding }: { finding: Finding }) {
  return (
    <span className="finding" data-severity={finding.severity}>
      <FindingIcon finding={finding} size={13} />
      <span>
        {finding.message}
        {finding.hint && <small> — {finding.hint}</small>}
      </span>
    </span>
  );
}

export function Problems() {
  const t = useWords();
  const findings = usePlan((plan) => plan.report?.findings);
  if (findings?.length === 0) {
    return (
      <p className="empty">
        <CircleCheck size={18} />
        {t.dock.noProblems}
      </p>
    );
  }
  return (
    <ul className="problems scroll">
      {findings?.map((finding, i) => (
        <li key={i}>
          <button type="button" onClick={() => goToFinding(finding)}>
            <FindingLine finding={finding} />
          </button>
        </li>
      ))}
    </ul>
  );
}
