import { useMemo, useState } from "react";
import { readRule, takesValue, TESTS, writeRule, type Rule, type Test } from "../document/rules";
import { setValue, useValue } from "../document/store";
import { Control, ExpressionField, type Bound } from "../fields/fields";
import { LiteralInput } from "../fields/inputs";
import { matching, offersAt, type Kind } from "../fields/offers";
import { VariablePicker } from "../fields/VariablePicker";
import { useWords } from "../i18n";
import { asText } from "../json/json";
import { fromPointer, toPointer, type Path } from "../json/path";
import { Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";

/** The tests that make sense for each kind of variable, the usual one first. */
const SUITED: Partial<Record<Kind, Test[]>> = {
  bool: ["yes", "no"],
  number: ["equals", "differs", "above", "atLeast", "below", "atMost"],
  text: ["equals", "differs", "contains", "empty", "filled"],
  list: ["filled", "empty", "holds"],
};

/** A condition as a rule to pick, for as long as it is that simple, or as an expression. */
export function ConditionField({ label, path }: Bound) {
  const t = useWords().rules;
  const source = asText(useValue(path));
  const [typing, setTyping] = useState(false);
  const rule = readRule(source);
  const isSimple = rule !== undefined || ["", "true"].includes(source.trim());
  const ways = [false, true].map((value) => ({ value, title: value ? t.expression : t.rule }));
  const asExpression = typing || !isSimple;
  return (
    <>
      <Segments label={t.wayOf(label)} options={ways} value={asExpression} onChange={setTyping} />
      {asExpression ? (
        <div className="stack" onFocus={() => setTyping(true)}>
          <ExpressionField label={label} path={path} />
          <Hint>{isSimple || typing ? t.expressionHint : t.notARule}</Hint>
        </div>
      ) : (
        <RuleField path={path} rule={rule} />
      )}
    </>
  );
}

const kindAt = (pointer: string, variable: string) =>
  matching(offersAt(fromPointer(pointer)), variable).find(({ name }) => name === variable)?.kind;

const testsFor = (kind: Kind = "null") => SUITED[kind] ?? TESTS;

function RuleField({ path, rule }: { path: Path; rule: Rule | undefined }) {
  const t = useWords().rules;
  const pointer = toPointer(path);
  // Finding it walks the graph, which a switch of many cases cannot do for each at every key.
  const kind = useMemo(() => kindAt(pointer, rule?.variable ?? ""), [pointer, rule?.variable]);
  const write = (next: Rule) => setValue(path, writeRule(next));

  function pick(variable: string) {
    if (!variable) return setValue(path, "");
    const picked = kindAt(pointer, variable);
    const tests = testsFor(picked);
    const [test = "equals"] = rule && tests.includes(rule.test) ? [rule.test] : tests;
    write({ variable, test, value: rule?.value ?? (picked === "number" ? 0 : "") });
  }

  return (
    <Control path={path}>
      <div className="stack">
        <VariablePicker
          label={t.variable}
          path={path}
          whenDone
          fields
          value={rule?.variable ?? ""}
          onChange={pick}
        />
        {rule && (
          <select
            aria-label={t.test}
            value={rule.test}
            onChange={({ target }) => write({ ...rule, test: target.value as Test })}
          >
            {[...new Set([...testsFor(kind), rule.test])].map((test) => (
              <option key={test} value={test}>
                {t.tests[test]}
              </option>
            ))}
          </select>
        )}
        {rule && takesValue(rule.test) && (
          <LiteralInput
            label={t.value}
            type={kind === "text" ? "string" : undefined}
            empty=""
            value={rule.value}
            onChange={(value = "") => write({ ...rule, value })}
          />
        )}
      </div>
    </Control>
  );
}
