import { expect, test } from "vitest";
import { en } from "../i18n/en";
import { ru } from "../i18n/ru";
import { faultIn } from "./errors";
import { asObject, parseJson, prettyJson, printJson } from "./json";
import { fromPointer, getIn, renameKey, setIn, toPointer } from "./path";

test.each([
  "[1.0,1e3,-0,12345678901234567890,0.1]",
  '{"__proto__":{"a":1},"constructor":2}',
  '{"isLosslessNumber":true,"value":"1"}',
  '{"b":1,"10":{"2":"\\"1\\":","1":["\\\\",""]},"2":1.0,"":0,"__proto__":{"1":1,"0":0}}',
  '["\\ud800","\\n",[],{}]',
])("%s is written as it was read", (text) => {
  expect(printJson(parseJson(text))).toBe(text);
});

test("indented text is the usual one", () => {
  const value = { a: [1, { b: null }, []], c: {} };
  expect(prettyJson(value)).toBe(JSON.stringify(value, null, 2));
});

test("a syntax error has a line and a column", () => {
  const text = '{\n  "a": tru\n}';
  expect(faultIn(text, en)?.message).toMatch(/^Line 2, column 8: /);
  expect(faultIn('{"a": 1, "a": 2}', ru)?.message).toMatch(/ключ «a» повторяется/);
});

test("setIn shares what it does not touch", () => {
  const root = { kept: [1], list: [{ a: 1 }, { a: 2 }] };
  const changed = setIn(root, ["list", 1, "a"], 3);
  expect(changed.list).toEqual([{ a: 1 }, { a: 3 }]);
  expect(changed.kept).toBe(root.kept);
  expect(root.list[1]).toEqual({ a: 2 });
  expect(setIn(root, ["list", 0], undefined).list).toEqual([{ a: 2 }]);
  expect(setIn(root, ["no", "such"], undefined)).toBe(root);
});

test("a key is never a property of Object", () => {
  expect(getIn({}, ["constructor"])).toBeUndefined();
  expect(printJson(setIn({}, ["__proto__", "x"], 1))).toBe('{"__proto__":{"x":1}}');
});

test("a renamed key keeps its place", () => {
  expect(printJson(renameKey({ a: 1, b: 2 }, "a", "z"))).toBe('{"z":1,"b":2}');
});

test("keys that are whole numbers keep their places through edits", () => {
  const read = parseJson('{"b":1,"\\u0031\\u0030":2,"2":3}');
  expect(printJson(read)).toBe('{"b":1,"10":2,"2":3}');
  expect(printJson(setIn(read, ["10"], 0))).toBe('{"b":1,"10":0,"2":3}');
  expect(printJson(setIn(read, ["b"], undefined))).toBe('{"10":2,"2":3}');
  expect(printJson(setIn({ a: 1 }, ["7"], 0))).toBe('{"a":1,"7":0}');
  expect(printJson(renameKey(read, "2", "1"))).toBe('{"b":1,"10":2,"1":3}');
  expect(printJson({ ...asObject(read), a: 4 })).toBe('{"b":1,"10":2,"2":3,"a":4}');
});

test("a pointer survives slashes and tildes", () => {
  expect(fromPointer(toPointer(["a/b", "~1", ""]))).toEqual(["a/b", "~1", ""]);
});
