// A value is given as a variable, a literal or an expression. An argument holds it in one of four
// places: `vars` or `const`, as `name` or `name.$`. Any other field holds it as `name` or `name.$`.
import { readPath, writePath } from "../document/expressions";
import { placeholdersOf, textOfExpression } from "../document/text";
import { asMapping, inFormOf, isComputed, plainName } from "../document/uses";
import { asObject, asText, keys, printJson, tryParseJson } from "../json/json";
import type { Json, JsonObject } from "../json/json";
import { getIn, renameKey, setIn } from "../json/path";

export type BindingKind = "variable" | "literal" | "expression";

export interface Binding {
  kind: BindingKind;
  value: Json;
}

export const keyFor = (name: string, binding: Binding | undefined) =>
  binding?.kind === "expression" ? `${name}.$` : name;

export function assigned(holder: Json | undefined, name: string): Binding | undefined {
  const [computed, literal] = [`${name}.$`, name].map((key) => getIn(asObject(holder), [key]));
  if (computed !== undefined) return { kind: "expression", value: computed };
  return literal === undefined ? undefined : { kind: "literal", value: literal };
}

/** `holder` with `name` given anew, in the place that it had. */
export function assign(holder: Json | undefined, name: string, binding: Binding | undefined) {
  const [from, to] = [keyFor(name, assigned(holder, name)), keyFor(name, binding)];
  return setIn(from === to ? asObject(holder) : renameKey(holder, from, to), [to], binding?.value);
}

const bucketOf = (args: Json | undefined, bucket: string) => asMapping(asObject(args)[bucket]);

/** The places, in the order in which they win. */
const placesOf = (name: string) =>
  ["vars", "const"].flatMap((bucket) => [`${name}.$`, name].map((key) => [bucket, key] as const));

export const boundNames = (args: Json | undefined) => [
  ...new Set(["vars", "const"].flatMap((bucket) => keys(bucketOf(args, bucket)).map(plainName))),
];

export function findBinding(args: Json | undefined, name: string) {
  for (const [bucket, key] of placesOf(name)) {
    const value = getIn(bucketOf(args, bucket), [key]);
    const kind = isComputed(key) ? "expression" : bucket === "vars" ? "variable" : "literal";
    if (value !== undefined) return { kind, value, place: [bucket, key] } as const;
  }
  return undefined;
}

/** `args` with `name` bound anew, or unbound. All else stays as it was written. */
export function bind(args: Json | undefined, name: string, binding: Binding | undefined) {
  const before = findBinding(args, name);
  const usual = binding?.kind === "variable" ? "vars" : "const";
  const home = before && before.kind === binding?.kind ? before.place[0] : usual;
  let result = asObject(args);
  for (const bucket of ["vars", "const"]) {
    const mapping = bucketOf(result, bucket);
    const given = bucket === home ? binding : undefined;
    // Of `name` and `name.$` in one bucket, the one that loses goes.
    const alone = `${name}.$` in mapping ? setIn(mapping, [name], undefined) : mapping;
    const changed = assign(alone, name, given);
    if (changed === mapping) continue;
    const written = keys(changed).length ? inFormOf(result[bucket], changed) : undefined;
    result = setIn(result, [bucket], written);
  }
  return keys(result).length ? result : undefined;
}

/** Binds the names that a `TemplateStage` has come to fill in, and unbinds those that it no longer does. */
export function bindTemplate(args: Json | undefined, binding: Binding | undefined) {
  const namesIn = (of: Binding | undefined) =>
    of?.kind === "literal" ? placeholdersOf(asText(of.value)) : [];
  const [before, now] = [namesIn(findBinding(args, "template")), namesIn(binding)];
  let result: JsonObject | undefined = bind(args, "template", binding);
  for (const name of new Set([...before, ...now])) {
    const bound = findBinding(result, name);
    const isOwn = bound?.kind === "variable" && bound.value === name;
    if (now.includes(name) && !bound)
      result = bind(result, name, { kind: "variable", value: name });
    else if (!now.includes(name) && isOwn) result = bind(result, name, undefined);
  }
  return result;
}

/** A field of a variable can only be read by an expression. */
export const variableBinding = (path: string): Binding =>
  path.includes(".")
    ? { kind: "expression", value: writePath(path) }
    : { kind: "variable", value: path };

export function sourceOf({ kind, value }: Binding): string {
  if (kind === "variable") return asText(value) && writePath(asText(value));
  return kind === "literal" ? printJson(value) : asText(value);
}

/** The kinds of box that can show `binding`, the plainest first. */
export function kindsShowing({ kind, value }: Binding): BindingKind[] {
  if (kind !== "expression") return [kind];
  if (textOfExpression(asText(value)) !== undefined) return ["literal", kind];
  return readPath(asText(value)) === undefined ? [kind] : ["variable", kind];
}

/** The same value for a box of another kind, if that box can hold it. */
export function convert(binding: Binding, to: BindingKind): Binding | undefined {
  const source = sourceOf(binding);
  if (to === "expression") return { kind: to, value: source };
  if (to === "variable") {
    const path = readPath(source);
    return path === undefined ? undefined : variableBinding(path);
  }
  const value = tryParseJson(source);
  if (value !== undefined) return { kind: to, value };
  return kindsShowing(binding).includes(to) ? binding : undefined;
}
