import { LosslessNumber, parse } from "lossless-json";

/** A number that JavaScript would respell, such as `1.0` or a 20-digit id, keeps its digits. */
export type Json = null | boolean | number | LosslessNumber | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
  [ORDER]?: ReadonlySet<string>;
}

/**
 * JavaScript lists keys such as "10" first, and a graph can see the order of a map. An object that
 * has such a key holds the true order under this symbol, which a spread copies.
 */
const ORDER = Symbol("order");

/** `Object.fromEntries` that keeps the order. */
export function objectOf(pairs: readonly (readonly [string, Json])[]): JsonObject {
  const object: JsonObject = Object.fromEntries(pairs);
  if (pairs.some(([key]) => /^\d+$/.test(key))) object[ORDER] = new Set(pairs.map(([key]) => key));
  return object;
}

const parseNumber = (digits: string) =>
  String(Number(digits)) === digits ? Number(digits) : new LosslessNumber(digits);

/** Throws a `SyntaxError` that ends in "at position N". A repeated key is an error. */
export function parseJson(source: string): Json {
  const value = read(source);
  const mayHaveMoved = /"[\d\\u]+"\s*:/.test(source);
  return mayHaveMoved ? unpadded(read(padded(source))) : value;
}

const read = (source: string) => parse(source, null, { parseNumber }) as Json;

/** Valid JSON with a space at the start of each string, so that no key is a number. */
function padded(source: string) {
  let inString = false;
  return source.replace(/\\.|"/g, (mark) => (mark === '"' && (inString = !inString) ? '" ' : mark));
}

function unpadded(value: Json): Json {
  if (typeof value === "string") return value.slice(1);
  if (Array.isArray(value)) return value.map(unpadded);
  if (!isObject(value)) return value;
  return objectOf(entries(value).map(([key, member]) => [key.slice(1), unpadded(member)]));
}

export function tryParseJson(source: string): Json | undefined {
  try {
    return parseJson(source);
  } catch {
    return undefined;
  }
}

export function parseObject(source: string): JsonObject | undefined {
  const value = tryParseJson(source);
  return isObject(value) ? value : undefined;
}

// The library's own writer takes any object with an "isLosslessNumber" key for a number.
export function printJson(value: Json | undefined, indent = "", margin = ""): string {
  if (value instanceof LosslessNumber) return value.value;
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  const inner = margin + indent;
  const colon = indent ? ": " : ":";
  const members = Array.isArray(value)
    ? value.map((item) => printJson(item, indent, inner))
    : entries(value).map(([k, v]) => JSON.stringify(k) + colon + printJson(v, indent, inner));
  const body =
    indent && members.length
      ? `\n${inner}${members.join(`,\n${inner}`)}\n${margin}`
      : members.join(",");
  return Array.isArray(value) ? `[${body}]` : `{${body}}`;
}

export const prettyJson = (value: Json | undefined) => printJson(value, "  ");

export const sameJson = (a: Json | undefined, b: Json | undefined) =>
  a === b || (a !== undefined && b !== undefined && printJson(a) === printJson(b));

export const isObject = (value: Json | undefined): value is JsonObject =>
  typeof value === "object" &&
  value !== null &&
  !Array.isArray(value) &&
  !(value instanceof LosslessNumber);

// A document can hold anything while it is being typed. These read it without judging it.
const NO_OBJECT: JsonObject = {};
const NO_LIST: Json[] = [];
export const asObject = (value: Json | undefined) => (isObject(value) ? value : NO_OBJECT);
export const asList = (value: Json | undefined) => (Array.isArray(value) ? value : NO_LIST);
export const asText = (value: Json | undefined) => (typeof value === "string" ? value : "");
export const asNumber = (value: Json | undefined) =>
  typeof value === "number" || value instanceof LosslessNumber
    ? Number(value.toString())
    : undefined;

export function keys(value: Json | undefined): string[] {
  const object = asObject(value);
  const order = object[ORDER];
  return order ? [...new Set([...order, ...Object.keys(object)])] : Object.keys(object);
}

export function entries(value: Json | undefined) {
  const object = asObject(value);
  return keys(object)
    .map((key) => [key, object[key]])
    .filter((pair): pair is [string, Json] => pair[1] !== undefined);
}
