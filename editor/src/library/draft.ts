// The work in progress, kept in the browser for each tenant and tab so that nothing is lost.
import { documentOf, isChanged, unparsedOf, useDocument } from "../document/store";
import type { Source, Typed } from "../document/store";
import { words } from "../i18n";
import { parseObject, isObject, printJson, type Json, type JsonObject } from "../json/json";
import { useRun } from "../run/store";
import { notify } from "../shell/notices";

const PAUSE_MS = 300;

export interface Draft {
  document: JsonObject;
  unparsed?: Typed;
  source: Source;
  changed: boolean;
  vars: JsonObject;
  breakpoints: string[];
  run: string | null;
  /** For a draft with changes: when it was written, in seconds, and its key in `localStorage`. */
  kept?: { at: number; key: string };
}

/**
 * A tab has its own draft under this key in `sessionStorage`, for a reload. In `localStorage` the key
 * holds the last draft that had no changes. One with changes gets a new key each time it is written,
 * so no tab ever writes over another's.
 */
const keyFor = (tenant: string) => `stageflow.draft.${tenant}`;
const prefixFor = (tenant: string) => `stageflow.unsaved/${encodeURIComponent(tenant)}/`;

const unsavedKeys = (tenant: string) =>
  Object.keys(localStorage).filter((key) => key.startsWith(prefixFor(tenant)));

const hasOwn = (tenant: string) => sessionStorage.getItem(keyFor(tenant)) !== null;

function parse(text: string | null) {
  const draft = parseObject(text ?? "");
  return isObject(draft?.document) ? (draft as unknown as Draft) : null;
}

/** What this tab's next write replaces in `localStorage`. */
let heldKey: string | undefined;
let stopKeeping: (() => void) | undefined;

/** The unsaved work of other tabs, open or closed, newest first. */
export const otherDrafts = (tenant: string) =>
  unsavedKeys(tenant)
    .filter((key) => key !== heldKey)
    .sort()
    .reverse()
    .flatMap((key) => parse(localStorage.getItem(key)) ?? []);

/** A tab finds its own draft again, and a new tab finds the latest of any. */
export const readDraft = (tenant: string): Draft | null =>
  parse(sessionStorage.getItem(keyFor(tenant))) ??
  otherDrafts(tenant)[0] ??
  parse(localStorage.getItem(keyFor(tenant)));

export function dropDraft(key: string | undefined) {
  if (key !== undefined) localStorage.removeItem(key);
}

/** Makes `draft` the one that this tab goes on with. A tab that still shows it keeps its own. */
export function takeOver(draft: Draft) {
  if (heldKey !== draft.kept?.key) dropDraft(heldKey);
  heldKey = draft.kept?.key;
}

/** A draft that a new tab has only shown is not its own to discard. Says whether that was so. */
export function leaveBorrowed(tenant: string): boolean {
  const isBorrowed =
    heldKey !== undefined && !hasOwn(tenant) && !useDocument.getState().history.past.length;
  if (isBorrowed) heldKey = undefined;
  return isBorrowed;
}

export function forgetDrafts(tenant: string) {
  stopKeeping?.();
  sessionStorage.removeItem(keyFor(tenant));
  for (const key of [keyFor(tenant), ...unsavedKeys(tenant)]) dropDraft(key);
}

function writeDraft(tenant: string) {
  const { vars, breakpoints, id } = useRun.getState();
  const changed = isChanged();
  const key = `${prefixFor(tenant)}${Date.now()}-${Math.random()}`;
  const draft: Draft = {
    document: documentOf(),
    unparsed: unparsedOf(),
    source: useDocument.getState().source,
    changed,
    vars,
    breakpoints: [...breakpoints],
    run: id,
    kept: changed ? { at: Date.now() / 1000, key } : undefined,
  };
  const text = printJson(draft as unknown as Json);
  sessionStorage.setItem(keyFor(tenant), text);
  dropDraft(heldKey);
  heldKey = draft.kept?.key;
  localStorage.setItem(heldKey ?? keyFor(tenant), text);
}

export function keepDraft(tenant: string) {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let kept = true;

  function write() {
    clearTimeout(timer);
    timer = undefined;
    try {
      writeDraft(tenant);
      kept = true;
    } catch {
      if (kept) notify(words().library.draftTooLarge, "error");
      kept = false;
    }
  }

  function leave(event: Event) {
    // Another tab may have taken this one's draft over. One that only looked leaves no copy behind.
    if (timer !== undefined || (hasOwn(tenant) && isChanged())) write();
    if (!kept && isChanged()) event.preventDefault();
  }

  stopKeeping?.();
  const schedule = () => (timer ??= setTimeout(write, PAUSE_MS));
  const subscriptions = [
    useDocument.subscribe((now, before) => {
      if (now.history !== before.history || now.source !== before.source) schedule();
    }),
    useRun.subscribe((now, before) => {
      const fields = ["vars", "breakpoints", "id"] as const;
      if (fields.some((field) => now[field] !== before[field])) schedule();
    }),
  ];
  const stopper = new AbortController();
  for (const type of ["pagehide", "beforeunload"]) {
    addEventListener(type, leave, { signal: stopper.signal });
  }
  stopKeeping = () => {
    clearTimeout(timer);
    stopper.abort();
    for (const unsubscribe of subscriptions) unsubscribe();
  };
}
