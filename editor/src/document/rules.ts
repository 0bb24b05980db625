// A condition that compares one variable, and the expression that a graph holds for it.
import { readPath, writePath } from "./expressions";
import type { Words } from "../i18n/en";
import { printJson, tryParseJson, type Json } from "../json/json";

/** Each test as an expression, with `X` for the variable and `Y` for the value. */
const FORMS = {
  equals: "X == Y",
  differs: "X != Y",
  above: "X > Y",
  atLeast: "X >= Y",
  below: "X < Y",
  atMost: "X <= Y",
  contains: "X.contains(Y)",
  holds: "Y in X",
  empty: "size(X) == 0",
  filled: "size(X) > 0",
  yes: "X",
  no: "!X",
};
export type Test = keyof typeof FORMS;
export const TESTS = Object.keys(FORMS) as Test[];

export interface Rule {
  variable: string;
  test: Test;
  value: Json;
}

export const takesValue = (test: Test) => FORMS[test].includes("Y");

export const writeRule = ({ variable, test, value }: Rule, root?: string) =>
  FORMS[test].replace(/[XY]/g, (part) =>
    part === "X" ? writePath(variable, root) : printJson(value),
  );

const PATTERNS = TESTS.map((test) => {
  const source = FORMS[test]
    .replace(/[.()]/g, "\\$&")
    .replace("X", String.raw`(?<variable>[^\s()=!<>]+)`)
    .replace("Y", "(?<value>.+)")
    .replaceAll(" ", String.raw`\s*`);
  return { test, pattern: new RegExp(`^${source}$`, "s") };
});

function readValue(source: string) {
  const [, plain] = /^'([^'\\]*)'$/.exec(source) ?? [];
  return plain ?? tryParseJson(source);
}

export function readRule(expression: string, root?: string): Rule | undefined {
  for (const { test, pattern } of PATTERNS) {
    const found = pattern.exec(expression.trim())?.groups;
    const variable = readPath(found?.variable ?? "", root);
    const value = readValue(found?.value?.trim() ?? '""');
    if (variable !== undefined && value !== undefined) return { variable, test, value };
  }
  return undefined;
}

export function ruleInWords(condition: string, t: Words, root?: string) {
  const rule = readRule(condition, root);
  if (!rule) return condition;
  const value = takesValue(rule.test) ? ` ${printJson(rule.value)}` : "";
  return `${rule.variable} ${t.rules.tests[rule.test]}${value}`;
}
