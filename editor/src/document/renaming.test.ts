import { expect, test } from "vitest";
import { printJson, type JsonObject } from "../json/json";
import type { Path } from "../json/path";
import { renameSubpipeline } from "./calls";
import { graphAt, scopeOf } from "./graph";
import { renameVariable } from "./renaming";
import { variablesAt } from "./variables";

const inARow = (...nodes: JsonObject[]) =>
  nodes.map((node, i) => ({ id: `n${i}`, next: `n${i + 1}`, ...node }));
const writer = (name: string) => ({ type: "stage", outputs: { value: name } });
const reader = (name: string) => ({ type: "stage", arguments: { vars: { text: name } } });
const rename = (document: JsonObject, write: Path, from = "a", to = "z") =>
  renameVariable(document, scopeOf(write), [from, to], write)?.document;

test("every kind of reader follows, and the declared type", () => {
  const graph = (v: string): JsonObject => ({
    variables: { [v]: "string", other: "int" },
    nodes: inARow(
      { type: "entry", variables: { [v]: "a", "twice.$": `vars.${v} + vars.${v}` } },
      { type: "stage", arguments: { vars: { a: v }, const: { kept: "a", "b.$": `vars.${v}` } } },
      { type: "stage", outputs: { a: "b", "c.$": `output.a + vars.${v}` }, expose: { [v]: "d" } },
      { type: "map", items: `[vars.${v}]` },
      { type: "wait", "prompt.$": `vars.${v}`, show: [v] },
      { type: "sleep", "for.$": `vars.${v}` },
      { type: "agent", "system.$": `vars.${v}`, tools: ["a", { vars: { a: v } }] },
      { type: "subpipeline", inputs: { a: v }, artifact_outputs: { e: "a" } },
      { type: "switch", cases: [{ when: `vars.${v}`, next: "n9" }] },
      { type: "condition", condition: `vars.${v}`, then: "n10", else: "n11" },
      { type: "stage", consume: [v] },
      { type: "terminal", artifacts: [v], result: { a: "a" } },
    ),
  });
  expect(printJson(rename(graph("a"), ["nodes", 0, "variables", "a"]))).toBe(printJson(graph("z")));
});

test("a list that is short for a mapping keeps the argument's name", () => {
  const document = { nodes: inARow(writer("a"), { arguments: { vars: ["a", "b"] } }) };
  expect(rename(document, ["nodes", 0, "outputs", "value"])).toEqual({
    nodes: inARow(writer("z"), { arguments: { vars: { a: "z", b: "b" } } }),
  });
});

test("a later write of the same name is another variable", () => {
  const graph = (first: string, second: string) => ({
    nodes: inARow(writer(first), { ...reader(first), ...writer(second) }, reader(second)),
  });
  expect(rename(graph("a", "a"), ["nodes", 0, "outputs", "value"])).toEqual(graph("z", "a"));
  expect(rename(graph("a", "a"), ["nodes", 1, "outputs", "value"])).toEqual(graph("a", "z"));
});

test("writers on two roads to one reader are one variable", () => {
  const graph = (v: string) => ({
    nodes: [
      { id: "t", type: "try", body: "one", except: [{ next: "two" }], next: "end" },
      { id: "one", ...writer(v) },
      { id: "two", ...writer(v) },
      { id: "end", ...reader(v) },
      { id: "unlinked", ...reader(v) },
    ],
  });
  expect(rename(graph("a"), ["nodes", 2, "outputs", "value"])).toEqual(graph("z"));
});

test("a map's item and what it collects follow", () => {
  const graph = (map: JsonObject, item: string, price: string, prices: string) => ({
    nodes: [
      { id: "each", type: "map", body: "body", next: "end", ...map },
      { id: "body", ...reader(item), ...writer(price) },
      { id: "end", ...reader(prices) },
    ],
  });
  const before = graph({ collect: ["a"] }, "item", "a", "a");
  expect(rename(before, ["nodes", 0, "item_var"], "item")).toEqual(
    graph({ collect: ["a"], item_var: "z" }, "z", "a", "a"),
  );
  expect(rename(before, ["nodes", 1, "outputs", "value"])).toEqual(
    graph({ collect: { z: "a" } }, "item", "z", "a"),
  );
  expect(rename(before, ["nodes", 0, "collect", "a"])).toEqual(
    graph({ collect: { a: "z" } }, "item", "a", "z"),
  );
});

test("callers follow what a subpipeline takes and hands back", () => {
  const graph = (given: string, back: string) => ({
    nodes: [
      {
        type: "subpipeline",
        subpipeline_id: "s",
        inputs: { [given]: "x" },
        artifact_outputs: { a: back },
      },
      { type: "agent", tools: [{ subpipeline: "s", const: { [`${given}.$`]: "1" } }] },
    ],
    subpipelines: {
      s: {
        nodes: inARow(
          { ...reader(given), ...writer(back) },
          { type: "terminal", artifacts: [back] },
        ),
      },
    },
  });
  const write = ["subpipelines", "s", "nodes", 0, "outputs", "value"];
  expect(rename(graph("a", "a"), write)).toEqual(graph("a", "z"));
  expect(renameVariable(graph("a", "b"), ["s"], ["a", "z"])?.document).toEqual(graph("z", "b"));
});

test("an unlinked reader stays with what its callers give", () => {
  const graph = (written: string) => ({
    nodes: [{ type: "subpipeline", subpipeline_id: "s", inputs: { a: "x" } }],
    subpipelines: {
      s: { nodes: [{ id: "first" }, { id: "r", ...reader("a") }, { id: "w", ...writer(written) }] },
    },
  });
  expect(rename(graph("a"), ["subpipelines", "s", "nodes", 2, "outputs", "value"])).toEqual(
    graph("z"),
  );
});

test("a rename that would lose a key is refused", () => {
  const document = { nodes: [{ type: "entry", variables: { a: 1, "z.$": "2" } }] };
  expect(rename(document, ["nodes", 0, "variables", "a"])).toBeUndefined();
});

test("a subpipeline's own callers follow its name, and no others", () => {
  const call = (name: string) => ({ type: "subpipeline", subpipeline_id: name });
  const graph = (name: string) => ({
    nodes: [call(name), { type: "agent", tools: [{ subpipeline: name }] }],
    subpipelines: {
      [name]: { nodes: [call(name)] },
      b: { nodes: [call("a")], subpipelines: { a: {} } },
    },
  });
  expect(printJson(renameSubpipeline(graph("a"), ["a"], "z"))).toBe(printJson(graph("z")));
});

test("a node is offered what some road brings to it", () => {
  const document: JsonObject = {
    variables: { given: "string" },
    nodes: [
      { id: "start", type: "entry", variables: { first: 1 }, next: "both" },
      { id: "both", type: "parallel", branches: ["left", "right"], next: "each" },
      { id: "left", ...writer("l") },
      { id: "right", ...writer("r") },
      { id: "each", type: "map", body: "pass", collect: { one: "all" }, next: "guard" },
      { id: "pass", ...writer("one") },
      {
        id: "guard",
        type: "try",
        body: "risky",
        except: [{ next: "handler", result_var: "error" }],
      },
      { id: "risky", ...writer("won") },
      { id: "handler" },
    ],
  };
  function at(id: string) {
    const node = graphAt(document, []).byId.get(id);
    return (
      node &&
      variablesAt(document, [], {}, node)
        .map(({ name }) => name)
        .join(" ")
    );
  }
  expect(at("right")).toBe("first given");
  expect(at("pass")).toBe("item l r first given");
  expect(at("risky")).toBe("all l r first given");
  expect(at("handler")).toBe("error won all l r first given");
});
