// Which events of a type start a run.
import { useId, useState } from "react";
import { readRule, writeRule, type Rule } from "../document/rules";
import { kindOf } from "../fields/literal";
import { Comparison, ruleOn, RuleOrExpression } from "../fields/rules";
import { useWords } from "../i18n";
import { entries, isObject, type Json } from "../json/json";
import { getIn } from "../json/path";

interface Props {
  when: string;
  /** The host's example of the event's data. */
  example: Json | undefined;
  onChange: (when: string) => void;
}

export function EventFilter({ when, example, onChange }: Props) {
  const t = useWords().triggers;
  const label = useId();
  // Kept here, since a field that is half typed makes no expression to read it back from.
  const [picked, setPicked] = useState<Rule>();
  const rule = picked && writeRule(picked, "data") === when ? picked : readRule(when, "data");
  function pick(next: Rule | undefined) {
    setPicked(next);
    onChange(next ? writeRule(next, "data") : "");
  }
  return (
    <div className="stack" role="group" aria-labelledby={label}>
      <span id={label}>{t.onlyIf}</span>
      <RuleOrExpression
        label={t.onlyIf}
        isSimple={!when || rule !== undefined}
        hint={t.filterHint}
        rule={<FieldRule rule={rule} example={example} onChange={pick} />}
        expression={
          <input
            className="mono"
            aria-label={t.onlyIf}
            placeholder="data.priority == 'high'"
            value={when}
            onChange={({ target }) => onChange(target.value)}
          />
        }
      />
    </div>
  );
}

const fieldsOf = (data: Json | undefined): string[] =>
  entries(data).flatMap(([name, value]) =>
    isObject(value) ? fieldsOf(value).map((inner) => `${name}.${inner}`) : name,
  );

interface RuleProps extends Pick<Props, "example"> {
  rule: Rule | undefined;
  onChange: (rule: Rule | undefined) => void;
}

function FieldRule({ rule, example, onChange }: RuleProps) {
  const t = useWords().triggers;
  const list = useId();
  function kindAt(field: string) {
    const sample = getIn(example, field.split("."));
    return sample === undefined ? undefined : kindOf(sample);
  }
  return (
    <>
      <input
        aria-label={t.field}
        placeholder={t.anyEvent}
        list={list}
        value={rule?.variable ?? ""}
        onChange={({ target: { value } }) =>
          onChange(value.trim() ? ruleOn(value.trim(), kindAt(value.trim()), rule) : undefined)
        }
      />
      <datalist id={list}>
        {fieldsOf(example).map((field) => (
          <option key={field} value={field} />
        ))}
      </datalist>
      {rule && <Comparison rule={rule} kind={kindAt(rule.variable)} onChange={onChange} />}
    </>
  );
}
