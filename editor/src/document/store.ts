// The open document. Forms, the canvas and the JSON text all change it here, in one history.
import { create } from "zustand";
import { isObject, parseObject, sameJson, type Json, type JsonObject } from "../json/json";
import { getIn, setIn, toPointer, type Path } from "../json/path";
import { pinPositions, signatureOf } from "../layout/scene";
import { sameScope } from "./calls";
import { graphAt, scopePath, type Scope } from "./graph";
import * as history from "./history";
import { emptyPipeline } from "./templates";

/** Where the open document came from. */
export interface Source {
  name: string;
  /** Set for a saved pipeline: the version on screen, and the newest that is known of. */
  saved?: { version: number; latest: number };
}

/** JSON as it was typed for the object at `path`. */
export interface Typed {
  path: Path;
  text: string;
}

/** The document after one edit. */
interface Step {
  document: JsonObject;
  /** The JSON that this edit typed. While it does not parse, `document` is the one before it. */
  typed?: Typed & { parses: boolean };
  /** The box that this edit was typed in, and the document before the first key there. */
  box?: { name: string; before: JsonObject };
  /** Where the edit was made, so that undoing it can be seen. */
  view?: Pick<DocumentState, "scope" | "selection">;
  /** Makes, or takes back, a change outside the document that belongs to this edit. */
  alongside?: (forwards: boolean) => void;
}

interface DocumentState {
  history: history.History<Step>;
  source: Source;
  /** The document as it was opened or saved; null for a restored draft that had changes. */
  baseline: JsonObject | null;
  /** Counts the documents opened, so that views know to start afresh. */
  opened: number;
  scope: Scope;
  /** Keys of nodes and links in the graph at `scope`. */
  selection: ReadonlySet<string>;
  /** A node that the canvas should bring into view. */
  focus: { key: string } | null;
  /** Counts the edits and commands that text which does not parse has turned away. */
  refusals: number;
}

export const useDocument = create<DocumentState>(() => ({
  history: history.begin({ document: emptyPipeline() }),
  source: { name: "" },
  baseline: null,
  opened: 0,
  scope: [],
  selection: new Set(),
  focus: null,
  refusals: 0,
}));
const { getState, setState } = useDocument;

export const documentOf = (state = getState()) => state.history.present.document;
export const graphOf = (state = getState()) => graphAt(documentOf(state), state.scope);
export const typedOf = (state = getState()) => state.history.present.typed;
export const unparsedOf = (state = getState()): Typed | undefined =>
  typedOf(state)?.parses ? undefined : typedOf(state);
export const isChanged = (state = getState()) =>
  documentOf(state) !== state.baseline || unparsedOf(state) !== undefined;

export function selectedNode(state = getState()) {
  const [key = ""] = state.selection;
  return state.selection.size === 1 ? graphOf(state).byKey.get(key) : undefined;
}

export function openDocument(document: JsonObject, source: Source, changed = false) {
  setState(({ opened }) => ({
    history: history.begin({ document }),
    source,
    baseline: changed ? null : document,
    opened: opened + 1,
    scope: [],
    selection: new Set(),
    focus: null,
  }));
}

function travel(next: DocumentState["history"], view: Step["view"] = getState()) {
  const survives = isObject(getIn(next.present.document, scopePath(view.scope)));
  const { scope, selection } = survives ? view : { scope: [], selection: new Set<string>() };
  // The canvas frames each new scope, so one that is the same must stay the same object.
  setState({ history: next, selection, ...(!sameScope(scope, getState().scope) && { scope }) });
}

function cross(step: Step, next: DocumentState["history"], forwards: boolean) {
  if (next === getState().history) return;
  travel(next, step.view);
  step.alongside?.(forwards);
  const node = selectedNode();
  if (node) setState({ focus: { key: node.key } });
}

export function undo() {
  const now = getState().history;
  cross(now.present, history.undo(now), false);
}

