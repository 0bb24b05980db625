// The work in progress, kept in the browser for each person and tab so that nothing is lost.
import type { Caller } from "../api/types";
import { documentOf, isChanged, unparsedOf, useDocument } from "../document/store";
import type { Source, Typed } from "../document/store";
import { words } from "../i18n";
import { parseObject, isObject, printJson, type Json, type JsonObject } from "../json/json";
import { useRun } from "../run/store";
import { notify } from "../shell/notices";
import { ownerName } from "../shell/session";

const PAUSE_MS = 300;

export interface Draft {
  document: JsonObject;
  unparsed?: Typed;
  source: Source;
  changed: boolean;
  vars: JsonObject;
  breakpoints: string[];
  delay?: number;
  run: string | null;
  /** For a draft with changes: when it was written, in seconds, and its key in `localStorage`. */
  kept?: { at: number; key: string };
}

/** Whose drafts this page reads and writes. */
let owner = "";

/**
 * A tab has its own draft under this key in `sessionStorage`, for a reload. In `localStorage` the key
 * holds the last draft that had no changes. One with changes gets a new key each time it is written,
 * so no tab ever writes over another's.
 */
const ownKey = () => `stageflow.draft/${owner}`;
const prefix = () => `stageflow.unsaved/${owner}/`;

const unsavedKeys = () => Object.keys(localStorage).filter((key) => key.startsWith(prefix()));

const hasOwn = () => sessionStorage.getItem(ownKey()) !== null;

function parse(text: string | null) {
  const draft = parseObject(text ?? "");
  return isObject(draft?.document) ? (draft as unknown as Draft) : null;
}

/** What this tab's next write replaces in `localStorage`. */
let heldKey: string | undefined;
let stopKeeping: (() => void) | undefined;

/** The unsaved work of other tabs, open or closed, newest first. */
export const otherDrafts = () =>
  unsavedKeys()
    .filter((key) => key !== heldKey)
    .sort()
    .reverse()
    .flatMap((key) => parse(localStorage.getItem(key)) ?? []);

/** A tab finds its own draft again, and a new tab finds the latest of any. */
export function readDraft(caller: Caller): Draft | null {
  owner = ownerName({ caller });
  // Version 0.1.0 knew no users, and kept one draft for a tenant. Its next author inherits it.
  const tenantsKey = `stageflow.draft.${caller.tenant ?? ""}`;
  const inherited = localStorage.getItem(tenantsKey);
  if (inherited !== null) {
    localStorage.removeItem(tenantsKey);
    localStorage.setItem(ownKey(), inherited);
  }
  return (
    parse(sessionStorage.getItem(ownKey())) ??
    otherDrafts()[0] ??
    parse(localStorage.getItem(ownKey()))
  );
}

/** The work on screen goes on under the token that the person who sees it has put in. */
export function handOverDraft(caller: Caller) {
  stopKeeping?.();
  sessionStorage.removeItem(ownKey());
  owner = ownerName({ caller });
  writeDraft();
}

export function dropDraft(key: string | undefined) {
  if (key !== undefined) localStorage.removeItem(key);
}

/** Makes `draft` the one that this tab goes on with. A tab that still shows it keeps its own. */
export function takeOver(draft: Draft) {
  if (heldKey !== draft.kept?.key) dropDraft(heldKey);
  heldKey = draft.kept?.key;
}

/** A draft that a new tab has only shown is not its own to discard. Says whether that was so. */
export function leaveBorrowed(): boolean {
  const isBorrowed =
    heldKey !== undefined && !hasOwn() && !useDocument.getState().history.past.length;
  if (isBorrowed) heldKey = undefined;
  return isBorrowed;
}

export function forgetDrafts() {
  stopKeeping?.();
  sessionStorage.removeItem(ownKey());
  for (const key of [ownKey(), ...unsavedKeys()]) dropDraft(key);
}

function writeDraft() {
  const { vars, breakpoints, delay, id } = useRun.getState();
  const changed = isChanged();
  const key = `${prefix()}${Date.now()}-${Math.random()}`;
  const draft: Draft = {
    document: documentOf(),
    unparsed: unparsedOf(),
    source: useDocument.getState().source,
    changed,
    vars,
    breakpoints: [...breakpoints],
    delay,
    run: id,
    kept: changed ? { at: Date.now() / 1000, key } : undefined,
  };
  const text = printJson(draft as unknown as Json);
  sessionStorage.setItem(ownKey(), text);
  dropDraft(heldKey);
  heldKey = draft.kept?.key;
  localStorage.setItem(heldKey ?? ownKey(), text);
}

export function keepDraft() {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let kept = true;

  function write() {
    clearTimeout(timer);
    timer = undefined;
    try {
      writeDraft();
      kept = true;
    } catch {
      if (kept) notify(words().library.draftTooLarge, "error");
      kept = false;
    }
  }

  function leave(event: Event) {
    // Another tab may have taken this one's draft over. One that only looked leaves no copy behind.
    if (timer !== undefined || (hasOwn() && isChanged())) write();
    if (!kept && isChanged()) event.preventDefault();
  }

  stopKeeping?.();
  const schedule = () => (timer ??= setTimeout(write, PAUSE_MS));
  const subscriptions = [
    useDocument.subscribe((now, before) => {
      if (now.history !== before.history || now.source !== before.source) schedule();
    }),
    useRun.subscribe((now, before) => {
      const fields = ["vars", "breakpoints", "delay", "id"] as const;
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
