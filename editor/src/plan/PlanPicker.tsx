import { Eye } from "lucide-react";
import { useWords } from "../i18n";
import { previewPlan, usePlan } from "./store";

export function PlanPicker() {
  const t = useWords();
  const own = usePlan((plan) => plan.own);
  const preview = usePlan((plan) => plan.preview);
  if (!own?.plans.some((name) => name !== own.plan)) return null;
  return (
    <label className="plan-picker">
      {t.plan.label}
      <select value={preview ?? own.plan} onChange={(event) => previewPlan(event.target.value)}>
        {[...new Set([own.plan, ...own.plans])].map((name) => (
          <option key={name} value={name}>
            {name === own.plan ? name : t.plan.previewOf(name)}
          </option>
        ))}
      </select>
    </label>
  );
}

export function PreviewBanner() {
  const t = useWords();
  const own = usePlan((plan) => plan.own);
  const preview = usePlan((plan) => plan.preview);
  if (!own || preview === null) return null;
  return (
    <p className="banner">
      <Eye size={14} />
      {t.plan.previewing(preview)}
      <button type="button" className="link" onClick={() => previewPlan(null)}>
        {t.plan.backTo(own.plan)}
      </button>
    </p>
  );
}
