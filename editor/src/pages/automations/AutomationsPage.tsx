import { PencilLine, Plus, Zap } from "lucide-react";
import { useState } from "react";
import { getUsage, listAutomations } from "../../api/routes";
import { isChanged, useDocument } from "../../document/store";
import { useWords } from "../../i18n";
import { shortages } from "../../plan/room";
import { ShortageBanners } from "../../plan/Shortages";
import { linkTo } from "../../shell/address";
import { useMay } from "../../shell/session";
import { useTriggerChanges } from "../../triggers/commands";
import { Button } from "../../ui/Button";
import { Dialog } from "../../ui/Dialog";
import { Blank, Page, Rows } from "../../ui/Page";
import { LIVE_MS, useLoaded, usePages } from "../../ui/useLoaded";
import { AutomationRow } from "./AutomationRow";
import { Beginnings } from "./Beginnings";

const loadCosts = () => getUsage({ by: "pipeline" });

export function AutomationsPage() {
  const t = useWords();
  const mayEdit = useMay("edit");
  const [adding, setAdding] = useState(false);
  const list = usePages(listAutomations, useTriggerChanges(), LIVE_MS);
  const lastRuns = list.items?.map(({ last_run: run }) => run?.updated).join();
  const usage = useLoaded(loadCosts, lastRuns).value ?? null;
  const costs = new Map(usage?.groups?.map(({ key, total }) => [key, total]));
  const add = mayEdit && (
    <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
      {t.automations.add}
    </Button>
  );
  const blank = (
    <>
      <Blank icon={Zap} title={t.automations.none} hint={mayEdit ? t.automations.noneHint : ""} />
      {mayEdit && <Beginnings />}
    </>
  );
  return (
    <Page title={t.nav.automations} about={t.automations.about} actions={add}>
      <ShortageBanners sentences={shortages(usage, null, t)} />
      {mayEdit && <UnsavedWork />}
      <Rows label={t.nav.automations} {...list} blank={blank}>
        {(each) => (
          <AutomationRow
            key={each.name}
            automation={each}
            cost={usage ? (costs.get(each.name) ?? "0") : null}
          />
        )}
      </Rows>
      {adding && (
        <Dialog title={t.automations.add} onClose={() => setAdding(false)} wide>
          <Beginnings />
        </Dialog>
      )}
    </Page>
  );
}

function UnsavedWork() {
  const t = useWords();
  const name = useDocument((state) => (isChanged(state) ? state.source.name : null));
  if (name === null) return null;
  return (
    <p className="banner">
      <PencilLine size={14} />
      {t.automations.unsaved(name || t.library.untitled)}
      <a className="link" href={linkTo("graph")}>
        {t.automations.goOn}
      </a>
    </p>
  );
}
