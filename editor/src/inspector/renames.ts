// Renames as one step of the history, with what the next run keeps under the old name.
import { renameSubpipeline, sameScope } from "../document/calls";
import * as edits from "../document/edits";
import { keyOf, nodeAt, scopeOf, scopePath, graphAt } from "../document/graph";
import type { GraphNode, Scope } from "../document/graph";
import { renameVariable } from "../document/renaming";
import { documentOf, edit, enterScope, select, typeInto, useDocument } from "../document/store";
import { setEntry, usesOf } from "../document/uses";
import type { JsonObject } from "../json/json";
import { renameKey, setIn, toPointer, type Path } from "../json/path";
import { renameBreakpoint } from "../run/commands";
import { useRun } from "../run/store";

export function giveId(node: GraphNode, id: string) {
  const { scope } = useDocument.getState();
  const done = edit(
    (document) =>
      setIn(document, scopePath(scope), edits.renameNode(graphAt(document, scope).json, node, id)),
    (forwards) => (forwards ? renameBreakpoint(node.id, id) : renameBreakpoint(id, node.id)),
  );
  if (done) select([keyOf(id)]);
}

export function nameSubpipeline(renamed: Scope, name: string) {
  const { scope, selection } = useDocument.getState();
  const done = edit((document) => renameSubpipeline(document, renamed, name));
  if (!done || !sameScope(scope.slice(0, renamed.length), renamed)) return;
  enterScope(scope.with(renamed.length - 1, name));
  select(selection);
}

function renameStartingValue(from: string, to: string) {
  const { vars } = useRun.getState();
  if (!Object.hasOwn(vars, to)) useRun.setState({ vars: renameKey(vars, from, to) });
}

/** `write` is as for `renameVariable`. */
export function nameVariable(scope: Scope, from: string, to: string, write?: Path) {
  const rename = (document: JsonObject) => renameVariable(document, scope, [from, to], write);
  const startsRun = !scope.length && rename(documentOf())?.given;
  edit(
    (document) => rename(document)?.document ?? document,
    (forwards) => {
      if (startsRun) renameStartingValue(forwards ? from : to, forwards ? to : from);
    },
  );
}

function writtenAt(document: JsonObject, path: Path) {
  const inNode = toPointer(path.slice(2 * scopeOf(path).length + 2));
  return usesOf(nodeAt(document, path)?.json ?? {}).find(
    (use) => use.role === "writes" && toPointer(use.path) === inNode,
  )?.name;
}

function renamedAt(document: JsonObject, path: Path, name: string) {
  const before = writtenAt(document, path);
  if (before === name) return document;
  return before && name
    ? renameVariable(document, scopeOf(path), [before, name], path)?.document
    : setEntry(document, path, name || undefined);
}

export const canWriteAs = (path: Path, name: string) =>
  renamedAt(documentOf(), path, name) !== undefined;

/** Has the place at `path` write another variable, or none. What read the old one follows. */
export function writeAs(path: Path, name: string) {
  const before = writtenAt(documentOf(), path);
  if (before && name) return nameVariable(scopeOf(path), before, name, path);
  // A name that is cleared, and then another typed, is a rename too.
  typeInto(toPointer(path), (document) => renamedAt(document, path, name) ?? document);
}
