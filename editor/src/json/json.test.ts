import { expect, test } from "vitest";
import { syntaxError } from "./errors";
import { parseJson, prettyJson, printJson } from "./json";
import { fromPointer, getIn, renameKey, setIn, toPointer } from "./path";

test.each([
  "[1.0,1e3,-0,12345678901234567890,0.1]",
  '{"__proto__":{"a":1},"constructor":2}',
  '{"isLosslessNumber":true,"value":"1"}',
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
  expect(() => parseJson(text)).toThrow(
    expect.toSatisfy((error) => {
      const { line, column } = syntaxError(error, text);
      return line === 2 && column === 8;
    }),
  );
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

test("a pointer survives slashes and tildes", () => {
  expect(fromPointer(toPointer(["a/b", "~1", ""]))).toEqual(["a/b", "~1", ""]);
});
