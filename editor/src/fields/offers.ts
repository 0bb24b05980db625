// The variables that a field can read, with what is known of each.
import { sameScope } from "../document/calls";
import { graphAt, nodeAt, scopeOf, type Scope } from "../document/graph";
import { documentOf } from "../document/store";
import type { Moment } from "../document/uses";
import { variablesAt, type Reaching } from "../document/variables";
import type { Words } from "../i18n/en";
import { asText, entries, keys, type Json, type JsonObject } from "../json/json";
import { getIn, type Path } from "../json/path";
import { usePlan } from "../plan/store";
import { useRun } from "../run/store";
import { useGiven } from "../triggers/given";
import { kindOf } from "./literal";
import { resolve, schemaOfType } from "./schema";

export type Kind = keyof Words["kinds"];

export interface Offer {
  name: string;
  kind: Kind | undefined;
  /** In the run on screen, or else as a trigger would give it. */
  value: Json | undefined;
  /** The id of the nearest node that writes it. */
  from: string | undefined;
  schema?: JsonObject;
}

const KINDS = new Map<Json | undefined, Kind>([
  ["string", "text"],
  ["integer", "number"],
  ["number", "number"],
  ["boolean", "bool"],
  ["array", "list"],
  ["object", "object"],
]);

export const kindOfSchema = (schema: Json | undefined, root = schema) =>
  KINDS.get(resolve(schema, root).type);

/** The schema of a variable's declared type. */
export function declaredSchema(document: JsonObject, scope: Scope, name: string) {
  const around = [...scope.keys(), scope.length].map((depth) => scope.slice(0, depth));
  const types = around.flatMap((outer) => entries(graphAt(document, outer).json.types));
  const declared = getIn(graphAt(document, scope).json, ["variables", name]);
  return declared === undefined ? undefined : schemaOfType(declared, Object.fromEntries(types));
}

/** What the place that writes a variable says of its type. */
function writtenSchema({ writer }: Reaching): JsonObject | undefined {
  const [field, key] = writer?.use.path ?? [];
  if (field === "collect") return { type: "array" };
  if (field === "index_var") return { type: "integer" };
  if (field !== "outputs") return undefined;
  const stage = usePlan.getState().stages.get(asText(writer?.node.json.stage));
  return stage?.outputs.find(({ name }) => name === key)?.schema;
}

function lastValues(scope: Scope) {
  const { trace, state, vars } = useRun.getState();
  const values = new Map(scope.length || !state ? [] : [...entries(vars), ...entries(state.vars)]);
  for (const { spot, changes } of trace?.steps ?? []) {
    if (!sameScope(spot.scope, scope)) continue;
    for (const { name, after } of changes) if (after !== undefined) values.set(name, after);
  }
  return values;
}

/** The variables that reach the field at `path`, the nearest first. */
export function offersAt(path: Path, moment?: Moment): Offer[] {
  const [document, scope] = [documentOf(), scopeOf(path)];
  const node = nodeAt(document, path);
  if (!node) return [];
  const values = lastValues(scope);
  // An entry's defaults may read each other.
  const when = moment ?? (node.type === "entry" ? "leave" : "arrive");
  const given = scope.length ? {} : useGiven.getState();
  const starting = { ...given, ...useRun.getState().vars };
  return variablesAt(document, scope, starting, node, when).map((variable) => {
    const { name, writer } = variable;
    const schema = declaredSchema(document, scope, name) ?? writtenSchema(variable);
    const value = values.has(name) || writer ? values.get(name) : getIn(given, [name]);
    const sample = value ?? getIn(writer?.node.json, ["variables", name]);
    const kind = kindOfSchema(schema) ?? (sample === undefined ? undefined : kindOf(sample));
    return { name, kind, value, schema, from: writer?.node.id };
  });
}

/** The offers that `query` could mean. After a dot, those are the fields of what stands before it. */
export function matching(offers: Offer[], query: string): Offer[] {
  const dot = query.indexOf(".");
  if (dot < 0) {
    const rank = ({ name }: Offer) =>
      name === query ? -1 : name.toLowerCase().indexOf(query.toLowerCase());
    return offers
      .filter((offer) => offer.name === query || rank(offer) >= 0)
      .sort((a, b) => rank(a) - rank(b));
  }
  const owner = offers.find(({ name }) => name === query.slice(0, dot));
  return matching(owner ? membersOf(owner) : [], query.slice(dot + 1)).map((member) => ({
    ...member,
    name: query.slice(0, dot + 1) + member.name,
  }));
}

function membersOf({ value, schema, from }: Offer): Offer[] {
  const { properties } = resolve(schema, schema);
  return [...new Set([...keys(properties), ...keys(value)])].map((name) => {
    const member = { ...resolve(getIn(properties, [name]), schema), $defs: schema?.$defs };
    const last = getIn(value, [name]);
    const kind = kindOfSchema(member) ?? (last === undefined ? undefined : kindOf(last));
    return { name, kind, value: last, schema: member, from };
  });
}
