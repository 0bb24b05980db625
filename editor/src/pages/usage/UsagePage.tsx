import { ChevronLeft, ChevronRight } from "lucide-react";
import { useCallback, type ReactNode } from "react";
import { getUsage } from "../../api/routes";
import type { Usage } from "../../api/types";
import { useWords } from "../../i18n";
import { UsageMeters } from "../../plan/PlanPanel";
import { shortages } from "../../plan/room";
import { ShortageBanners } from "../../plan/Shortages";
import { usePlan } from "../../plan/store";
import { go, linkTo, useAddress } from "../../shell/address";
import { IconButton } from "../../ui/Button";
import { Await, Page, Sheet } from "../../ui/Page";
import { useLoaded } from "../../ui/useLoaded";
import { ByAutomation, ByDay } from "./charts";

const REFRESH_MS = 15_000;

function shifted(month: string, by: number) {
  const date = new Date(month);
  date.setUTCMonth(date.getUTCMonth() + by);
  return date.toISOString().slice(0, 7);
}

export function UsagePage() {
  const t = useWords();
  const present = usePlan((plan) => plan.usage?.month) ?? "";
  const asked = useAddress(({ query }) => /^2\d{3}-(0[1-9]|1[0-2])$/.exec(query.month ?? "")?.[0]);
  const month = asked ?? present;
  const turn = (by: number) => () => go(linkTo("usage", "", { month: shifted(month, by) }));
  const picker = (
    <div className="row month">
      <IconButton icon={ChevronLeft} label={t.usage.earlier} onClick={turn(-1)} />
      <b>{t.month(month)}</b>
      <IconButton
        icon={ChevronRight}
        label={t.usage.later}
        disabled={month >= present}
        onClick={turn(1)}
      />
    </div>
  );
  return (
    <Page title={t.nav.usage} about={t.usage.about} actions={picker}>
      <Month key={month} month={month} isPresent={month === present} />
    </Page>
  );
}

function Month({ month, isPresent }: { month: string; isPresent: boolean }) {
  const t = useWords();
  const load = useCallback(
    () => Promise.all([getUsage({ month, by: "day" }), getUsage({ month, by: "pipeline" })]),
    [month],
  );
  return (
    <Await {...useLoaded(load, undefined, REFRESH_MS)}>
      {([usage, { groups }]) => (
        <>
          {isPresent && <ShortageBanners sentences={shortages(usage, null, t)} />}
          <Figures usage={usage} isPresent={isPresent} />
          <ByDay usage={usage} />
          <div className="tiles">
            <ByAutomation usage={{ ...usage, groups }} />
            <Sheet title={t.usage.quotas} aside={<small>{t.plan.against(usage.plan)}</small>}>
              <UsageMeters usage={usage} />
            </Sheet>
          </div>
          <Adjustments usage={usage} />
        </>
      )}
    </Await>
  );
}

function Figures({ usage, isPresent }: { usage: Usage; isPresent: boolean }) {
  const t = useWords();
  const { total, credit, meters, resets } = usage;
  const budget = meters.find(({ meter }) => meter === "cost")?.quota;
  const held = Number(credit?.held);
  return (
    <div className="figures">
      <Figure title={t.usage.spent} value={t.money(total)}>
        {budget != null && t.usage.outOf(t.money(budget))}
      </Figure>
      {isPresent && credit && (
        <Figure title={t.usage.creditLeft} value={t.money(credit.balance)}>
          {held > 0 && t.usage.held(t.money(held))}
        </Figure>
      )}
      {isPresent && (
        <Figure title={t.usage.resets} value={t.ahead(resets)}>
          {t.moment(resets)}
        </Figure>
      )}
    </div>
  );
}

function Figure({ title, value, children }: { title: string; value: string; children: ReactNode }) {
  return (
    <section className="sheet padded figure" aria-label={title}>
      <h2>{title}</h2>
      <b>{value}</b>
      <small>{children}</small>
    </section>
  );
}

function Adjustments({ usage: { adjustments } }: { usage: Usage }) {
  const t = useWords();
  if (!adjustments.length) return null;
  return (
    <Sheet title={t.usage.adjustments}>
      {adjustments.map(({ id, time, note, amount }) => (
        <p key={id} className="row">
          <span>
            {note} <small>{t.moment(time)}</small>
          </span>
          <span className="amount">{t.money(amount)}</span>
        </p>
      ))}
    </Sheet>
  );
}
