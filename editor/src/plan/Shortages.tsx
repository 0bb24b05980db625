import { TriangleAlert } from "lucide-react";
import { useWords } from "../i18n";
import { roundedUp } from "../i18n/formats";
import { shortages } from "./room";
import { amountOf, usePlan } from "./store";

/** What would stop a run of the graph on screen, though the graph itself fits the plan. */
export function useShortages() {
  const t = useWords();
  const usage = usePlan((plan) => (plan.preview === null ? plan.usage : null));
  const estimate = usePlan((plan) => plan.report?.verdict.estimate);
  return estimate ? shortages(usage, estimate, t) : [];
}

export function ShortageBanners({ sentences }: { sentences: string[] }) {
  return sentences.map((sentence) => (
    <p key={sentence} className="banner" data-severity="warning">
      <TriangleAlert size={14} />
      {sentence}
    </p>
  ));
}

export function PriceOfRun() {
  const t = useWords();
  const cost = usePlan((plan) => plan.report?.verdict.estimate?.meters.cost);
  const ceiling = usePlan((plan) => amountOf(plan.shown?.limits.counters, "cost"));
  if (!cost || cost.at_most === 0) return null;
  const most = Math.min(cost.at_most ?? Infinity, ceiling ?? Infinity);
  const open = cost.at_least ? t.plan.atLeast(t.money(cost.at_least)) : t.plan.byData;
  return (
    <span className="price">
      {most < Infinity ? t.plan.atMost(t.money(roundedUp(most))) : open}
    </span>
  );
}
