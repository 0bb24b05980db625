// How a value is typed into one box: as JSON if it reads as JSON, and otherwise as plain text.
import { asNumber, printJson, tryParseJson, type Json } from "../json/json";

const isTextType = (type: string) => /^(str|string)(\?| \| (None|null))?$/.test(type);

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

export function kindOf(value: Json) {
  if (value === null) return "null";
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "bool";
  if (Array.isArray(value)) return "list";
  return asNumber(value) === undefined ? "object" : "number";
}
