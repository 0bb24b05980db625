// Seeded random sessions of editing, through the commands that the page calls.
import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { giveId, nameSubpipeline, nameVariable, writeAs } from "../inspector/renames";
import { asObject, asText, parseJson, prettyJson, type JsonObject } from "../json/json";
import { callsOf, callsWithin, scopesWithin, subpipelineNames } from "./calls";
import * as commands from "./commands";
import { freshName } from "./edits";
import { graphAt, NODE_TYPES, scopePath } from "./graph";
import * as store from "./store";
import { newNode } from "./templates";
import { usesOf } from "./uses";
import { variableNames, variablesAt } from "./variables";

// The run's commands reach for the browser as they load.
vi.mock("../run/commands", () => ({ renameBreakpoint: () => undefined }));

// Keys that follow closely are one step, however slow the machine.
vi.useFakeTimers({ toFake: ["Date"] });

const example = (name: string) =>
  asObject(
    parseJson(
      readFileSync(
        new URL(`../../../examples/support_bot/pipelines/${name}.json`, import.meta.url),
        "utf8",
      ),
    ),
  );
const call = (id: string, name: string, next: string | null = null) => ({
  id,
  type: "subpipeline",
  subpipeline_id: name,
  next,
});
/** Calls that nest, go round, and hide one another. */
const NESTED: JsonObject = {
  nodes: [call("one", "a", "two"), call("two", "b")],
  subpipelines: {
    a: {
      nodes: [call("x", "b", "y"), call("y", "c")],
      subpipelines: { c: { nodes: [call("z", "b")] } },
    },
    b: { nodes: [call("x", "c", "y"), call("y", "a")] },
    c: { nodes: [{ id: "end", type: "terminal" }] },
  },
};
const DOCUMENTS = [...["support-bot", "batch-triage", "agent-review"].map(example), NESTED];

function dice(seed: number) {
  let state = seed * 2654435761;
  const below = (n: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * n);
  };
  return { below, pick: <T>(items: readonly T[]) => items[below(items.length)] };
}

/** Links and calls that lead nowhere. */
const danglingNames = (document: JsonObject) => [
  ...callsWithin(document).flatMap(({ name, called }) => (called ? [] : name)),
  ...scopesWithin(document).flatMap((scope) => {
    const { json, nodes, byId } = graphAt(document, scope);
    const targets = nodes.flatMap(({ ports }) => ports.map(({ target }) => target));
    return [asText(json.entry), ...targets].filter((id) => id && !byId.has(id));
  }),
];

/** Reads that nothing writes for, counted, since a rename changes their names. */
function unfedReads(document: JsonObject) {
  return scopesWithin(document).flatMap((scope) => {
    const { nodes } = graphAt(document, scope);
    const reads = nodes.flatMap((node) =>
      usesOf(node.json).filter(
        ({ name, role, moment }) =>
          role === "reads" &&
          !variablesAt(document, scope, {}, node, moment).some((known) => known.name === name),
      ),
    );
    const returned = nodes.flatMap(({ json }) => json.artifacts ?? []);
    const taken = callsOf(document, scope).flatMap(({ node }) =>
      Object.values(asObject(node.json.artifact_outputs)),
    );
    return [...reads, ...taken.filter((name) => !returned.includes(name ?? ""))];
  }).length;
}

function session(seed: number) {
  const { below, pick } = dice(seed);
  let clipboard: JsonObject | undefined;
  let names = 0;
  const newName = () => `${pick(["v", "имя", "_"]) ?? ""}${names++}`;
  const scope = () => store.useDocument.getState().scope;
  const anyNode = () => pick(store.graphOf().nodes);
  const selectSome = () =>
    store.select(Array.from({ length: 1 + below(3) }, () => anyNode()?.key ?? ""));

  const renames = {
    writer() {
      const node = anyNode();
      const use = node && pick(usesOf(node.json).filter(({ role }) => role === "writes"));
      if (use) writeAs([...scopePath(scope()), "nodes", node.index, ...use.path], newName());
    },
    variable() {
      const name = pick(variableNames(store.documentOf(), scope(), {}));
      if (name) nameVariable(scope(), name, newName());
    },
    node() {
      const node = anyNode();
      if (node) giveId(node, newName());
    },
    subpipeline() {
      const renamed = pick(scopesWithin(store.documentOf()).slice(1));
      if (renamed) nameSubpipeline(renamed, freshName("sub", subpipelineNames(store.documentOf())));
    },
  };
  const others = {
    undo: store.undo,
    redo: store.redo,
    enter: () => store.enterScope(pick(scopesWithin(store.documentOf())) ?? []),
    add() {
      store.select([anyNode()?.key ?? ""]);
      commands.addNode(newNode(pick(NODE_TYPES) ?? "stage"), { x: 0, y: 0 });
    },
    remove() {
      store.select([anyNode()?.key ?? ""]);
      commands.deleteSelection();
    },
    copy() {
      selectSome();
      clipboard = asObject(parseJson(prettyJson(commands.copySelection())));
    },
    paste: () => clipboard && commands.pasteNodes(clipboard),
    duplicate() {
      const before = scopesWithin(store.documentOf());
      selectSome();
      commands.duplicateSelection();
      expect(scopesWithin(store.documentOf())).toEqual(before);
    },
    type() {
      const path = [...scopePath(scope()), "metadata", "note"];
      store.setValue(path, pick(["a", "ab", undefined]));
    },
    json() {
      const text = prettyJson(store.documentOf());
      store.typeJson({ path: [], text: text.slice(0, below(text.length)) });
      commands.arrangeGraph();
      expect(prettyJson(store.documentOf())).toBe(text);
      store.typeJson({ path: [], text });
    },
  };
  const actions = Object.entries({ ...renames, ...others });
  return () => {
    const [name = "", act] = pick(actions) ?? [];
    const unfed = name in renames ? unfedReads(store.documentOf()) : undefined;
    act?.();
    expect(danglingNames(store.documentOf()), name).toEqual([]);
    if (unfed !== undefined) expect(unfedReads(store.documentOf()), name).toBe(unfed);
  };
}

const SEEDS = Number(process.env.STAGEFLOW_EDITOR_SEEDS ?? 60);

test.each([...Array(SEEDS).keys()])(
  "session %i leaves no name dangling, and undoes to the same bytes",
  (seed) => {
    const opened = DOCUMENTS[seed % DOCUMENTS.length] ?? {};
    const original = prettyJson(opened);
    store.openDocument(opened, { name: "" });
    const bytes = () => store.unparsedOf()?.text ?? prettyJson(store.documentOf());
    const history = () => store.useDocument.getState().history;
    const step = session(seed);
    // What stood at each depth of the history, when it last was the present.
    const seen = [original];
    for (let i = 0; i < 50; i++) {
      step();
      seen[history().past.length] = bytes();
    }
    const depth = history().past.length;
    for (let at = depth; at > 0; at--) {
      store.undo();
      expect(bytes()).toBe(seen[at - 1]);
    }
    expect(bytes()).toBe(original);
    for (let at = 1; at <= depth; at++) {
      store.redo();
      expect(bytes()).toBe(seen[at]);
    }
  },
);
