// JSON Schema, as far as a form can follow it. The server has the last word on any value.
import type { Words } from "../i18n/en";
import { asList, asNumber, asObject, asText, entries, isObject } from "../json/json";
import { objectOf, sameJson, type Json, type JsonObject } from "../json/json";
import { fromPointer, getIn } from "../json/path";

const MOST_HOPS = 20;

/** `schema` with its references followed. Null is taken out of its types, and noted as `nullable`. */
export function resolve(schema: Json | undefined, root: Json | undefined): JsonObject {
  let result = asObject(schema);
  for (let hop = 0; hop < MOST_HOPS; hop++) {
    const { $ref, anyOf, oneOf, type, ...rest } = result;
    const options = Array.isArray(type) ? type.map((one) => ({ type: one })) : (anyOf ?? oneOf);
    const others = asList(options).filter((option) => asObject(option).type !== "null");
    if ($ref !== undefined) {
      result = { ...asObject(getIn(root, fromPointer(asText($ref)))), ...rest };
    } else if (others.length === 1) {
      result = { ...asObject(others[0]), ...rest, nullable: asList(options).length > 1 };
    } else break;
  }
  return result;
}

export const choicesOf = (schema: JsonObject) =>
  schema.const === undefined ? asList(schema.enum) : [schema.const];

const SIMPLE: Record<string, string> = {
  bool: "boolean",
  str: "string",
  string: "string",
  int: "integer",
  float: "number",
  number: "number",
  null: "null",
  None: "null",
  list: "array",
  map: "object",
  dict: "object",
  object: "object",
};

/** The schema of a type as a graph declares it, where `named` holds the graph's `types`. */
export function schemaOfType(type: Json | undefined, named?: Json): JsonObject {
  function convert(type: Json | undefined): JsonObject {
    if (Array.isArray(type)) return { type: "array", items: convert(type[0]) };
    if (isObject(type)) {
      const fields = entries(isObject(type.fields) && "strict" in type ? type.fields : type);
      const properties = fields.map(([key, of]) => [key.replace(/\?$/, ""), convert(of)] as const);
      const required = fields.map(([key]) => key).filter((key) => !key.endsWith("?"));
      return { type: "object", properties: objectOf(properties), required };
    }
    const options = alternatives(asText(type));
    if (options.length > 1) return { anyOf: options.map(convert) };
    const [text = ""] = options;
    if (text.endsWith("?")) return { anyOf: [convert(text.slice(0, -1)), { type: "null" }] };
    const [, outer, inner] = /^(list|map|)[<([](.*)[>)\]]$/s.exec(text) ?? [];
    if (outer === "list") return { type: "array", items: convert(inner) };
    if (outer !== undefined) return outer ? { type: "object" } : convert(inner);
    if (Object.hasOwn(SIMPLE, text)) return { type: SIMPLE[text] };
    return getIn(named, [text]) === undefined ? {} : { $ref: `#/$defs/${text}` };
  }
  const $defs = objectOf(entries(named).map(([name, of]) => [name, convert(of)]));
  return { ...convert(type), $defs };
}

/** The parts of `A | B`, leaving whole what stands in brackets. */
function alternatives(text: string): string[] {
  let depth = 0;
  const marked = text.replace(/[<([>)\]|]/g, (mark) => {
    if (mark !== "|") depth += "<([".includes(mark) ? 1 : -1;
    return mark === "|" && depth === 0 ? "\0" : mark;
  });
  return marked.split("\0").map((part) => part.trim());
}

export function boundsOf(schema: JsonObject, t: Words): string {
  const [least, most] = [asNumber(schema.minimum), asNumber(schema.maximum)];
  if (least !== undefined && most !== undefined) return t.schema.range(least, most);
  const bounds = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"] as const;
  return bounds
    .flatMap((bound) => {
      const limit = asNumber(schema[bound]);
      return limit === undefined ? [] : t.schema[bound](limit);
    })
    .join(", ");
}

/** Why `value` itself does not fit a resolved schema. Its members are not looked at. */
export function ownMisfit(value: Json | undefined, schema: JsonObject, t: Words) {
  if (value === undefined || (value === null && schema.nullable)) return undefined;
  const choices = choicesOf(schema);
  if (choices.length) {
    return choices.some((choice) => sameJson(choice, value)) ? undefined : t.schema.notAChoice;
  }
  const number = asNumber(value);
  const fits = {
    string: typeof value === "string",
    boolean: typeof value === "boolean",
    integer: Number.isInteger(number),
    number: number !== undefined,
    array: Array.isArray(value),
    object: isObject(value),
  };
  const type = asText(schema.type) as keyof typeof fits;
  if (Object.hasOwn(fits, type) && !fits[type]) return t.schema.expected[type];
  const limit = (key: string) => asNumber(schema[key]) ?? NaN;
  if (typeof value === "string" && Array.from(value).length > limit("maxLength")) {
    return t.schema.tooLong(limit("maxLength"));
  }
  const outside =
    number !== undefined &&
    (number < limit("minimum") ||
      number > limit("maximum") ||
      number <= limit("exclusiveMinimum") ||
      number >= limit("exclusiveMaximum"));
  return outside ? t.schema.outside(boundsOf(schema, t)) : undefined;
}

/** Why `value`, or the first member that is wrong, does not fit `schema`. */
export function misfit(
  value: Json | undefined,
  schema: Json | undefined,
  t: Words,
  root = schema,
): string | undefined {
  const own = resolve(schema, root);
  const members = Array.isArray(value)
    ? value.map((item) => [item, own.items] as const)
    : entries(value).map(([key, member]) => [member, getIn(own.properties, [key])] as const);
  return members.reduce(
    (found, [member, of]) => found ?? (of === undefined ? undefined : misfit(member, of, t, root)),
    ownMisfit(value, own, t),
  );
}
