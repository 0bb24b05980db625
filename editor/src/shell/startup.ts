import { create } from "zustand";
import { onReconnect, watchConnection } from "../api/client";
import { queue } from "../api/order";
import { documentOf, useDocument } from "../document/store";
import { words } from "../i18n";
import { openDraft, openFirstExample } from "../library/commands";
import { keepDraft, readDraft } from "../library/draft";
import { checkDocument, loadPlan, usePlan } from "../plan/store";
import { inBackground, notify } from "./notices";
import { usePreferences } from "./preferences";

export const useReady = create(() => false);

async function enter() {
  const { tenant } = await loadPlan();
  if (useReady.getState()) return checkDocument(0);
  const draft = readDraft(tenant);
  await (draft ? openDraft(draft) : openFirstExample());
  keepDraft(tenant);
  useReady.setState(true, true);
}

export function start() {
  // The connection may come back while the first entry is under way, and only one may open a document.
  const entries = queue();
  useDocument.subscribe((now, before) => {
    if (now.source !== before.source) {
      document.title = [now.source.name, "StageFlow"].filter(Boolean).join(" · ");
    }
    if (now.opened !== before.opened) {
      usePlan.setState({ report: null });
      checkDocument(0);
    } else if (documentOf(now) !== documentOf(before)) checkDocument();
  });
  usePreferences.subscribe((now, before) => {
    if (now.language !== before.language) inBackground(loadPlan());
  });
  onReconnect(() => {
    notify(words().connection.restored);
    inBackground(entries(enter));
  });
  inBackground(watchConnection());
  inBackground(entries(enter));
}
