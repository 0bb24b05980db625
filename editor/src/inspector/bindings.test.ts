import { expect, test } from "vitest";
import { readLiteral, showLiteral } from "../fields/literal";
import { bind, convert, findBinding } from "./bindings";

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
  expect(convert({ kind: "variable", value: "имя" }, "expression")).toBe("vars.имя");
  expect(convert({ kind: "expression", value: "vars.имя" }, "variable")).toBe("имя");
  expect(convert({ kind: "literal", value: "hi" }, "expression")).toBe('"hi"');
  expect(convert({ kind: "expression", value: "[1]" }, "literal")).toEqual([1]);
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
