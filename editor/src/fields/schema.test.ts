import { expect, test } from "vitest";
import { en } from "../i18n/en";
import type { Json } from "../json/json";
import { misfit, schemaOfType } from "./schema";

const NAMED = { Tree: { size: "int", "kids?": "list<Tree>" }, Loop: "Loop" };

test.each<[Json, Json, string | undefined]>([
  ["bool", "False", "This must be true or false."],
  ["int", 1.5, "This must be a whole number."],
  ["string?", null, undefined],
  ["string | null", 1001, "This must be text."],
  ["list<int | string> | null", [1, "a"], undefined],
  [["str"], [1], "This must be text."],
  ["Tree", { size: 1, kids: [{ size: "2" }] }, "This must be a whole number."],
  ["Loop", 1, undefined],
  ["constructor", 1, undefined],
])("a value of the type %j is checked", (type, value, fault) => {
  expect(misfit(value, schemaOfType(type, NAMED), en)).toBe(fault);
});

test("bounds and choices are held to", () => {
  const bounded = { type: "number", exclusiveMinimum: 0, maximum: 8 };
  expect(misfit(0, bounded, en)).toBe("This must be more than 0, at most 8.");
  expect(misfit(8, bounded, en)).toBeUndefined();
  expect(misfit("c", { enum: ["a", "b"] }, en)).toBe("This is not one of the choices.");
});
