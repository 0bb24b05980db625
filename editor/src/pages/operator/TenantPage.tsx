import { Eye } from "lucide-react";
import { useCallback, useState } from "react";
import { once } from "../../api/once";
import { addCredit, getPlanNames, getTenant, getTenantsUsage, putTenant } from "../../api/routes";
import type { Tenant, TenantChange, Usage } from "../../api/types";
import { useWords } from "../../i18n";
import { isObject, keys, prettyJson, tryParseJson } from "../../json/json";
import { UsageMeters } from "../../plan/PlanPanel";
import { linkTo } from "../../shell/address";
import { notify } from "../../shell/notices";
import { visitTenant } from "../../shell/session";
import { Action, Form } from "../../ui/Action";
import { Button } from "../../ui/Button";
import { confirm } from "../../ui/Confirm";
import { Await, Page, Sheet } from "../../ui/Page";
import { Hint } from "../../ui/Section";
import { useLoaded } from "../../ui/useLoaded";
import { Failures } from "./Failures";

const SAMPLE_OVERRIDES = '{"monthly": {"cost": "500"}, "max_running": 4}';

export function StatusTag({ tenant: { status, limits } }: { tenant: Tenant }) {
  const t = useWords().operator;
  const tone = !limits ? "failed" : status === "active" ? "completed" : "waiting";
  return (
    <span className="phase" data-phase={tone}>
      {limits ? t.statuses[status] : t.planIsGone}
    </span>
  );
}

export function PlanField({ plan, onChange }: { plan: string; onChange: (plan: string) => void }) {
  const t = useWords();
  const plans = useLoaded(getPlanNames).value?.plans ?? [];
  return (
    <label>
      {t.plan.label}
      <select required value={plan} onChange={(event) => onChange(event.target.value)}>
        {(plans.includes(plan) ? plans : [plan, ...plans]).map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

export function TenantPage({ id }: { id: string }) {
  const t = useWords();
  const loaded = useLoaded(useCallback(() => getTenant(id), [id]));
  const { value: tenant, reload } = loaded;
  async function change(what: TenantChange) {
    await putTenant(id, what);
    notify(t.operator.saved);
    reload();
  }
  async function toggle() {
    if (tenant?.status !== "active") await change({ status: "active" });
    else if (await confirm(t.operator.suspendQuestion(id), t.operator.suspend)) {
      await change({ status: "suspended" });
    }
  }
  const actions = tenant && (
    <>
      <Action act={toggle}>
        {tenant.status === "active" ? t.operator.suspend : t.operator.activate}
      </Action>
      <Button icon={Eye} onClick={() => visitTenant(id, linkTo("automations"))}>
        {t.operator.visit}
      </Button>
    </>
  );
  return (
    <Page
      title={id}
      about={tenant && <StatusTag tenant={tenant} />}
      back={{ link: linkTo("operator"), title: t.operator.tenants }}
      actions={actions}
    >
      <Await {...loaded}>
        {(found) => (
          <>
            <div className="tiles">
              <Terms tenant={found} change={change} />
              {found.limits && <Money tenant={found} />}
            </div>
            <Failures tenant={id} />
          </>
        )}
      </Await>
    </Page>
  );
}

function Terms(props: { tenant: Tenant; change: (what: TenantChange) => Promise<void> }) {
  const t = useWords();
  const { tenant, change } = props;
  const [plan, setPlan] = useState(tenant.plan);
  const [text, setText] = useState(
    keys(tenant.overrides).length ? prettyJson(tenant.overrides) : "",
  );
  async function save() {
    const overrides = tryParseJson(text.trim() || "{}");
    if (!isObject(overrides)) throw new Error(t.operator.badOverrides);
    await change({ plan, overrides });
  }
  return (
    <Sheet title={t.operator.terms}>
      <Form label={t.operator.terms} action={t.library.save} onSubmit={save}>
        <PlanField plan={plan} onChange={setPlan} />
        <label>
          {t.operator.overrides}
          <textarea
            className="mono"
            rows={7}
            spellCheck={false}
            placeholder={SAMPLE_OVERRIDES}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </label>
        <Hint>{t.operator.overridesHint}</Hint>
      </Form>
    </Sheet>
  );
}

function Money({ tenant }: { tenant: Tenant }) {
  const t = useWords();
  const loaded = useLoaded(useCallback(() => getTenantsUsage(tenant.id), [tenant]));
  const total = loaded.value && <b>{t.money(loaded.value.total)}</b>;
  return (
    <Sheet title={t.plan.usage} aside={total}>
      <Await {...loaded}>
        {(usage) => (
          <>
            <UsageMeters usage={usage} />
            <Credit usage={usage} onChange={loaded.reload} />
          </>
        )}
      </Await>
    </Sheet>
  );
}

function Credit({ usage: { tenant, credit }, onChange }: { usage: Usage; onChange: () => void }) {
  const t = useWords();
  const [amount, setAmount] = useState("");
  const [note, setNote] = useState("");
  async function add() {
    const body = { amount: amount.replace(",", "."), ...(note && { note }) };
    await once([tenant, body], (key) => addCredit(tenant, body, key));
    notify(t.operator.credited(t.money(body.amount)));
    setAmount("");
    setNote("");
    onChange();
  }
  return (
    <Form label={t.usage.credit} action={t.operator.addCredit} onSubmit={add}>
      <p className="row total">
        {t.usage.credit} {credit && <b>{t.money(credit.balance)}</b>}
      </p>
      <div className="columns">
        <label>
          {t.operator.amount}
          <input
            required
            // Three digits after a comma could be thousands as well as a fraction.
            pattern="-?\d+(\.\d+|,\d\d?)?"
            placeholder="25.00"
            value={amount}
            onChange={(event) => setAmount(event.target.value.trim())}
          />
        </label>
        <label>
          {t.operator.note}
          <input value={note} onChange={(event) => setNote(event.target.value)} />
        </label>
      </div>
      <Hint>{credit ? t.operator.creditHint : t.operator.adjustmentHint}</Hint>
    </Form>
  );
}
