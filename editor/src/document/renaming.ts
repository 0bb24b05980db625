// Renaming a variable, so that whatever read it still does.
import { asText, type Json, type JsonObject } from "../json/json";
import { getIn, renameKey, setIn, toPointer, type Path } from "../json/path";
import { callsOf } from "./calls";
import { renameIn } from "./expressions";
import { flowOf, reachedFrom, spotOf, type Spot } from "./flow";
import { graphAt, scopePath, startOf, type GraphNode, type Scope } from "./graph";
import { groupBy } from "./groupBy";
import { asMapping, inFormOf, isComputed, plainName, usesOf, type Use } from "./uses";

/** A place in the document that holds a variable's name. */
type Site = Pick<Use, "path" | "part">;
type Located = Use & { node: GraphNode; spot: Spot };

export interface Renamed {
  document: JsonObject;
  /** The value that the graph is given at its start now has the new name. */
  given: boolean;
}

/**
 * Renames the variable throughout the graph at `scope`. With `write`, the path of one place that
 * writes it, others that merely share its name stay as they are. Gives nothing where one mapping
 * would come to hold a key twice.
 */
export function renameVariable(
  document: JsonObject,
  scope: Scope,
  [from, to]: [string, string],
  write?: Path,
): Renamed | undefined {
  const uses = graphAt(document, scope).nodes.flatMap((node) =>
    usesOf(node.json)
      .filter(({ name }) => name === from)
      .map((use) => {
        const path = [...scopePath(scope), "nodes", node.index, ...use.path];
        return { ...use, path, node, spot: spotOf(node, use.moment) };
      }),
  );
  const chosen = write ? tiedTo(write, uses, document, scope) : new Set([...uses, GIVEN, RETURNED]);
  const sites = [
    ...uses.filter((use) => chosen.has(use)),
    ...ofCallers(document, scope, from, chosen),
  ];
  const renamed = rewrite(document, sites, from, to);
  const whole = uses.every((use) => chosen.has(use));
  return (
    renamed && {
      document: carryType(renamed, [...scopePath(scope), "variables"], from, to, whole),
      given: chosen.has(GIVEN),
    }
  );
}

/** The two ends at which a graph meets its callers. */
const [GIVEN, RETURNED] = [Symbol("given"), Symbol("returned")];
type Tied = Set<Located | symbol>;

/** The write at `path`, all that may read it, all else that those may read, and so on. */
function tiedTo(path: Path, uses: Located[], document: JsonObject, scope: Scope): Tied {
  const writers = uses.filter(({ role }) => role === "writes");
  const first = writers.find((use) => toPointer(use.path) === toPointer(path));
  const graph = graphAt(document, scope);
  const { after } = flowOf(graph);
  const start = startOf(graph);
  const readersAt = groupBy(
    uses.filter(({ role }) => role === "reads"),
    ({ spot }) => spot,
  );
  // A default gives way to a starting value, and a question that times out writes nothing.
  const replaces = ({ node, moment }: Located) =>
    moment === "finish" && node.type !== "entry" && node.type !== "wait";
  const replacedAt = new Set(writers.filter(replaces).map(({ spot }) => spot));
  const readersFrom = (spots: Spot[]) =>
    [...reachedFrom(spots, after, (spot) => replacedAt.has(spot))].flatMap(
      (spot) => readersAt.get(spot) ?? [],
    );
  const onwards = ({ spot, moment }: Located) => (moment === "leave" ? [spot] : after.get(spot));

  const groups = [
    ...writers.map((writer) => [writer, ...readersFrom(onwards(writer) ?? [])]),
    [GIVEN, ...readersFrom(start ? [spotOf(start, "arrive")] : [])],
    [GIVEN, ...writers.filter(({ node }) => node.type === "entry")],
    // Callers cannot tell one terminal's artifact from another's.
    [RETURNED, ...uses.filter(({ node }) => scope.length && node.type === "terminal")],
  ];
  // A reader that is not linked up yet, and that no writer reaches, means what the callers give.
  const fed = new Set(groups.slice(0, -1).flat());
  const loose = uses.filter((use) => !fed.has(use));
  const isGiven = first && ofCallers(document, scope, first.name, new Set([GIVEN])).length > 0;
  if (isGiven) groups.push([GIVEN, ...loose]);

  const tied: Tied = new Set(first && [first]);
  const groupsOf = groupBy(
    groups.flatMap((group) => group.map((member) => ({ member, group }))),
    ({ member }) => member,
  );
  const taken = new Set<unknown>();
  for (const member of tied) {
    for (const { group } of groupsOf.get(member) ?? []) {
      if (!taken.has(group)) for (const other of group) tied.add(other);
      taken.add(group);
    }
  }
  // If they give nothing, and no other writer is left, it can only have meant this one.
  const isOnly = writers.every((writer) => tied.has(writer));
  const meant = uses.filter((use) => isOnly && !groupsOf.has(use));
  return new Set([...tied, ...meant]);
}

/** Where the graph's callers name the variable: among what they give, and what they take back. */
function ofCallers(document: JsonObject, scope: Scope, name: string, chosen: Tied): Site[] {
  return callsOf(document, scope).flatMap(({ path }) => {
    const sites = (field: string, part: "key" | "value") => {
      const holder = [...path.slice(0, -1), field];
      return Object.entries(asMapping(getIn(document, holder)))
        .filter(([key, value]) => (part === "key" ? plainName(key) : value) === name)
        .map(([key]) => ({ path: [...holder, key], part }));
    };
    return [
      ...(chosen.has(GIVEN) ? ["inputs", "const", "vars"].flatMap((f) => sites(f, "key")) : []),
      ...(chosen.has(RETURNED) ? sites("artifact_outputs", "value") : []),
    ];
  });
}

function rewrite(document: JsonObject, sites: Site[], from: string, to: string) {
  let result = document;
  // Keys go last, since the other sites are found by them.
  const isKey = ({ part }: Site) => Number(part === "key");
  for (const { path, part } of sites.toSorted((a, b) => isKey(a) - isKey(b))) {
    const [holder, key = ""] = [path.slice(0, -1), path.at(-1)];
    let changed: Json = to;
    if (typeof key === "string") {
      let mapping = asMapping(getIn(result, holder));
      if (part === "key") {
        if (Object.keys(mapping).some((other) => plainName(other) === to)) return undefined;
        mapping = renameKey(mapping, key, isComputed(key) ? `${to}.$` : to);
      } else {
        const value = part === "value" ? to : renameIn(asText(mapping[key]), from, to);
        mapping = setIn(mapping, [key], value);
      }
      changed = inFormOf(getIn(document, holder), mapping);
    }
    result = setIn(result, typeof key === "string" ? holder : path, changed);
  }
  return result;
}

/** The new name gets the old one's declared type, unless it has one of its own. */
function carryType(document: JsonObject, path: Path, from: string, to: string, whole: boolean) {
  const [type, own] = [getIn(document, [...path, from]), getIn(document, [...path, to])];
  if (type === undefined) return document;
  if (own !== undefined) return whole ? setIn(document, [...path, from], undefined) : document;
  return whole
    ? setIn(document, path, renameKey(getIn(document, path), from, to))
    : setIn(document, [...path, to], type);
}
