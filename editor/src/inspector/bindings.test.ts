import { expect, test } from "vitest";
import { readLiteral, showLiteral } from "../fields/literal";
import { bind, bindTemplate, convert, findBinding } from "./bindings";

test("a variable wins over a literal, as it does in a run", () => {
  expect(findBinding({ const: { a: 1 }, vars: ["a"] }, "a")).toMatchObject({ kind: "variable" });
});

test("an argument is bound in one place, and the others stay as written", () => {
  const args = { vars: ["a"], const: { b: 1, "b.$": "2" } };
  expect(bind(args, "b", { kind: "literal", value: null })).toEqual({
    vars: ["a"],
    const: { b: null },
  });
  expect(bind(args, "b", { kind: "variable", value: "x" })).toEqual({ vars: { a: "a", b: "x" } });
  expect(bind({ vars: { "a.$": "1" } }, "a", { kind: "expression", value: "2" })).toEqual({
    vars: { "a.$": "2" },
  });
  expect(bind({ vars: ["a"] }, "a", undefined)).toBeUndefined();
});

test("a change of kind carries over what it can", () => {
  const [variable, expression] = [
    { kind: "variable", value: "имя" },
    { kind: "expression", value: 'vars["имя"]' },
  ] as const;
  expect(convert(variable, "expression")).toEqual(expression);
  expect(convert(expression, "variable")).toEqual(variable);
  expect(convert({ kind: "literal", value: "hi" }, "expression")?.value).toBe('"hi"');
  expect(convert({ kind: "expression", value: "[1]" }, "literal")?.value).toEqual([1]);
  expect(convert(variable, "literal")).toBeUndefined();
});

test("a list of arguments stays a list for as long as it can", () => {
  expect(bind({ vars: ["a", "b"] }, "a", undefined)).toEqual({ vars: ["b"] });
});

test("a template's arguments follow its text, and one that was bound by hand stays", () => {
  const args = { const: { template: "{a} {b}", b: 1 }, vars: { a: "a" } };
  expect(bindTemplate(args, { kind: "literal", value: "{c}" })).toEqual({
    const: { template: "{c}", b: 1 },
    vars: { c: "c" },
  });
});

test.each(["", "12", "true", "plain", '"quoted"', "{name}", 12, null, [1]])(
  "%j is read back from its box unchanged",
  (value) => {
    expect(readLiteral(showLiteral(value))).toEqual(value);
  },
);

test("the box of a text argument takes everything as text", () => {
  expect(["12", "null", '""'].map((text) => readLiteral(text, "string"))).toEqual([
    "12",
    "null",
    "",
  ]);
});
