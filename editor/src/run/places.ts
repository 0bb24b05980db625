import { calledBy, graphAt, keyOf, placeOf, type Scope } from "../document/graph";
import type { JsonObject } from "../json/json";

/** A node that a run visited, found in the document. */
export interface Spot {
  scope: Scope;
  key: string;
  place: string;
  /** The innermost block around it in the same graph. */
  block: string | undefined;
  /** The places of the subpipeline nodes that the run came through, outermost first. */
  callers: string[];
}

/** Follows a visit's path, such as `per_ticket[3]/draft/send#2@2`, through the document. */
export function spotOf(document: JsonObject, path: string, id: string): Spot {
  let scope: Scope = [];
  let block: string | undefined;
  const callers = [];
  for (const segment of path.split("/").slice(0, -1)) {
    const node = graphAt(document, scope).byId.get(idOf(segment));
    const called = node && calledBy(document, scope, node);
    block = called ? undefined : node?.key;
    if (called) {
      callers.push(placeOf(scope, node.key));
      scope = called;
    }
  }
  return { scope, block, callers, key: keyOf(id), place: placeOf(scope, keyOf(id)) };
}

const idOf = (segment: string) =>
  segment
    .replace(/[[#@].*/s, "")
    .replace(/%([\dA-F]{2})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));

/** A visit's path without its attempt, which a stage's events carry and the debugger's may not. */
export const visitOf = (path: string) => path.replace(/@\d+$/, "");
