import { Quote, Sigma, Variable } from "lucide-react";
import { useState, type ReactNode } from "react";
import { readPath } from "../document/expressions";
import { typeInto, useValue } from "../document/store";
import { compileText, textOfExpression, textOfLiteral } from "../document/text";
import { Control, ExpressionEditor, useFindings, type Bound } from "../fields/fields";
import { resolve } from "../fields/schema";
import { controlFor, SchemaInput } from "../fields/SchemaInput";
import { TextInput } from "../fields/TextInput";
import { VariablePicker } from "../fields/VariablePicker";
import { useWords } from "../i18n";
import { asText, type Json, type JsonObject } from "../json/json";
import { getIn, setIn, toPointer, type Path } from "../json/path";
import { Segments } from "../ui/Segments";
import { assign, assigned, convert, keyFor, kindsShowing, sourceOf } from "./bindings";
import { variableBinding, type Binding, type BindingKind } from "./bindings";

const ICONS = { variable: Variable, literal: Quote, expression: Sigma };

interface Props extends Bound {
  binding: Binding | undefined;
  onChange: (binding: Binding | undefined) => void;
  kinds: BindingKind[];
  /** The kind to offer while there is no value, if not the first. */
  usual?: BindingKind;
  /** The field stays, with an empty value, when its box is emptied. */
  stays?: boolean;
  /** Braces in the text are the stage's own business. */
  verbatim?: boolean;
  schema?: JsonObject;
  placeholder?: string;
  /** What stands before and after the choice of kind, in the heading. */
  title: ReactNode;
  action?: ReactNode;
  children?: ReactNode;
}

/** A value that is given as a variable, a literal or an expression. `path` is where it stands now. */
export function BindingField(props: Props) {
  const { label, path, binding, kinds, usual, stays, placeholder } = props;
  const t = useWords().inspector;
  const [chosen, setChosen] = useState<BindingKind>();
  // What a box held that the next kind could not, for a change of mind.
  const [left, setLeft] = useState<Partial<Record<BindingKind, Binding>>>({});
  const findings = useFindings(path);
  const showing = binding ? kindsShowing(binding) : [usual, ...kinds];
  const offered = kinds.filter((kind) => showing.includes(kind));
  const kind = [chosen, ...showing].find((one) => one && offered.includes(one)) ?? "expression";

  function write(next: Binding | undefined, shownAs = kind) {
    setChosen(shownAs);
    props.onChange(next ?? (stays ? { kind: shownAs, value: "" } : undefined));
  }
  function changeKind(to: BindingKind) {
    const converted = binding?.value === "" ? undefined : binding && convert(binding, to);
    const next = left[to] ?? converted;
    const isLost = binding && binding.value !== "" && (!converted || next !== converted);
    setLeft({ ...left, [kind]: isLost ? binding : undefined, [to]: undefined });
    write(next, to);
  }

  const options = kinds.map((value) => {
    const Icon = ICONS[value];
    return { value, title: t.bindings[value], face: <Icon size={13} /> };
  });
  return (
    <div className="binding">
      <header>
        {props.title}
        <Segments label={t.sourceOf(label)} options={options} value={kind} onChange={changeKind} />
        {props.action}
      </header>
      <Control path={path}>
        {kind === "variable" && (
          <VariablePicker
            {...{ label, path, placeholder }}
            fields
            value={binding ? (readPath(sourceOf(binding)) ?? asText(binding.value)) : ""}
            onChange={(name) => write(name ? variableBinding(name) : undefined)}
          />
        )}
        {kind === "literal" && <Literal {...props} onChange={write} />}
        {kind === "expression" && (
          <ExpressionEditor
            label={label}
            source={asText(binding?.value)}
            onChange={(value) => write(value ? { kind, value } : undefined)}
            findings={findings}
          />
        )}
      </Control>
      {props.children}
    </div>
  );
}

function Literal({ label, path, binding, onChange, schema, placeholder, stays, verbatim }: Props) {
  const own = resolve(schema, schema);
  const common = { label, placeholder, empty: stays ? "" : undefined };
  const asLiteral = (value: Json | undefined) =>
    onChange(value === undefined ? undefined : { kind: "literal", value });
  const takesText = (own.type ?? "string") === "string" && !controlFor(own, undefined);
  if (!takesText && binding?.kind !== "expression") {
    return <SchemaInput {...common} schema={schema} value={binding?.value} onChange={asLiteral} />;
  }
  function asTemplate(value: Json | undefined) {
    if (typeof value !== "string" || verbatim) return asLiteral(value);
    const compiled = compileText(value);
    if ("literal" in compiled) asLiteral(compiled.literal);
    else onChange({ kind: "expression", value: compiled.expression });
  }
  const { kind, value } = binding ?? {};
  const literal = typeof value === "string" && !verbatim ? textOfLiteral(value) : value;
  return (
    <TextInput
      {...common}
      path={path}
      type={asText(own.type)}
      value={kind === "expression" ? textOfExpression(asText(value)) : literal}
      onChange={asTemplate}
    />
  );
}

type AssignedProps = Omit<Props, "binding" | "onChange" | "kinds" | "path"> & {
  holder: Path;
  name: string;
};

/** What the object at `holder` has as `name`, or computes as `name.$`. */
export function AssignedField({ holder, name, ...rest }: AssignedProps) {
  const binding = assigned(useValue(holder), name);
  return (
    <BindingField
      {...rest}
      path={[...holder, keyFor(name, binding)]}
      kinds={["literal", "expression"]}
      binding={binding}
      onChange={(next) =>
        typeInto(toPointer([...holder, name]), (document) =>
          setIn(document, holder, assign(getIn(document, holder), name, next)),
        )
      }
    />
  );
}

const TEXT = { type: "string" };

/** A node's own text, such as a prompt. It may have variables in it. */
export function NodeText({ label, path, placeholder }: Bound & { placeholder?: string }) {
  return (
    <AssignedField
      {...{ label, placeholder }}
      holder={path.slice(0, -1)}
      name={String(path.at(-1))}
      schema={TEXT}
      title={<small className="caption">{label}</small>}
    />
  );
}
