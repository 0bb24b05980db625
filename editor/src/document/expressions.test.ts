import { expect, test } from "vitest";
import { renameIn, variablesIn } from "./expressions";
import { readRule, TESTS, writeRule } from "./rules";
import { compileText, placeholdersOf, textOfExpression, textOfLiteral } from "./text";

test.each([
  ["vars.a + vars.ab + vars.b.a", "vars.z + vars.ab + vars.b.a"],
  ["vars['a'] + vars[\"a\"] + vars.`a`", "vars.z + vars.z + vars.z"],
  ["vars.?a.orValue(vars[?'a'])", "vars.?z.orValue(vars.?z)"],
  [
    "has(vars.a) && 'a' in vars && 'a' in vars.list",
    "has(vars.z) && 'z' in vars && 'a' in vars.list",
  ],
  ["'vars.a' + \"it's\" + vars.a // vars.a", "'vars.a' + \"it's\" + vars.z // vars.a"],
  ["r'\\' + vars.a + '\\'vars.a' + '''vars.a'''", "r'\\' + vars.z + '\\'vars.a' + '''vars.a'''"],
  ["output.vars.a + myvars.a", "output.vars.a + myvars.a"],
])("a rename in %s touches only the variable", (source, expected) => {
  expect(renameIn(source, "a", "z")).toBe(expected);
});

test("a name that cannot follow a dot is read by its key", () => {
  const renamed = renameIn("has(vars.a) ? vars.a.b : vars.?a", "a", "имя");
  expect(renamed).toBe('("имя" in vars) ? vars["имя"].b : vars[?"имя"]');
  expect(variablesIn(renamed)).toEqual(["имя"]);
  expect(variablesIn("vars.size() + vars.size")).toEqual(["size"]);
});

test("text with variables becomes an expression, and other text stays as it is", () => {
  expect(compileText('100% "sure", {who} of {ticket.тема}\n')).toEqual({
    expression: String.raw`"100%% \"sure\", %s of %s\n".format([vars.who, vars.ticket["тема"]])`,
  });
  expect(compileText('50% {"a": 1} {{who}} { x }')).toEqual({
    literal: '50% {"a": 1} {who} { x }',
  });
});

test("any text of braces and names comes back as it was typed", () => {
  const parts = ["{", "}", "a", "%", "s", "."];
  for (let n = 0; n < 6 ** 6; n++) {
    const text = n.toString(6).replace(/\d/g, (digit) => parts[Number(digit)] ?? "");
    const compiled = compileText(text);
    const back =
      "literal" in compiled
        ? textOfLiteral(compiled.literal)
        : textOfExpression(compiled.expression);
    if (back !== text) expect(back).toBe(text);
    const again = compileText(textOfLiteral(text));
    if (!("literal" in again) || again.literal !== text) expect(again).toEqual({ literal: text });
  }
});

test("an expression that no text stands for stays an expression", () => {
  expect(textOfExpression('"%.2f".format([vars.a])')).toBeUndefined();
  expect(textOfExpression('"%s".format([vars.a + 1])')).toBeUndefined();
});

test("a template's placeholders are found", () => {
  expect(placeholdersOf("{who:>5} {sum!r} {{USD}} {who} {")).toEqual(["who", "sum"]);
});

test.each(TESTS)("the rule %s is read back", (test) => {
  const rule = { variable: "order.сумма", test, value: "" };
  expect(readRule(writeRule(rule))).toEqual(rule);
});

test("only an expression that is one rule is read as one", () => {
  expect(readRule("vars.a=='high'")).toEqual({ variable: "a", test: "equals", value: "high" });
  for (const source of ["vars.a == 'x' || vars.b == 'y'", "vars.a > vars.b", "vars.a+1 > 2"]) {
    expect(readRule(source)).toBeUndefined();
  }
});
