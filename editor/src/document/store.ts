import { create } from "zustand";
import { isObject, type Json, type JsonObject } from "../json/json";
import { getIn, setIn, toPointer, type Path } from "../json/path";
import { pinPositions } from "../layout/scene";
import { graphAt, scopePath, type Scope } from "./graph";
import * as history from "./history";
import { emptyPipeline } from "./templates";

/** Where the open document came from. */
export interface Source {
  name: string;
  /** Set for a saved pipeline: the version on screen, and the newest that is known of. */
  saved?: { version: number; latest: number };
}

interface DocumentState {
  history: history.History<JsonObject>;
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
}

export const useDocument = create<DocumentState>(() => ({
  history: history.begin(emptyPipeline()),
  source: { name: "" },
  baseline: null,
  opened: 0,
  scope: [],
  selection: new Set(),
  focus: null,
}));
const { getState, setState } = useDocument;

export const documentOf = (state = getState()) => state.history.present;
export const graphOf = (state = getState()) => graphAt(documentOf(state), state.scope);
export const isChanged = (state = getState()) => documentOf(state) !== state.baseline;

export function selectedNode(state = getState()) {
  const [key = ""] = state.selection;
  return state.selection.size === 1 ? graphOf(state).byKey.get(key) : undefined;
}

export function openDocument(document: JsonObject, source: Source, changed = false) {
  setState(({ opened }) => ({
    history: history.begin(document),
    source,
    baseline: changed ? null : document,
    opened: opened + 1,
    scope: [],
    selection: new Set(),
    focus: null,
  }));
}

function travel(next: DocumentState["history"]) {
  const { scope } = getState();
  const scopeSurvives = isObject(getIn(next.present, scopePath(scope)));
  setState({ history: next, ...(!scopeSurvives && { scope: [], selection: new Set<string>() }) });
}

export const undo = () => travel(history.undo(getState().history));
export const redo = () => travel(history.redo(getState().history));

export const replaceDocument = (document: JsonObject, burst?: string) =>
  travel(history.record(getState().history, document, burst));

/**
 * Changes the document. Nodes on screen that had no position get theirs first: merely opening
 * a graph leaves it as it was, and editing it does not make the others jump.
 */
export function edit(change: (document: JsonObject) => JsonObject, burst?: string) {
  const pinned = setIn(documentOf(), scopePath(getState().scope), pinPositions(graphOf()));
  const changed = change(pinned);
  if (changed !== pinned) replaceDocument(changed, burst);
}

export function editGraph(change: (graph: JsonObject) => JsonObject, burst?: string) {
  const { scope } = getState();
  edit((whole) => setIn(whole, scopePath(scope), change(graphAt(whole, scope).json)), burst);
}

export const setValue = (path: Path, value: Json | undefined) =>
  edit((document) => setIn(document, path, value), toPointer(path));

export const useValue = (path: Path) => useDocument((state) => getIn(documentOf(state), path));

export const select = (keys: Iterable<string>) => setState({ selection: new Set(keys) });

export function enterScope(scope: Scope) {
  const same = toPointer(scope) === toPointer(getState().scope);
  if (!same && isObject(getIn(documentOf(), scopePath(scope)))) {
    setState({ scope, selection: new Set(), focus: null });
  }
}

export function reveal(scope: Scope, key: string) {
  enterScope(scope);
  setState({ focus: { key } });
}
