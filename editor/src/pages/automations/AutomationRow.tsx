import { Plus } from "lucide-react";
import { useState } from "react";
import type { Automation, Trigger } from "../../api/types";
import { useWords } from "../../i18n";
import { PhaseTag } from "../../run/Report";
import { linkTo } from "../../shell/address";
import { attempt } from "../../shell/notices";
import { useMay } from "../../shell/session";
import { changeTrigger, liveVersion } from "../../triggers/commands";
import { TriggerDialog } from "../../triggers/TriggerDialog";
import { ICONS, inWords, kindOf } from "../../triggers/wording";
import { Ago } from "../../ui/Ago";
import { RunNow } from "./RunNow";

interface Props {
  automation: Automation;
  /** This month's, once it is known. */
  cost: string | null;
}

export function AutomationRow({ automation, cost }: Props) {
  const { name, version, triggers, last_run: run } = automation;
  const t = useWords();
  const [mayEdit, mayRun] = [useMay("edit"), useMay("run")];
  const [editing, setEditing] = useState<string>();
  return (
    <li className="automation">
      <div className="subject">
        <span>
          <a href={linkTo("graph", name)}>{name}</a>{" "}
          {triggers.some((trigger) => liveVersion(trigger) < version) && (
            <span className="phase" data-phase="waiting">
              {t.automations.unpublished}
            </span>
          )}
        </span>
        {triggers.map((trigger) => (
          <TriggerLine key={trigger.name} trigger={trigger} onPick={setEditing} />
        ))}
        {!triggers.length && (
          <button type="button" className="when" disabled={!mayEdit} onClick={() => setEditing("")}>
            {mayEdit && <Plus size={13} />}
            {mayEdit ? t.triggers.add : t.triggers.byHand}
          </button>
        )}
      </div>
      <div className="fact">
        {run && (
          <a href={linkTo("runs", run.id)}>
            <PhaseTag run={run} />
          </a>
        )}
        <small>{run ? <Ago time={run.created} /> : t.automations.neverRun}</small>
      </div>
      <div className="fact amount">
        {cost !== null && (
          <>
            {t.money(cost)} <small>{t.usage.thisMonth}</small>
          </>
        )}
      </div>
      <div className="controls">
        {triggers.length > 0 && <OnSwitch name={name} triggers={triggers} />}
        {!triggers.length && mayRun && <RunNow name={name} version={version} />}
      </div>
      {editing !== undefined && (
        <TriggerDialog
          pipeline={name}
          version={version}
          triggers={triggers}
          first={editing}
          onClose={() => setEditing(undefined)}
        />
      )}
    </li>
  );
}

function TriggerLine({ trigger, onPick }: { trigger: Trigger; onPick: (name: string) => void }) {
  const t = useWords();
  const Icon = ICONS[kindOf(trigger.on)];
  return (
    <button type="button" className="when" onClick={() => onPick(trigger.name)}>
      <Icon size={13} />
      <span>
        {inWords(trigger.on, t)}
        {trigger.paused && <span className="fault"> {t.triggers.pausedBecause}</span>}
      </span>
    </button>
  );
}

function OnSwitch({ name, triggers }: Pick<Automation, "name" | "triggers">) {
  const t = useWords();
  const mayEdit = useMay("edit");
  const isOn = triggers.some(({ enabled }) => enabled);
  const [busy, setBusy] = useState(false);
  async function flip() {
    setBusy(true);
    for (const trigger of triggers) await changeTrigger(trigger.name, { enabled: !isOn });
  }
  return (
    <button
      type="button"
      role="switch"
      className="on-switch"
      aria-label={name}
      aria-checked={isOn}
      aria-busy={busy}
      disabled={!mayEdit}
      onClick={() => busy || attempt(flip().finally(() => setBusy(false)))}
    >
      <small aria-hidden>{isOn ? t.triggers.on : t.triggers.off}</small>
    </button>
  );
}
