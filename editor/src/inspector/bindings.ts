// An argument is bound in one of four places: `vars` or `const`, as `name` or `name.$`.
import { asMapping, isComputed, plainName } from "../document/uses";
import { asObject, asText, entries, keys, printJson, tryParseJson } from "../json/json";
import type { Json, JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";

export type BindingKind = "variable" | "literal" | "expression";

export interface Binding {
  kind: BindingKind;
  value: Json;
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
  const bucket = binding?.kind === "variable" ? "vars" : "const";
  const key = binding?.kind === "expression" ? `${name}.$` : name;
  const [toBucket, toKey] = before && before.kind === binding?.kind ? before.place : [bucket, key];
  let result = asObject(args);
  for (const [inBucket, atKey] of placesOf(name)) {
    const mapping = bucketOf(result, inBucket);
    const value = inBucket === toBucket && atKey === toKey ? binding?.value : undefined;
    const changed: JsonObject = setIn(mapping, [atKey], value);
    if (changed === mapping) continue;
    result = setIn(result, [inBucket], entries(changed).length ? changed : undefined);
  }
  return keys(result).length ? result : undefined;
}

/** The nearest thing to `binding` that is of another kind. */
export function convert({ kind, value }: Binding, to: BindingKind): Json {
  const source =
    kind === "variable"
      ? `vars.${asText(value)}`
      : kind === "literal"
        ? printJson(value)
        : asText(value);
  if (to === "expression") return source;
  if (to === "variable") return /^vars\.([\p{L}\d_]+)$/u.exec(source)?.[1] ?? "";
  return tryParseJson(source) ?? "";
}
