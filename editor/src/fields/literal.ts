// How a value is typed into one box: as JSON if it reads as JSON, and otherwise as plain text.
import {
  asNumber,
  asText,
  printJson,
  tryParseJson,
  type Json,
  type JsonObject,
} from "../json/json";

const isTextType = (type: string) => /^(str|string)(\?| \| (None|null))?$/.test(type);

/** Where the type says what a box holds, the box need not. */
export const saysKind = (type = "any") => isTextType(type) || /^(number|integer)$/.test(type);

export function readLiteral(text: string, type = "any"): Json {
  // An empty box stands for no value, so the empty text is always written "".
  const parsed = isTextType(type) && text !== '""' ? undefined : tryParseJson(text);
  return parsed === undefined ? text : parsed;
}

export function showLiteral(value: Json | undefined, type = "any"): string {
  if (value === undefined) return "";
  // Text that would be read back as something else, such as "12", keeps its quotes.
  return typeof value === "string" && value && readLiteral(value, type) === value
    ? value
    : printJson(value);
}

const BLANKS: Record<string, Json> = {
  integer: 0,
  number: 0,
  boolean: false,
  array: [],
  object: {},
};

/** `value` as its box would read under a new schema. An empty box gets that schema's blank. */
export function retyped(value: Json, { type }: JsonObject): Json {
  if (value === "") return BLANKS[asText(type)] ?? "";
  const text = typeof value === "string" ? value : printJson(value);
  return type === undefined ? value : readLiteral(text, asText(type));
}

export function kindOf(value: Json) {
  if (value === null) return "null";
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "bool";
  if (Array.isArray(value)) return "list";
  return asNumber(value) === undefined ? "object" : "number";
}
