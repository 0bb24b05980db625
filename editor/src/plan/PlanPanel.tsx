import { getUsage } from "../api/routes";
import type { Bounds, Meta } from "../api/types";
import { useWords } from "../i18n";
import { useRun } from "../run/store";
import { Fault, Hint, Section } from "../ui/Section";
import { useLoaded } from "../ui/useLoaded";
import { Meter } from "./Meter";
import { amountOf, usePlan } from "./store";

export function PlanPanel() {
  const plan = usePlan((state) => state.shown);
  if (!plan) return null;
  return (
    <div className="scroll">
      <Estimate plan={plan} />
      <MonthlyUsage />
      <Limits plan={plan} />
    </div>
  );
}

function Estimate({ plan }: { plan: Meta }) {
  const t = useWords();
  const estimate = usePlan((state) => state.report?.verdict.estimate);
  const meters = Object.entries(estimate?.meters ?? {}).filter(([, b]) => b.at_most !== 0);
  return (
    <Section title={t.plan.estimate} aside={<small>{t.plan.against(plan.plan)}</small>}>
      <ul className="meters">
        {meters.map(([name, bounds]) => (
          <Range key={name} name={name} {...bounds} limit={amountOf(plan.limits.counters, name)} />
        ))}
      </ul>
      <Hint>{estimate === null ? t.plan.noEstimate : t.plan.estimateHint}</Hint>
    </Section>
  );
}

function Range(props: Bounds & { name: string; limit: number | undefined }) {
  const t = useWords();
  const { name, at_least: least, at_most: most, limit = Infinity, node, reason } = props;
  const upper = most === null ? "+" : most > least ? `–${t.number(most)}` : "";
  const tone = least > limit ? "full" : (most ?? least) > limit ? "near" : "calm";
  const figure = t.number(least) + upper;
  return (
    <Meter name={name} spent={most ?? least} limit={props.limit} figure={figure} tone={tone}>
      {most === null
        ? node !== null && t.plan.unbounded(node, reason ?? "")
        : tone !== "calm" && t.plan.mayExceed}
    </Meter>
  );
}

function MonthlyUsage() {
  const t = useWords();
  const lastRun = useRun(({ state }) => `${state?.id ?? ""} ${state?.status ?? ""}`);
  const { value: usage, error } = useLoaded(getUsage, lastRun);
  const hasPrices = usage?.meters.some(({ cost }) => cost !== null);
  return (
    <Section title={t.plan.usage} aside={usage && <small>{t.month(usage.month)}</small>}>
      <Fault>{error}</Fault>
      <ul className="meters">
        {usage?.meters.map(({ meter, spent, quota, cost }) => (
          <Meter
            key={meter}
            name={meter}
            spent={spent}
            limit={quota}
            aside={Number(cost) > 0 && `${t.plan.cost} ${t.money(cost)}`}
          />
        ))}
      </ul>
      {usage?.meters.length === 0 && <Hint>{t.plan.noUsage}</Hint>}
      {usage && hasPrices && (
        <p className="row total">
          {t.plan.total} <b>{t.money(usage.total)}</b>
        </p>
      )}
    </Section>
  );
}

function Limits({ plan: { limits } }: { plan: Meta }) {
  const t = useWords();
  const { counters, gauges, max_retries, max_delay_seconds } = limits;
  const rows = Object.entries({ ...counters, ...gauges, max_retries, max_delay_seconds });
  return (
    <Section title={t.plan.limits}>
      <ul className="meters">
        {rows.map(
          ([name, limit]) =>
            limit !== null && <Meter key={name} name={name} spent={limit} limit={null} />,
        )}
      </ul>
    </Section>
  );
}
