import { expect, test } from "vitest";
import { keyOf, placeOf } from "../document/graph";
import type { JsonObject } from "../json/json";
import { spotOf } from "./places";
import { Trace } from "./trace";

const pipeline: JsonObject = {
  variables: { approved: "bool" },
  nodes: [
    { id: "guard", type: "try", body: "a/b" },
    { id: "a/b", type: "subpipeline", subpipeline_id: "child" },
    { id: "ask", type: "wait", outputs: { ok: "approved", "x.$": "output.?note.orValue('')" } },
  ],
  subpipelines: { child: { nodes: [{ id: "send", type: "stage" }] } },
};
const SEND = placeOf(["child"], keyOf("send"));

function traced(...events: [type: string, path: string, rest?: JsonObject][]) {
  const trace = new Trace(pipeline);
  for (const [index, [type, path, rest]] of events.entries()) {
    const node = decodeURIComponent(path.replace(/.*\//, "").replace(/[#@].*/, ""));
    trace.add({ index, type, path, node, ...rest });
  }
  return trace;
}

test("a path is followed into subpipelines", () => {
  expect(spotOf(pipeline, "guard#2@3/a%2Fb@2/send#2", "send")).toMatchObject({
    place: SEND,
    callers: [keyOf("a/b")],
  });
});

test("a step shows its own changes, however branches interleave", () => {
  const { steps } = traced(
    ["node_enter", "p[0]/x", { vars: { item: 0, gone: 1 } }],
    ["node_enter", "p[1]/x", { set: { item: 1 }, drop: [] }],
    ["node_exit", "p[0]/x", { set: { item: 0, made: [2] }, drop: ["gone"] }],
  );
  expect(steps[0]?.changes).toEqual([
    { name: "made", before: undefined, after: [2] },
    { name: "gone", before: 1, after: undefined },
  ]);
});

test("the cost of every attempt goes to the node and to its callers", () => {
  const charged = { payload: { stage: "Send", tokens: 5 } };
  const { marks } = traced(
    ["node_enter", "a%2Fb/send"],
    ["stage_charged", "a%2Fb/send", charged],
    ["stage_charged", "a%2Fb/send@2", charged],
  );
  const costs = [SEND, keyOf("a/b")].map((place) => marks.get(place)?.cost);
  expect(costs).toEqual(Array(2).fill(new Map([["tokens", 10]])));
});

test("a caught error ends the visits that it passed through", () => {
  const { marks } = traced(
    ["node_enter", "guard"],
    ["node_enter", "guard/a%2Fb"],
    ["node_enter", "guard/a%2Fb/send"],
    ["try_caught", "guard"],
  );
  expect([...marks.values()].map((mark) => mark.open)).toEqual([1, 0, 0]);
});

test("an event that comes twice counts once", () => {
  const trace = traced(["node_enter", "guard"]);
  trace.add({ index: 0, type: "node_enter", path: "guard", node: "guard" });
  expect(trace.steps).toHaveLength(1);
});

test("a visit that a restart cut off counts once, and so does its text", () => {
  const says = (text: string) => ({ payload: { stream: true, text } });
  const { steps, marks, texts } = traced(
    ["node_enter", "ask"],
    ["stage_started", "ask"],
    ["narration", "ask", says("one ")],
    ["node_enter", "ask"],
    ["stage_started", "ask"],
    ["narration", "ask", says("one two")],
    ["node_exit", "ask"],
  );
  expect(steps).toHaveLength(1);
  expect(marks.get(keyOf("ask"))).toMatchObject({ visits: 1, open: 0, unbegun: 0 });
  expect([...texts.values()]).toEqual(["one two"]);
});
