// The triggers of the pipeline that is on the canvas.
import { ViewportPortal } from "@xyflow/react";
import { MousePointerClick, Rocket } from "lucide-react";
import { createContext, use, useCallback, useEffect, useState, type ReactNode } from "react";
import { listTriggers } from "../api/routes";
import type { Trigger } from "../api/types";
import { settledDocument } from "../document/settled";
import { isChanged, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { sameJson } from "../json/json";
import { save } from "../library/saving";
import { checkDocument } from "../plan/store";
import { notify } from "../shell/notices";
import { show } from "../shell/panels";
import { useMay } from "../shell/session";
import { Action } from "../ui/Action";
import { useLoaded } from "../ui/useLoaded";
import { triggerBox } from "./box";
import { changeTrigger, liveVersion, useTriggerChanges } from "./commands";
import { givenBy, useGiven } from "./given";
import { TriggerDialog } from "./TriggerDialog";
import { ICONS, inWords, kindOf } from "./wording";

const REFRESH_MS = 10_000;

/** `all` is missing until it is known. */
const Triggers = createContext<{ all?: Trigger[]; edit?: () => void }>({});

export function WithTriggers({ children }: { children: ReactNode }) {
  const { name, saved } = useDocument((state) => state.source);
  const [editing, setEditing] = useState(false);
  const pipeline = saved && name;
  const load = useCallback(async () => {
    const all = pipeline ? await listTriggers(pipeline) : [];
    return { pipeline, all, given: await givenBy(all) };
  }, [pipeline]);
  const { value } = useLoaded(load, `${useTriggerChanges()} ${saved?.latest ?? ""}`, REFRESH_MS);
  const { all, given } = (value?.pipeline === pipeline ? value : undefined) ?? {};
  useEffect(() => {
    if (sameJson(given ?? {}, useGiven.getState())) return;
    useGiven.setState(given ?? {}, true);
    checkDocument(0);
  }, [given]);
  const edit = () => (saved ? setEditing(true) : show({ dialog: "save" }));
  return (
    <Triggers value={{ all, edit }}>
      {children}
      {editing && saved && all && (
        <TriggerDialog
          pipeline={name}
          version={saved.version}
          triggers={all}
          onClose={() => setEditing(false)}
        />
      )}
    </Triggers>
  );
}

/** What starts a run, drawn above the node that it starts at. */
export function TriggerCard() {
  const t = useWords();
  const { all, edit } = use(Triggers);
  const box = triggerBox(useDocument());
  const isSaved = useDocument(({ source }) => source.saved !== undefined);
  const mayEdit = useMay("edit");
  if (!box || !all) return null;
  const [first, ...others] = all;
  const Icon = first ? ICONS[kindOf(first.on)] : MousePointerClick;
  const title = first ? inWords(first.on, t) : t.triggers.byHand;
  const next = first?.next.slice(0, 1).map((time) => t.triggers.next(t.moment(time)));
  const details = first
    ? [
        !first.enabled && t.triggers.off,
        ...(next ?? []),
        others.length && t.status.more(others.length),
      ]
    : [mayEdit && (isSaved ? t.triggers.add : t.triggers.saveFirst)];
  return (
    <ViewportPortal>
      <button
        type="button"
        className="trigger-card nopan nodrag"
        data-on={first?.enabled}
        style={{ left: box.x, top: box.y, width: box.width, height: box.height }}
        title={title}
        disabled={!first && !mayEdit}
        onClick={edit}
      >
        <span className="node-icon" data-type="stage">
          <Icon size={15} />
        </span>
        <span>
          <strong>{title}</strong> <small>{details.filter(Boolean).join(" · ")}</small>
        </span>
      </button>
    </ViewportPortal>
  );
}

/** Makes what is on screen the version that the triggers start. */
export function Publish() {
  const t = useWords().triggers;
  const { all = [] } = use(Triggers);
  const version = useDocument((state) => (isChanged(state) ? null : state.source.saved?.version));
  const mayEdit = useMay("edit");
  if (!all.length) return null;
  if (all.every((trigger) => liveVersion(trigger) === version)) {
    const isOn = all.some(({ enabled }) => enabled);
    return (
      <span className="phase" data-phase={isOn ? "completed" : ""}>
        {isOn ? t.live : t.off}
      </span>
    );
  }
  async function publish() {
    if (!settledDocument()) return;
    const { opened } = useDocument.getState();
    // One that follows the latest version starts an older one only once that is saved anew.
    const follows = all.some(
      (each) => each.version === "latest" && each.latest_version !== version,
    );
    if (isChanged() || follows) await save();
    const now = useDocument.getState();
    if (now.opened !== opened || isChanged(now) || !now.source.saved) return;
    for (const trigger of all.filter((each) => each.version !== "latest")) {
      await changeTrigger(trigger.name, { version: now.source.saved.version });
    }
    notify(t.published(now.source.saved.version));
  }
  const live = t.liveIs([...new Set(all.map(liveVersion))]);
  return (
    <>
      {mayEdit && (
        <Action icon={Rocket} act={publish}>
          {t.publish}
        </Action>
      )}
      <small className="live-version">{live}</small>
    </>
  );
}
