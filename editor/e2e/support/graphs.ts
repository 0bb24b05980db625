import type { Pipeline } from "./editor";

/** An entry, then `nodes` one after another, then a terminal. */
export function chain(nodes: Pipeline["nodes"], artifacts: string[] = []): Pipeline {
  const all: Pipeline["nodes"] = [{ id: "start", type: "entry" }, ...nodes];
  const linked = all.map((node, i) => ({ ...node, next: all[i + 1]?.id ?? "done" }));
  return { nodes: [...linked, { id: "done", type: "terminal", artifacts }] };
}

export const stage = (id: string, name: string, constants: object = {}, outputs?: object) => ({
  id,
  type: "stage",
  stage: name,
  arguments: { const: constants },
  ...(outputs && { outputs }),
});

export const twoReplies = chain(
  ["first", "second"].map((id) => stage(id, "SendReplyStage", { ticket_id: "T-1001", reply: id })),
);

/** A parallel map over `items`, which hands back what each pass of `body` has put in `seen`. */
export function forEach(items: string[], body: Pipeline["nodes"][0]): Pipeline {
  const each = { type: "map", mode: "parallel", items: JSON.stringify(items), body: body.id };
  const { nodes } = chain([{ id: "each", ...each, collect: { seen: "all" } }], ["all"]);
  return { nodes: [...nodes, body] };
}

const ask = { type: "wait", input: "approval", prompt: "Refund this order?", show: ["order"] };

export const review: Pipeline = {
  ...chain([{ id: "ask", ...ask, outputs: { approved: "approved" } }], ["approved"]),
  variables: { approved: "bool", order: "any" },
};

/** About `size` nodes, without positions: runs of stages, conditions, maps and tries. */
export function large(size: number): Pipeline {
  const nodes: Pipeline["nodes"] = [{ id: "start", type: "entry", next: "a0" }];
  const groups = Math.ceil(size / 10);
  for (let n = 0; n < groups; n++) {
    const set = (id: string, next?: string) => ({
      ...stage(`${id}${n}`, "SetValueStage", { value: n }, { value: id }),
      next,
    });
    const except = [{ error_equals: ["*"], next: `i${n}` }];
    nodes.push(
      set("a", `b${n}`),
      { id: `b${n}`, type: "condition", condition: "vars.a > 1", then: `c${n}`, else: `d${n}` },
      set("c", `d${n}`),
      { id: `d${n}`, type: "map", items: "[1]", body: `e${n}`, next: `g${n}` },
      set("e", `f${n}`),
      set("f"),
      { id: `g${n}`, type: "try", body: `h${n}`, except, next: `j${n}` },
      set("h"),
      set("i"),
      set("j", n + 1 < groups ? `a${n + 1}` : "done"),
    );
  }
  return { nodes: [...nodes, { id: "done", type: "terminal" }] };
}

/** Six events for each of `passes`. */
export const busy = (passes: number) =>
  ({
    nodes: [
      { id: "start", type: "entry", variables: { list: [...Array(passes).keys()] }, next: "each" },
      { id: "each", type: "map", items: "vars.list", body: "copy", next: "done" },
      stage("copy", "SetValueStage", { "value.$": "vars.item" }, { value: "seen" }),
      { id: "done", type: "terminal" },
    ],
  }) satisfies Pipeline;