export function redo() {
  const next = history.redo(getState().history);
  cross(next.present, next, true);
}

function record(step: Step, burst?: string) {
  const { scope, selection } = getState();
  if (step.typed?.parses !== false) setState({ refusals: 0 });
  travel(history.record(getState().history, { ...step, view: { scope, selection } }, burst));
}

/** Text that does not parse holds up all else, which would otherwise lose it or go on without it. */
export function isHeldUp(): boolean {
  if (unparsedOf()) setState(({ refusals }) => ({ refusals: refusals + 1 }));
  return unparsedOf() !== undefined;
}

type Change = (document: JsonObject) => JsonObject;

function pinned(document: JsonObject) {
  const { scope } = getState();
  return setIn(document, scopePath(scope), pinPositions(graphAt(document, scope)));
}

/** Before an edit of the links, nodes that have no position get theirs, so that none of them jumps. */
function applied(change: Change, document: JsonObject) {
  const shape = (whole: JsonObject) => signatureOf(graphAt(whole, getState().scope));
  const changed = change(document);
  return shape(changed) === shape(document) ? changed : change(pinned(document));
}

/** Makes one step of the history. Says whether it did. */
export function edit(change: Change, alongside?: Step["alongside"]): boolean {
  if (isHeldUp()) return false;
  const document = applied(change, documentOf());
  if (document === documentOf()) return false;
  record({ document, alongside });
  alongside?.(true);
  return true;
}

/** An edit of what the canvas shows, where every node has a position. */
export function editDrawing(change: Change, burst?: string): boolean {
  if (isHeldUp()) return false;
  const before = pinned(documentOf());
  const document = change(before);
  if (document !== before) record({ document }, burst);
  return document !== before;
}

export function editGraph(change: Change, burst?: string) {
  const { scope } = getState();
  return editDrawing(
    (whole) => setIn(whole, scopePath(scope), change(graphAt(whole, scope).json)),
    burst,
  );
}

/** The document from before the keys that were last typed, if they were typed in the box `name`. */
function beforeTyping(name: string) {
  const { box, document } = getState().history.present;
  return box?.name === name ? box.before : document;
}

/**
 * An edit by typing. `change` is given the document from before the first key in this box, so what
 * was typed on the way leaves no trace: a key that was cleared comes back in its place.
 */
export function typeInto(name: string, change: Change) {
  if (isHeldUp()) return;
  const before = beforeTyping(name);
  const document = applied(change, before);
  if (document !== documentOf()) record({ document, box: { name, before } }, name);
}

export const setValue = (path: Path, value: Json | undefined) =>
  typeInto(toPointer(path), (document) => setIn(document, path, value));

/** Takes JSON text for the object at `path`, whether or not it parses. An empty part is left out. */
export function typeJson({ path, text }: Typed) {
  const name = toPointer(path);
  if (name !== toPointer(unparsedOf()?.path ?? path) && isHeldUp()) return;
  const before = beforeTyping(name);
  const parsed = parseObject(text);
  const value = path.length && sameJson(parsed, {}) ? undefined : parsed;
  const same = [documentOf(), before].find((known) => sameJson(getIn(known, path), value));
  const document = parsed ? (same ?? setIn(before, path, value)) : documentOf();
  record({ document, typed: { path, text, parses: !!parsed }, box: { name, before } }, name);
}

export const discardUnparsed = () => record({ document: documentOf() });

export const useValue = (path: Path) => useDocument((state) => getIn(documentOf(state), path));

export const select = (keys: Iterable<string>) => setState({ selection: new Set(keys) });

export function enterScope(scope: Scope) {
  if (!sameScope(scope, getState().scope) && isObject(getIn(documentOf(), scopePath(scope)))) {
    setState({ scope, selection: new Set(), focus: null });
  }
}

export function reveal(scope: Scope, key: string) {
  enterScope(scope);
  setState({ focus: { key } });
}
