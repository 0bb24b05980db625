// Forms for the nodes that choose a road or hold a body.
import { newCase, newHandler } from "../document/ports";
import { useValue } from "../document/store";
import { ListField, PairsField, replace } from "../fields/collections";
import * as field from "../fields/fields";
import { useWords } from "../i18n";
import { asList, isObject } from "../json/json";
import type { Path } from "../json/path";
import { Fold, Hint, Section } from "../ui/Section";
import { Segments } from "../ui/Segments";
import type { FormProps } from "./stepForms";

export function ConditionForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.condition}>
      <field.ExpressionField label={t.condition} path={at("condition")} />
      <Hint>{t.conditionHint}</Hint>
    </Section>
  );
}

export function SwitchForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.cases}>
      <ListField path={at("cases")} title={t.case} addLabel={t.addCase} blank={newCase(null)}>
        {(item) => (
          <>
            <field.ExpressionField label={t.condition} path={[...item, "when"]} />
            <field.LinkField label={t.goTo} path={[...item, "next"]} />
          </>
        )}
      </ListField>
    </Section>
  );
}

export function ParallelForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.branches}>
      <ListField path={at("branches")} title={t.branch} addLabel={t.addBranch} blank="">
        {(item) => <Branch path={item} />}
      </ListField>
      <field.DefaultOnField label={t.cancelOnError} path={at("cancel_on_error")} />
    </Section>
  );
}

function Branch({ path }: { path: Path }) {
  const t = useWords().inspector;
  if (!isObject(useValue(path))) return <field.LinkField label={t.startsAt} path={path} />;
  return (
    <>
      <field.TextField label={t.name} path={[...path, "id"]} required />
      <field.LinkField label={t.startsAt} path={[...path, "entry"]} />
    </>
  );
}

export function MapForm({ node, at }: FormProps) {
  const t = useWords().inspector;
  const modes = (["sequential", "parallel"] as const).map((value) => ({ value, title: t[value] }));
  return (
    <>
      <Section title={t.items}>
        <field.ExpressionField label={t.items} path={at("items")} />
        <div className="columns">
          <field.Labelled label={t.itemVariable}>
            <field.TextField label={t.itemVariable} path={at("item_var")} placeholder="item" />
          </field.Labelled>
          <field.Labelled label={t.indexVariable}>
            <field.TextField label={t.indexVariable} path={at("index_var")} />
          </field.Labelled>
        </div>
        <Segments
          label={t.mode}
          options={modes}
          value={node.json.mode ?? "sequential"}
          onChange={(mode) => replace(at("mode"), mode)}
        />
        <field.DefaultOnField label={t.cancelOnError} path={at("cancel_on_error")} />
      </Section>
      <Section title={t.collect}>
        <PairsField
          label={t.addVariable}
          path={at("collect")}
          sides={[t.ofEachPass, t.intoList]}
          flows="from"
        />
      </Section>
    </>
  );
}

function ErrorNames({ item }: { item: Path }) {
  const t = useWords().inspector;
  return (
    <field.Labelled label={t.errors}>
      <field.NamesField
        label={t.errors}
        path={[...item, "error_equals"]}
        placeholder="*, TimeoutError"
      />
    </field.Labelled>
  );
}

export function TryForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.handlers}>
      <ListField
        path={at("except")}
        title={t.handler}
        addLabel={t.addHandler}
        blank={newHandler(null)}
      >
        {(item) => (
          <>
            <ErrorNames item={item} />
            <field.Labelled label={t.errorVariable}>
              <field.VariableField label={t.errorVariable} path={[...item, "result_var"]} />
            </field.Labelled>
            <field.LinkField label={t.goTo} path={[...item, "next"]} />
          </>
        )}
      </ListField>
    </Section>
  );
}

const RETRY_DEFAULTS = [
  ["max_attempts", "3"],
  ["interval_seconds", "1"],
  ["backoff_rate", "2"],
  ["max_delay_seconds", ""],
] as const;

export function Retry({ node, at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Fold title={t.retry} filled={asList(node.json.retry).length > 0}>
      <ListField
        path={at("retry")}
        title={t.rule}
        addLabel={t.addRule}
        blank={{ error_equals: ["*"], max_attempts: 2 }}
      >
        {(item) => (
          <>
            <ErrorNames item={item} />
            <div className="columns">
              {RETRY_DEFAULTS.map(([key, placeholder]) => (
                <field.Labelled key={key} label={t[key]}>
                  <field.LiteralField
                    label={t[key]}
                    path={[...item, key]}
                    placeholder={placeholder}
                  />
                </field.Labelled>
              ))}
            </div>
          </>
        )}
      </ListField>
    </Fold>
  );
}
