// The parts of a rule's form that know nothing of where the rule is kept.
import { useState, type ReactNode } from "react";
import { takesValue, TESTS, type Rule, type Test } from "../document/rules";
import { useWords } from "../i18n";
import { Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { LiteralInput } from "./inputs";
import type { Kind } from "./offers";

/** The tests that make sense for each kind of variable, the usual one first. */
const SUITED: Partial<Record<Kind, Test[]>> = {
  bool: ["yes", "no"],
  number: ["equals", "differs", "above", "atLeast", "below", "atMost"],
  text: ["equals", "differs", "contains", "empty", "filled"],
  list: ["filled", "empty", "holds"],
};

const testsFor = (kind: Kind = "null") => SUITED[kind] ?? TESTS;

/** A rule on `variable`, with as much of the one `before` as suits it. */
export function ruleOn(variable: string, kind: Kind | undefined, before?: Rule): Rule {
  const tests = testsFor(kind);
  const [test = "equals"] = before && tests.includes(before.test) ? [before.test] : tests;
  const isBlank = !before || before.value === "";
  return { variable, test, value: isBlank ? (kind === "number" ? 0 : "") : before.value };
}

interface WaysProps {
  label: string;
  /** A rule can say what the expression does. */
  isSimple: boolean;
  hint: string;
  rule: ReactNode;
  expression: ReactNode;
}

/** A condition as a rule to pick, for as long as it is that simple, or as an expression. */
export function RuleOrExpression({ label, isSimple, hint, rule, expression }: WaysProps) {
  const t = useWords().rules;
  const [typing, setTyping] = useState(false);
  const ways = [false, true].map((value) => ({ value, title: value ? t.expression : t.rule }));
  const asExpression = typing || !isSimple;
  return (
    <>
      <Segments label={t.wayOf(label)} options={ways} value={asExpression} onChange={setTyping} />
      {asExpression ? (
        <div className="stack" onFocus={() => setTyping(true)}>
          {expression}
          <Hint>{isSimple || typing ? hint : t.notARule}</Hint>
        </div>
      ) : (
        rule
      )}
    </>
  );
}

interface ComparisonProps {
  rule: Rule;
  kind: Kind | undefined;
  onChange: (rule: Rule) => void;
}

export function Comparison({ rule, kind, onChange }: ComparisonProps) {
  const t = useWords().rules;
  return (
    <>
      <select
        aria-label={t.test}
        value={rule.test}
        onChange={({ target }) => onChange({ ...rule, test: target.value as Test })}
      >
        {[...new Set([...testsFor(kind), rule.test])].map((test) => (
          <option key={test} value={test}>
            {t.tests[test]}
          </option>
        ))}
      </select>
      {takesValue(rule.test) && (
        <LiteralInput
          label={t.value}
          type={kind === "text" ? "string" : undefined}
          empty=""
          value={rule.value}
          onChange={(value = "") => onChange({ ...rule, value })}
        />
      )}
    </>
  );
}
