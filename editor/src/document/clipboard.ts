// Taking nodes out of a document and putting them into one, with all that they need.
import { asList, asObject, asText, entries, isObject, objectOf, printJson } from "../json/json";
import type { Json, JsonObject } from "../json/json";
import { getIn, setIn, toPointer } from "../json/path";
import { callsIn, callsWithin, sameScope, subpipelineNames, type Call } from "./calls";
import { addNodes, freshName, placed, positionOf, stemOf } from "./edits";
import { graphAt, keyOf, scopePath, subpipelinesInReach, type Scope } from "./graph";
import { relink } from "./ports";

/** The calls that the subpipeline at `scope` makes to what it does not hold itself. */
const outwardCalls = (document: JsonObject, scope: Scope) =>
  callsWithin(document, scope).filter(
    ({ called }) =>
      called?.length === scope.length || !sameScope(called?.slice(0, scope.length), scope),
  );

/** The graph at `scope`, with each of `calls` made to the name that `nameFor` gives. */
function redirected(document: JsonObject, scope: Scope, calls: Call[], nameFor: NameFor) {
  const changed = calls.reduce(
    (result, { path, name, called }) => setIn(result, path, called ? nameFor(called) : name),
    document,
  );
  return graphAt(changed, scope).json;
}
type NameFor = (called: Scope) => string;

/** The chosen nodes as a pipeline of their own, with the subpipelines and types that they need. */
export function excerpt(document: JsonObject, scope: Scope, chosen: ReadonlySet<string>) {
  const taken = subpipelineNames(document);
  const needed = new Map<string, { name: string; scope: Scope }>();
  const names = new Set<string>();
  function nameFor(called: Scope) {
    const own = called.at(-1) ?? "";
    // Two subpipelines of one name, from different levels, now stand side by side.
    const name =
      needed.get(toPointer(called))?.name ?? (names.has(own) ? freshName(own, taken) : own);
    needed.set(toPointer(called), { name, scope: called });
    names.add(name);
    taken.add(name);
    return name;
  }

  const calls = callsIn(document, scope).filter(({ node }) => chosen.has(node.key));
  const all = asList(redirected(document, scope, calls, nameFor).nodes);
  const nodes = graphAt(document, scope).nodes.filter(({ key }) => chosen.has(key));
  let piece: JsonObject = { nodes: nodes.map(({ index }) => all[index] ?? null) };
  for (const { name, scope: called } of needed.values()) {
    const graph = redirected(document, called, outwardCalls(document, called), nameFor);
    piece = setIn(piece, ["subpipelines", name], graph);
    for (const [type, declared] of typesFor(document, called)) {
      piece = setIn(piece, ["types", type], declared);
    }
  }
  return piece;
}

/** The named types that the subpipeline at `scope` takes from the graphs around it. */
function typesFor(document: JsonObject, scope: Scope) {
  const around = new Map(
    scope.flatMap((_, depth) => entries(graphAt(document, scope.slice(0, depth)).json.types)),
  );
  const declarations = (graph: Json): Json[] => {
    const { variables = null, types = null, subpipelines } = asObject(graph);
    return [variables, types, ...entries(subpipelines).flatMap(([, inner]) => declarations(inner))];
  };
  const needed = new Map<string, Json>();
  const pending = declarations(graphAt(document, scope).json);
  for (const declaration of pending) {
    for (const word of printJson(declaration).split(/\P{XID_Continue}+/u)) {
      const type = around.get(word);
      if (type === undefined || needed.has(word)) continue;
      needed.set(word, type);
      pending.push(type);
    }
  }
  return needed;
}

/** A graph without what does not bear on its runs, such as where its nodes stand. */
function essence(graph: Json): Json {
  const bare = (value: Json) => setIn(asObject(value), ["metadata"], undefined);
  const { nodes, subpipelines } = asObject(graph);
  const inner = entries(subpipelines).map(([name, value]) => [name, essence(value)] as const);
  return { ...bare(graph), nodes: asList(nodes).map(bare), subpipelines: objectOf(inner) };
}

/** Whether two subpipelines do the same, all that they call included. */
function areAlike(piece: JsonObject, theirs: Scope, document: JsonObject, ours: Scope) {
  const pairs = new Map<string, [Scope, Scope]>([["", [theirs, ours]]]);
  for (const [a, b] of pairs.values()) {
    const [fromA, fromB] = [outwardCalls(piece, a), outwardCalls(document, b)];
    const text = (whole: JsonObject, scope: Scope, calls: Call[]) =>
      printJson(essence(redirected(whole, scope, calls, () => "")));
    if (text(piece, a, fromA) !== text(document, b, fromB)) return false;
    for (const [i, { called }] of fromA.entries()) {
      const other = fromB[i]?.called;
      if (called && other) pairs.set(JSON.stringify([called, other]), [called, other]);
    }
  }
  return true;
}

/**
 * Gives the nodes of `piece` subpipelines to call from `scope`. One that the document already has is
 * shared. Any other is added to the main graph, under a name that hides nothing.
 */
function bringSubpipelines(target: JsonObject, scope: Scope, piece: JsonObject) {
  const ours = subpipelineNames(target);
  const taken = new Set([...ours, ...subpipelineNames(piece)]);
  const brought = new Map<string, string>();
  const nameFrom = (caller: Scope) => (called: Scope) => {
    const [own = ""] = called;
    const alike = [...subpipelinesInReach(target, caller)]
      .filter(([name, at]) => stemOf(name) === stemOf(own) && areAlike(piece, called, target, at))
      .map(([name]) => name);
    if (alike[0] !== undefined) return alike.includes(own) ? own : alike[0];
    const name = brought.get(own) ?? (ours.has(own) ? freshName(own, taken) : own);
    brought.set(own, name);
    taken.add(name);
    return name;
  };

  const { nodes } = redirected(piece, [], callsIn(piece, []), nameFrom(scope));
  let document = target;
  for (const [own, name] of brought) {
    const graph = redirected(piece, [own], outwardCalls(piece, [own]), nameFrom([]));
    document = setIn(document, ["subpipelines", name], graph);
  }
  for (const [name, type] of brought.size ? entries(piece.types) : []) {
    document = setIn(document, ["types", name], getIn(document, ["types", name]) ?? type);
  }
  return { document, nodes: asList(nodes).filter(isObject) };
}

/**
 * Adds the nodes of `piece` to the graph at `scope` under free ids, `shift` to the right of where
 * they stood. Links among them stay, and links outwards are cut.
 */
export function paste(target: JsonObject, scope: Scope, piece: JsonObject, shift = 0) {
  const { document, nodes } = bringSubpipelines(target, scope, piece);
  const graph = graphAt(document, scope);
  const taken = new Set(graph.byId.keys());
  const ids = new Map<string, string>();
  const named = nodes.map((node) => {
    const id = freshName(asText(node.id) || "node", taken);
    taken.add(id);
    ids.set(asText(node.id), id);
    return { ...node, id };
  });
  const copies = named.map((node) => {
    const copy = relink(node, (port) => ids.get(port.target) ?? null);
    const at = positionOf(node);
    return at ? placed(copy, { x: at.x + shift, y: at.y }) : copy;
  });
  return {
    document: copies.length
      ? setIn(document, scopePath(scope), addNodes(graph.json, copies))
      : target,
    keys: named.map(({ id }) => keyOf(id)),
  };
}
