import type { Bounds, Meta, Usage } from "../api/types";
import { useWords } from "../i18n";
import { Hint, Section } from "../ui/Section";
import { Meter } from "./Meter";
import { amountOf, usePlan } from "./store";

type Caps = Record<string, number | null>;

export function PlanPanel() {
  const t = useWords();
  const plan = usePlan((state) => state.shown);
  const isPreview = usePlan((state) => state.preview !== null);
  if (!plan) return null;
  const { counters, gauges, ...others } = plan.limits;
  return (
    <div className="scroll">
      <Estimate plan={plan} />
      {isPreview ? (
        <Limits title={t.plan.quotas} plan={plan.plan} limits={plan.monthly} />
      ) : (
        <MonthlyUsage />
      )}
      <Limits
        title={t.plan.limits}
        plan={plan.plan}
        limits={{ ...counters, ...gauges, ...others }}
      />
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
  const { name, at_least: least, at_most: most, limit = Infinity, node } = props;
  const upper = most === null ? "+" : most > least ? `–${t.amount(name, most)}` : "";
  const tone = least > limit ? "full" : (most ?? least) > limit ? "near" : "calm";
  const figure = t.amount(name, least) + upper;
  return (
    <Meter name={name} spent={most ?? least} limit={props.limit} figure={figure} tone={tone}>
      {most === null
        ? node !== null && t.plan.unbounded(node)
        : tone !== "calm" && t.plan.mayExceed}
    </Meter>
  );
}

function MonthlyUsage() {
  const t = useWords();
  const usage = usePlan((plan) => plan.usage);
  if (!usage) return null;
  return (
    <Section title={t.plan.usage} aside={<small>{t.month(usage.month)}</small>}>
      <UsageMeters usage={usage} />
      {usage.meters.some(({ cost }) => cost !== null) && (
        <p className="row total">
          {t.plan.total} <b>{t.money(usage.total)}</b>
        </p>
      )}
    </Section>
  );
}

export function UsageMeters({ usage }: { usage: Usage }) {
  const t = useWords();
  if (!usage.meters.length) return <Hint>{t.plan.noUsage}</Hint>;
  return (
    <ul className="meters">
      {usage.meters.map(({ meter, spent, quota, cost }) => (
        <Meter
          key={meter}
          name={meter}
          spent={spent}
          limit={quota}
          aside={meter !== "cost" && Number(cost) > 0 && t.money(cost ?? 0)}
        />
      ))}
    </ul>
  );
}

function Limits({ title, plan, limits }: { title: string; plan: string; limits: Caps }) {
  const t = useWords();
  const rows = Object.entries(limits).filter((row): row is [string, number] => row[1] !== null);
  return (
    <Section title={title} aside={<small>{t.plan.against(plan)}</small>}>
      <ul className="meters">
        {rows.map(([name, limit]) => (
          <Meter key={name} name={name} spent={limit} limit={null} />
        ))}
      </ul>
      {!rows.length && <Hint>{t.plan.unlimited}</Hint>}
    </Section>
  );
}
