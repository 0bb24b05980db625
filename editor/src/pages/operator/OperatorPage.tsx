import { Plus, Users } from "lucide-react";
import { useState } from "react";
import { isRefused } from "../../api/client";
import { getTenant, listTenants, putTenant } from "../../api/routes";
import type { Tenant } from "../../api/types";
import { useWords } from "../../i18n";
import { go, linkTo, useAddress } from "../../shell/address";
import { Form } from "../../ui/Action";
import { Button } from "../../ui/Button";
import { Dialog } from "../../ui/Dialog";
import { Blank, Page, Rows } from "../../ui/Page";
import { usePages } from "../../ui/useLoaded";
import { Failures } from "./Failures";
import { PlanField, StatusTag, TenantPage } from "./TenantPage";

export function OperatorPage() {
  const id = useAddress((address) => address.item);
  return id ? <TenantPage key={id} id={id} /> : <Overview />;
}

function Overview() {
  const t = useWords();
  const tenants = usePages(listTenants);
  const [adding, setAdding] = useState(false);
  const actions = (
    <>
      <form
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          go(linkTo("operator", event.currentTarget.querySelector("input")?.value.trim()));
        }}
      >
        <input type="search" aria-label={t.operator.find} placeholder={t.operator.find} />
      </form>
      <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
        {t.operator.add}
      </Button>
    </>
  );
  return (
    <Page title={t.operator.tenants} about={t.operator.about} actions={actions}>
      <Rows
        label={t.operator.tenants}
        {...tenants}
        blank={<Blank icon={Users} title={t.operator.none} />}
      >
        {(tenant) => <TenantRow key={tenant.id} {...tenant} />}
      </Rows>
      <Failures />
      {adding && <NewTenant onClose={() => setAdding(false)} />}
    </Page>
  );
}

function TenantRow(tenant: Tenant) {
  const t = useWords();
  return (
    <li className="run-row">
      <div className="subject">
        <a href={linkTo("operator", tenant.id)}>{tenant.id}</a>
        <small>
          {tenant.plan}
          {Object.keys(tenant.overrides).length > 0 && ` · ${t.operator.withOverrides}`}
        </small>
      </div>
      <div className="controls" />
      <div>
        <StatusTag tenant={tenant} />
      </div>
      <span className="amount" title={t.usage.thisMonth}>
        {t.money(tenant.total)}
      </span>
    </li>
  );
}

function NewTenant({ onClose }: { onClose: () => void }) {
  const t = useWords().operator;
  const [id, setId] = useState("");
  const [plan, setPlan] = useState("");
  async function create() {
    // The same request would move a tenant that exists to another plan.
    const existing = await getTenant(id.trim()).catch((error: unknown) => {
      if (!isRefused(error, 404)) throw error;
    });
    if (existing) throw new Error(t.taken);
    go(linkTo("operator", (await putTenant(id.trim(), { plan })).id));
  }
  return (
    <Dialog title={t.add} onClose={onClose}>
      <Form label={t.add} action={t.create} onSubmit={create}>
        <label>
          {t.id}
          <input required value={id} onChange={(event) => setId(event.target.value)} />
        </label>
        <PlanField plan={plan} onChange={setPlan} />
      </Form>
    </Dialog>
  );
}
