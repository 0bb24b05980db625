// Who calls which subpipeline, and what keeps those calls whole.
import { asList, asText, keys, type JsonObject } from "../json/json";
import { getIn, renameKey, setIn, toPointer, type Path } from "../json/path";
import { graphAt, scopePath, subpipelinesInReach, type GraphNode, type Scope } from "./graph";

export interface Call {
  /** Where the document holds the name. */
  path: Path;
  name: string;
  /** The graph that calls, and the one that is called, if there is one. */
  scope: Scope;
  called: Scope | undefined;
  node: GraphNode;
}

export const sameScope = (a: Scope | undefined, b: Scope) =>
  a !== undefined && toPointer(a) === toPointer(b);

/** `scope`, and those of all the subpipelines inside it. */
export const scopesWithin = (document: JsonObject, scope: Scope = []): Scope[] => [
  scope,
  ...keys(graphAt(document, scope).json.subpipelines).flatMap((name) =>
    scopesWithin(document, [...scope, name]),
  ),
];

/** A new subpipeline takes none of these, so that it hides no other. */
export const subpipelineNames = (document: JsonObject) =>
  new Set(scopesWithin(document).flatMap((scope) => scope.slice(-1)));

const callPaths = ({ type, json }: GraphNode): Path[] =>
  type === "subpipeline"
    ? [["subpipeline_id"]]
    : asList(json.tools).map((_, i) => ["tools", i, "subpipeline"]);

export function callsIn(document: JsonObject, scope: Scope): Call[] {
  const inReach = subpipelinesInReach(document, scope);
  return graphAt(document, scope).nodes.flatMap((node) =>
    callPaths(node).flatMap((field) => {
      const name = asText(getIn(node.json, field));
      const path = [...scopePath(scope), "nodes", node.index, ...field];
      return name ? [{ path, name, scope, node, called: inReach.get(name) }] : [];
    }),
  );
}

export const callsWithin = (document: JsonObject, scope: Scope = []) =>
  scopesWithin(document, scope).flatMap((inner) => callsIn(document, inner));

export const callsOf = (document: JsonObject, scope: Scope) =>
  scope.length
    ? callsWithin(document, scope.slice(0, -1)).filter(({ called }) => sameScope(called, scope))
    : [];

export function renameSubpipeline(document: JsonObject, scope: Scope, name: string): JsonObject {
  const followed = callsOf(document, scope).reduce(
    (result, call) => setIn(result, call.path, name),
    document,
  );
  const holder = scopePath(scope).slice(0, -1);
  return setIn(followed, holder, renameKey(getIn(followed, holder), scope.at(-1) ?? "", name));
}
