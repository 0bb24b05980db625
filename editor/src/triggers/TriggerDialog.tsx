import { Plus } from "lucide-react";
import { useCallback, useRef, useState } from "react";
import { getPipeline, getTrigger, listFirings } from "../api/routes";
import type { Trigger, When } from "../api/types";
import { graphAt } from "../document/graph";
import { inputNames } from "../document/variables";
import { useWords } from "../i18n";
import { keys, type JsonObject } from "../json/json";
import { StartingVariables } from "../run/RunSetup";
import { linkTo } from "../shell/address";
import { useMay } from "../shell/session";
import { Action, Form } from "../ui/Action";
import { Ago } from "../ui/Ago";
import { Button } from "../ui/Button";
import { confirm } from "../ui/Confirm";
import { Dialog } from "../ui/Dialog";
import { Await } from "../ui/Page";
import { Fold, Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { useLoaded } from "../ui/useLoaded";
import { addTrigger, changeTrigger, freeName, liveVersion, removeTrigger } from "./commands";
import { EventFields, ScheduleFields, WebhookFields } from "./WhenFields";
import { inWords, kindOf, type Kind } from "./wording";

const LATEST_FIRINGS = 5;

interface Props {
  pipeline: string;
  /** The version that a new trigger starts. */
  version: number;
  /** The pipeline's triggers, and the one to begin with. */
  triggers: Trigger[];
  first?: string;
  onClose: () => void;
}

export function TriggerDialog({ triggers, first = triggers[0]?.name ?? "", ...props }: Props) {
  const t = useWords().triggers;
  const words = useWords();
  const mayEdit = useMay("edit");
  const [name, setName] = useState(first);
  return (
    <Dialog title={t.title(props.pipeline)} onClose={props.onClose}>
      <div className="stack trigger">
        {triggers.length > 1 && name && (
          <select aria-label={t.trigger} value={name} onChange={(e) => setName(e.target.value)}>
            {triggers.map((each) => (
              <option key={each.name} value={each.name}>
                {inWords(each.on, words)}
              </option>
            ))}
          </select>
        )}
        <Chosen key={name} name={name} onAdded={setName} {...props} />
        {mayEdit && name && (
          <Button look="quiet" icon={Plus} onClick={() => setName("")}>
            {t.addAnother}
          </Button>
        )}
      </div>
    </Dialog>
  );
}

type FormProps = Omit<Props, "triggers" | "first"> & { onAdded: (name: string) => void };

function Chosen({ name, ...props }: FormProps & { name: string }) {
  const loaded = useLoaded(useCallback(async () => (name ? getTrigger(name) : null), [name]));
  return <Await {...loaded}>{(trigger) => <TriggerForm trigger={trigger} {...props} />}</Await>;
}

const blanks = () => ({
  cron: { cron: "0 9 * * *", timezone: new Intl.DateTimeFormat().resolvedOptions().timeZone },
  webhook: { webhook: {} },
  event: { event: "" },
});

function TriggerForm(props: FormProps & { trigger: Trigger | null }) {
  const { trigger, pipeline, version, onAdded, onClose } = props;
  const t = useWords();
  const mayEdit = useMay("edit");
  // Each kind keeps what was typed for it.
  const [drafts, setDrafts] = useState<Record<Kind, When>>(() => ({
    ...blanks(),
    ...(trigger && { [kindOf(trigger.on)]: trigger.on }),
  }));
  const [kind, setKind] = useState(kindOf(trigger?.on ?? drafts.cron));
  const [vars, setVars] = useState<JsonObject>(trigger?.vars ?? {});
  const on = drafts[kind];
  const onChange = (next: When) => setDrafts({ ...drafts, [kind]: next });
  const starts = trigger ? liveVersion(trigger) : version;
  const { value: graph } = useLoaded(
    useCallback(
      async () => graphAt((await getPipeline(pipeline, starts)).pipeline, []),
      [pipeline, starts],
    ),
  );
  const hasInputs = graph !== undefined && inputNames(graph).length > 0;
  // A try whose reply was lost may have made the trigger, and a second one would double every run.
  const newName = useRef<string>(undefined);

  async function save() {
    const saved = await (trigger
      ? changeTrigger(trigger.name, { on, vars })
      : addTrigger((newName.current ??= await freeName(pipeline)), {
          pipeline,
          on,
          vars,
          version,
        }));
    // A new webhook's address is what the user came for.
    if (!saved.url || trigger?.url) onClose();
    else onAdded(saved.name);
  }
  async function remove(name: string) {
    if (!(await confirm(t.triggers.removeQuestion, t.remove))) return;
    await removeTrigger(name);
    onClose();
  }

  const kinds = (["cron", "webhook", "event"] as const).map((value) => ({
    value,
    title: t.triggers.kinds[value],
  }));
  const fields = (
    <fieldset className="stack form" disabled={!mayEdit}>
      {trigger?.paused && (
        <p className="callout">{`${t.triggers.pausedBecause}\n${trigger.paused}`}</p>
      )}
      {!trigger && (
        <Segments label={t.triggers.trigger} options={kinds} value={kind} onChange={setKind} />
      )}
      {"cron" in on && <ScheduleFields on={on} onChange={onChange} />}
      {"webhook" in on && <WebhookFields on={on} url={trigger?.url} onChange={onChange} />}
      {"event" in on && <EventFields on={on} onChange={onChange} />}
      <Fold
        key={String(hasInputs)}
        title={t.run.startingVariables}
        filled={hasInputs || keys(vars).length > 0}
      >
        <StartingVariables graph={graph} vars={vars} onChange={setVars} />
      </Fold>
      {trigger?.last_firing && <Firings name={trigger.name} />}
      <Hint>{t.triggers.startsVersion(starts)}</Hint>
    </fieldset>
  );
  if (!mayEdit) return fields;
  return (
    <Form
      label={t.triggers.trigger}
      action={trigger ? t.library.save : t.triggers.turnOn}
      extra={trigger && <Action act={() => remove(trigger.name)}>{t.remove}</Action>}
      onSubmit={save}
    >
      {fields}
    </Form>
  );
}

function Firings({ name }: { name: string }) {
  const t = useWords().triggers;
  const { value } = useLoaded(useCallback(() => listFirings(name, LATEST_FIRINGS), [name]));
  return (
    <Fold title={t.firings} filled={false}>
      {value?.items.map(({ id, time, status, run, reason }) => (
        <p key={id}>
          <Ago time={time} />
          {": "}
          {run ? (
            <a className="link" href={linkTo("runs", run)}>
              {t.statuses[status]}
            </a>
          ) : (
            t.statuses[status]
          )}{" "}
          <small>{status === "refused" && reason}</small>
        </p>
      ))}
    </Fold>
  );
}
