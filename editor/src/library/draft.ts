// The work in progress, kept in the browser for each tenant so that a reload loses nothing.
import { documentOf, isChanged, useDocument, type Source } from "../document/store";
import { words } from "../i18n";
import { asObject, isObject, printJson, tryParseJson, type JsonObject } from "../json/json";
import { useRun } from "../run/store";
import { notify } from "../shell/notices";

const PAUSE_MS = 300;

export interface Draft {
  document: JsonObject;
  source: Source;
  changed: boolean;
  vars: JsonObject;
  breakpoints: string[];
  run: string | null;
}

const keyFor = (tenant: string) => `stageflow.draft.${tenant}`;

/** A tab finds its own draft again, and a new tab finds the latest of any. */
const stores = () => [sessionStorage, localStorage];

export function readDraft(tenant: string): Draft | null {
  const [text] = stores().flatMap((store) => store.getItem(keyFor(tenant)) ?? []);
  const draft = asObject(tryParseJson(text ?? ""));
  return isObject(draft.document) ? (draft as unknown as Draft) : null;
}

export function keepDraft(tenant: string) {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let kept = true;

  function write() {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    const { vars, breakpoints, id } = useRun.getState();
    const draft = {
      document: documentOf(),
      source: { ...useDocument.getState().source },
      changed: isChanged(),
      vars,
      breakpoints: [...breakpoints],
      run: id,
    } satisfies Draft;
    try {
      const text = printJson(draft);
      for (const store of stores()) store.setItem(keyFor(tenant), text);
      kept = true;
    } catch {
      if (kept) notify(words().library.draftTooLarge, "error");
      kept = false;
    }
  }

  const schedule = () => (timer ??= setTimeout(write, PAUSE_MS));
  useDocument.subscribe((now, before) => {
    if (now.history !== before.history || now.source !== before.source) schedule();
  });
  useRun.subscribe((now, before) => {
    const fields = ["vars", "breakpoints", "id"] as const;
    if (fields.some((field) => now[field] !== before[field])) schedule();
  });
  addEventListener("pagehide", write);
  addEventListener("beforeunload", (event) => {
    write();
    if (!kept && isChanged()) event.preventDefault();
  });
}
