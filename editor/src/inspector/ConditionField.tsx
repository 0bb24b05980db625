import { useMemo } from "react";
import { readRule, writeRule, type Rule } from "../document/rules";
import { setValue, useValue } from "../document/store";
import { Control, ExpressionField, type Bound } from "../fields/fields";
import { matching, offersAt } from "../fields/offers";
import { Comparison, ruleOn, RuleOrExpression } from "../fields/rules";
import { VariablePicker } from "../fields/VariablePicker";
import { useWords } from "../i18n";
import { asText } from "../json/json";
import { fromPointer, toPointer, type Path } from "../json/path";

export function ConditionField({ label, path }: Bound) {
  const t = useWords().rules;
  const source = asText(useValue(path));
  const rule = readRule(source);
  return (
    <RuleOrExpression
      label={label}
      isSimple={rule !== undefined || ["", "true"].includes(source.trim())}
      hint={t.expressionHint}
      rule={<RuleField path={path} rule={rule} />}
      expression={<ExpressionField label={label} path={path} />}
    />
  );
}

const kindAt = (pointer: string, variable: string) =>
  matching(offersAt(fromPointer(pointer)), variable).find(({ name }) => name === variable)?.kind;

function RuleField({ path, rule }: { path: Path; rule: Rule | undefined }) {
  const t = useWords().rules;
  const pointer = toPointer(path);
  // Finding it walks the graph, which a switch of many cases cannot do for each at every key.
  const kind = useMemo(() => kindAt(pointer, rule?.variable ?? ""), [pointer, rule?.variable]);
  const write = (next: Rule) => setValue(path, writeRule(next));
  const pick = (variable: string) =>
    variable ? write(ruleOn(variable, kindAt(pointer, variable), rule)) : setValue(path, "");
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
        {rule && <Comparison rule={rule} kind={kind} onChange={write} />}
      </div>
    </Control>
  );
}
