import { X } from "lucide-react";
import type { Stage, StageField } from "../api/types";
import { typeInto, useValue } from "../document/store";
import { replace } from "../fields/fields";
import { Adder } from "../fields/inputs";
import { showLiteral } from "../fields/literal";
import { kindOfSchema } from "../fields/offers";
import { resolve } from "../fields/schema";
import { controlFor } from "../fields/SchemaInput";
import { VARIABLES } from "../fields/suggestions";
import { prose, useWords } from "../i18n";
import { getIn, setIn, toPointer, type Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { Fault, Hint } from "../ui/Section";
import { BindingField } from "./BindingField";
import { bind, bindTemplate, boundNames, findBinding, type Binding } from "./bindings";

/** Whether a stage has no place for `name` among these, its arguments or its outputs. */
export const lacks = (fields: StageField[] | undefined, name: string) =>
  fields !== undefined &&
  fields.length > 0 &&
  !fields.some((field) => field.name === name || field.name === "*");

interface Props {
  path: Path;
  stage: Stage | undefined;
  /** What an argument that is left empty gets, if not its default. */
  otherwise?: string;
}

export function Arguments({ path, stage, otherwise }: Props) {
  const t = useWords();
  const args = useValue(path);
  const declared = stage?.arguments.filter((field) => field.name !== "*") ?? [];
  const names = [...new Set([...declared.map((field) => field.name), ...boundNames(args)])];
  const takesOthers = !declared.length || declared.length !== stage?.arguments.length;
  return (
    <>
      {names.map((name) => (
        <Argument key={name} {...{ path, stage, otherwise, name }} />
      ))}
      {takesOthers && (
        <Adder
          label={t.inspector.addArgument}
          list={VARIABLES}
          isTaken={(name) => names.includes(name)}
          onAdd={(name) => replace(path, bind(args, name, { kind: "variable", value: name }))}
        />
      )}
    </>
  );
}

function Argument({ path, stage, otherwise, name }: Props & { name: string }) {
  const t = useWords();
  const args = useValue(path);
  const binding = findBinding(args, name);
  const field = stage?.arguments.find((known) => known.name === name);
  const isTemplate = stage?.stage_name === "TemplateStage" && name === "template";
  const schema = { ...field?.schema, default: otherwise ? undefined : field?.default };
  const isSetting = field?.default != null || controlFor(resolve(schema, schema), undefined);
  const kind = kindOfSchema(schema);

  function write(next: Binding | undefined) {
    typeInto(toPointer([...path, name]), (document) => {
      const before = getIn(document, path);
      return setIn(
        document,
        path,
        isTemplate ? bindTemplate(before, next) : bind(before, name, next),
      );
    });
  }

  return (
    <BindingField
      label={name}
      path={[...path, ...(binding?.place ?? ["vars", name])]}
      kinds={["variable", "literal", "expression"]}
      usual={isSetting || isTemplate ? "literal" : "variable"}
      stays={!field}
      verbatim={isTemplate}
      schema={schema}
      placeholder={otherwise ?? (showLiteral(field?.default ?? undefined) || undefined)}
      binding={binding}
      onChange={write}
      title={
        <>
          <span className="mono">{name}</span>
          <small title={field?.type}>
            {[kind && t.kinds[kind], field?.optional && t.inspector.optional]
              .filter(Boolean)
              .join(" · ")}
          </small>
        </>
      }
      action={
        !field && (
          <IconButton
            icon={X}
            label={t.remove}
            onClick={() => replace(path, bind(args, name, undefined))}
          />
        )
      }
    >
      <Hint>{prose(field?.description ?? null, t)}</Hint>
      <Fault>{lacks(stage?.arguments, name) && t.inspector.notAnArgument}</Fault>
    </BindingField>
  );
}
