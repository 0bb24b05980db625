import { isPassing, onReconnect, sleep, watchConnection } from "../api/client";
import { onScreen } from "../api/credential";
import { queue } from "../api/order";
import { getCaller } from "../api/routes";
import type { Caller } from "../api/types";
import { documentOf, isChanged, openDocument, useDocument } from "../document/store";
import { emptyPipeline } from "../document/templates";
import { applyBrand, host } from "../embed/host";
import { isForgetful } from "../embed/storage";
import { words } from "../i18n";
import { billing } from "../i18n/formats";
import { openDraft } from "../library/commands";
import { keepDraft, readDraft } from "../library/draft";
import { checkDocument, loadPlan, usePlan } from "../plan/store";
import { inBackground, notify } from "./notices";
import { usePreferences } from "./preferences";
import { borrowToken, hasDrafts, may, requireSame, useSession } from "./session";

const RETRY_MS = 2000;
const CALLER_REFRESH_MS = 30_000;

/** The count of opened documents at which the editor still held only a blank. */
let blank: number | undefined;
export const hasNothingOpen = () => useDocument.getState().opened === blank;

// The connection may come back while an entry is under way, and only one may open a document.
const entries = queue();

export const enter = () =>
  entries(async () => {
    if (useSession.getState().caller) return;
    try {
      const caller = await (host.signsIn ? borrowToken() : getCaller());
      onScreen.tenant = caller.tenant;
      billing.currency = caller.currency;
      if (may("read", { caller })) await openWork(caller);
      useSession.setState({ caller, fault: null });
    } catch (fault) {
      useSession.setState({ fault });
      if (isPassing(fault)) void sleep(RETRY_MS).then(enter);
    }
  });

async function openWork(caller: Caller) {
  await loadPlan();
  const withDrafts = hasDrafts({ caller });
  const draft = withDrafts && readDraft(caller);
  if (draft) await openDraft(draft);
  else {
    openDocument(emptyPipeline(), { name: "" });
    blank = useDocument.getState().opened;
  }
  if (withDrafts) keepDraft();
  if (may("edit", { caller }) && (isForgetful || !withDrafts))
    addEventListener("beforeunload", (event) => isChanged() && event.preventDefault());
}

/** While a page is open its tenant may be suspended or change plans, and a cookie may change hands. */
export async function refresh() {
  if (!useSession.getState().caller) return;
  const caller = await getCaller();
  await requireSame(caller);
  useSession.setState({ caller });
  if (!may("read")) return;
  const before = usePlan.getState().own;
  await loadPlan();
  if (usePlan.getState().own !== before) checkDocument(0);
}

export function start() {
  applyBrand();
  useDocument.subscribe((now, before) => {
    if (now.opened !== before.opened) {
      usePlan.setState({ report: null });
      checkDocument(0);
    } else if (documentOf(now) !== documentOf(before)) checkDocument();
  });
  usePreferences.subscribe((now, before) => {
    if (now.language === before.language || !may("read")) return;
    inBackground(loadPlan());
    checkDocument(0);
  });
  onReconnect(() => {
    notify(words().connection.restored);
    inBackground(refresh());
    if (may("read")) checkDocument(0);
  });
  const refreshIfSeen = () => void (document.hidden || refresh().catch(() => null));
  setInterval(refreshIfSeen, CALLER_REFRESH_MS);
  document.addEventListener("visibilitychange", refreshIfSeen);
  inBackground(watchConnection());
  void enter();
}
