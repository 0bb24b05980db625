import {
  calledBy,
  graphAt,
  keyOf,
  placeOf,
  subpipelinesInReach,
  type Scope,
} from "../document/graph";
import { asList, asObject, asText, type JsonObject } from "../json/json";

/** A node that a run visited, found in the document. */
export interface Spot {
  scope: Scope;
  key: string;
  place: string;
  /** The innermost block around it in the same graph. */
  block: string | undefined;
  /** The places of the subpipeline nodes that the run came through, outermost first. */
  callers: string[];
  /** For a visit inside the agent at `place`: a turn of its model, or a tool called in that turn. */
  call: { turn: number; tool: string | undefined } | undefined;
}

/** Follows a visit's path, such as `per_ticket[3]/draft/send#2@2`, through the document. */
export function spotOf(document: JsonObject, path: string, id: string): Spot {
  let scope: Scope = [];
  let block: string | undefined;
  let call: Spot["call"];
  const callers = [];
  const segments = path.split("/");
  while (segments.length > 1) {
    const node = graphAt(document, scope).byId.get(idOf(segments.shift() ?? ""));
    let called = node && calledBy(document, scope, node);
    if (node?.type === "agent") {
      // Inside an agent come a turn, a tool, and the nodes of a tool that is a subpipeline.
      const [turn = "", tool] = segments.splice(0, 2);
      const named = { turn: Number(/#(\d+)/.exec(turn)?.[1] ?? 1), tool: tool && idOf(tool) };
      if (!segments.length) call = named;
      else called = subpipelinesInReach(document, scope).get(subpipelineOf(node.json, named.tool));
    }
    block = called || call ? undefined : node?.key;
    if (node && called) {
      callers.push(placeOf(scope, node.key));
      scope = called;
    }
  }
  return { scope, block, callers, call, key: keyOf(id), place: placeOf(scope, keyOf(id)) };
}

const subpipelineOf = (agent: JsonObject, tool = "") =>
  asText(
    asList(agent.tools)
      .map(asObject)
      .find(({ name }) => name === tool)?.subpipeline,
  ) || tool;

const idOf = (segment: string) =>
  segment
    .replace(/[[#@].*/s, "")
    .replace(/%([\dA-F]{2})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));

/** A visit's path without its attempt, which a stage's events carry and the debugger's may not. */
export const visitOf = (path: string) => path.replace(/@\d+$/, "");
