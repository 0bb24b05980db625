// Forms for the nodes that choose a road or hold a body.
import { newCase, newHandler } from "../document/ports";
import { setValue, useValue } from "../document/store";
import * as field from "../fields/fields";
import { ListField } from "../fields/ListField";
import { useWords } from "../i18n";
import { asList, asText, isObject } from "../json/json";
import type { Path } from "../json/path";
import { Fold, Section } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { BindingField } from "./BindingField";
import { sourceOf } from "./bindings";
import { ConditionField } from "./ConditionField";
import { Pairs } from "./Pairs";
import type { FormProps } from "./stepForms";
import { WriteField } from "./WriteField";

export function ConditionForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.condition}>
      <ConditionField label={t.condition} path={at("condition")} />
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
            <ConditionField label={t.condition} path={[...item, "when"]} />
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
  const items = asText(node.json.items);
  const modes = (["sequential", "parallel"] as const).map((value) => ({ value, title: t[value] }));
  return (
    <>
      <Section title={t.items}>
        <BindingField
          label={t.items}
          path={at("items")}
          kinds={["variable", "expression"]}
          title={<small className="caption">{t.listToRepeat}</small>}
          binding={items ? { kind: "expression", value: items } : undefined}
          onChange={(binding) => setValue(at("items"), binding ? sourceOf(binding) : "")}
        />
        <div className="columns">
          <field.Labelled label={t.itemVariable}>
            <WriteField
              label={t.itemVariable}
              path={at("item_var")}
              name={asText(node.json.item_var ?? "item")}
            />
          </field.Labelled>
          <field.Labelled label={t.indexVariable}>
            <WriteField label={t.indexVariable} path={at("index_var")} optional />
          </field.Labelled>
        </div>
        <Segments
          label={t.mode}
          options={modes}
          value={node.json.mode ?? "sequential"}
          onChange={(mode) => field.replace(at("mode"), mode)}
        />
        <field.DefaultOnField label={t.cancelOnError} path={at("cancel_on_error")} />
      </Section>
      <Section title={t.collect}>
        <Pairs
          label={t.addVariable}
          path={at("collect")}
          sides={[
            { title: t.ofEachPass, holds: "read" },
            { title: t.intoList, holds: "written" },
          ]}
          moment="collect"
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
              <WriteField label={t.errorVariable} path={[...item, "result_var"]} optional />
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
