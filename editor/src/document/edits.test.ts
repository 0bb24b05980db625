import { expect, test } from "vitest";
import { keys, type JsonObject } from "../json/json";
import { excerpt, paste } from "./clipboard";
import { connect, moveNodes, remove, renameNode } from "./edits";
import { keyOf, readGraph, subpipelinesInReach } from "./graph";
import { variableNames } from "./variables";

/** Every kind of link there is, all leading to `target`. */
const everyLink = (target: string | null, branches: JsonObject[string]): JsonObject[] => [
  { id: "s", type: "stage", next: target, unknown: "x" },
  { id: "c", type: "condition", then: target, else: target },
  { id: "w", type: "switch", cases: [{ when: "x", next: target }], default: target },
  { id: "p", type: "parallel", branches, next: target },
  { id: "m", type: "map", body: target },
  { id: "t", type: "try", body: target, except: [{ next: target }] },
  { id: "a", type: "wait", timeout: 1, on_timeout: target },
];
const graph = {
  entry: "x",
  nodes: [{ id: "x" }, ...everyLink("x", ["x", { id: "b", entry: "x" }, "s"])],
};

test("a rename is followed by every link", () => {
  const [first] = readGraph(graph).nodes;
  expect(first && renameNode(graph, first, "y")).toEqual({
    entry: "y",
    nodes: [{ id: "y" }, ...everyLink("y", ["y", { id: "b", entry: "y" }, "s"])],
  });
});

test("a removal cuts every link", () => {
  expect(remove(graph, new Set([keyOf("x")]))).toEqual({ nodes: everyLink(null, ["s"]) });
});

test("the second node with an id is renamed without taking the links", () => {
  const twice = { nodes: [{ id: "a", next: "a" }, { id: "a" }] };
  const second = readGraph(twice).nodes[1];
  expect(second && renameNode(twice, second, "b").nodes).toEqual([
    { id: "a", next: "a" },
    { id: "b" },
  ]);
});

test("a link from a spare port adds a branch, a case or a handler", () => {
  const grown = (type: string, port: string) =>
    readGraph(connect({ nodes: [{ id: "n", type }] }, keyOf("n"), port, "to")).nodes[0]?.json[port];
  expect(grown("parallel", "branches")).toEqual(["to"]);
  expect(grown("switch", "cases")).toEqual([{ when: "true", next: "to" }]);
  expect(grown("try", "except")).toEqual([{ error_equals: ["*"], next: "to" }]);
});

test("a move keeps the rest of the metadata, and what is not a node", () => {
  const nodes = [{ id: "a", metadata: { note: 1, ui: { color: "red" } } }, 7];
  expect(moveNodes({ nodes }, () => ({ x: 1.4, y: 2 })).nodes).toEqual([
    { id: "a", metadata: { note: 1, ui: { color: "red", x: 1, y: 2 } } },
    7,
  ]);
});

test("pasted nodes keep their links to each other, and bring their subpipelines", () => {
  const child = { nodes: [] };
  const source: JsonObject = {
    nodes: [
      { id: "a", type: "subpipeline", subpipeline_id: "child", next: "b" },
      { id: "b", next: "c" },
      { id: "c" },
    ],
    subpipelines: { child, other: {} },
  };
  const piece = excerpt(source, [], new Set(["a", "b"].map(keyOf)));
  expect(paste({ nodes: [{ id: "b" }] }, [], piece).document).toEqual({
    nodes: [
      { id: "b" },
      { id: "a", type: "subpipeline", subpipeline_id: "child", next: "b_2" },
      { id: "b_2", next: null },
    ],
    subpipelines: { child },
  });
});

test("a pasted node calls the subpipeline that it was copied with", () => {
  const call = (id: string, name: string) => ({ id, type: "subpipeline", subpipeline_id: name });
  const [same, mine, theirs] = [{ entry: "same" }, { entry: "mine" }, { entry: "theirs" }];
  const piece = {
    nodes: [call("a", "same"), call("b", "sub")],
    subpipelines: { same, sub: theirs },
  };
  expect(paste({ nodes: [], subpipelines: { same, sub: mine } }, [], piece).document).toEqual({
    nodes: [call("a", "same"), call("b", "sub_2")],
    subpipelines: { same, sub: mine, sub_2: theirs },
  });
});

test("the nearest subpipeline of a name hides the others", () => {
  const document = { subpipelines: { a: { subpipelines: { b: {} } }, b: {} } };
  expect(subpipelinesInReach(document, ["a"]).get("b")).toEqual(["a", "b"]);
  expect(subpipelinesInReach(document, []).get("b")).toEqual(["b"]);
});

test("the names on offer are those that a graph writes or is given", () => {
  const document: JsonObject = {
    nodes: [
      { type: "entry", variables: { "a.$": "1" } },
      { type: "stage", outputs: { value: "b", "c.$": "output" } },
      { type: "map", collect: ["d"] },
      { type: "subpipeline", subpipeline_id: "child", inputs: { inner: "a" } },
    ],
    subpipelines: { child: { nodes: [] } },
  };
  expect(variableNames(document, [], { given: 1 })).toEqual(["a", "b", "c", "d", "given", "item"]);
  expect(variableNames(document, ["child"], { given: 1 })).toEqual(["inner"]);
});

test("a copied call brings all that it needs, once, and hides nothing", () => {
  const call = (name: string) => ({ id: name, type: "subpipeline", subpipeline_id: name });
  const subpipelines = {
    outer: { nodes: [call("inner")] },
    inner: { nodes: [call("outer")], variables: { lines: "list<Order>" } },
  };
  const types = { Order: { line: "Line" }, Line: { sku: "string" } };
  const source = { nodes: [call("outer")], subpipelines, types: { ...types, Unused: "int" } };
  const piece = excerpt(source, [], new Set([keyOf("outer")]));
  const once = paste({ subpipelines: { here: {} } }, ["here"], piece).document;
  expect(once).toEqual({
    subpipelines: { here: { nodes: [call("outer")] }, ...subpipelines },
    types,
  });
  expect(keys(paste(once, [], piece).document.subpipelines)).toEqual(["here", "outer", "inner"]);
});
