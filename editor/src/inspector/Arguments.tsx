import { Quote, Sigma, Variable, X, type LucideIcon } from "lucide-react";
import { useState } from "react";
import type { Stage, StageField } from "../api/types";
import { typeInto, useValue } from "../document/store";
import { replace } from "../fields/collections";
import { Control, ExpressionEditor, useFindings } from "../fields/fields";
import { Adder, LiteralInput } from "../fields/inputs";
import { VARIABLES } from "../fields/suggestions";
import { prose, useWords } from "../i18n";
import { asText, printJson, type Json } from "../json/json";
import { setIn, toPointer, type Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { bind, boundNames, convert, findBinding, type BindingKind } from "./bindings";

const ICONS = { variable: Variable, literal: Quote, expression: Sigma };

interface KindProps<K> {
  name: string;
  kinds: K[];
  kind: K;
  onChange: (kind: K) => void;
}

export function KindPicker<K extends BindingKind>({ name, kinds, kind, onChange }: KindProps<K>) {
  const t = useWords();
  const options = kinds.map((value) => {
    const Icon: LucideIcon = ICONS[value];
    return { value, title: t.inspector.bindings[value], face: <Icon size={13} /> };
  });
  return (
    <Segments
      label={t.inspector.sourceOf(name)}
      options={options}
      value={kind}
      onChange={onChange}
    />
  );
}

export function Arguments({ path, stage }: { path: Path; stage: Stage | undefined }) {
  const t = useWords();
  const args = useValue(path);
  const declared = stage?.arguments.filter((field) => field.name !== "*") ?? [];
  const names = [...new Set([...declared.map((field) => field.name), ...boundNames(args)])];
  const takesOthers = !declared.length || declared.length !== stage?.arguments.length;
  return (
    <>
      {names.map((name) => (
        <Argument
          key={name}
          path={path}
          name={name}
          field={declared.find((f) => f.name === name)}
        />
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

interface Props {
  path: Path;
  name: string;
  field: StageField | undefined;
}

function Argument({ path, name, field }: Props) {
  const t = useWords();
  const args = useValue(path);
  const binding = findBinding(args, name);
  const [chosen, setChosen] = useState<BindingKind>(
    binding?.kind ?? (field?.default === undefined ? "variable" : "literal"),
  );
  const kind = binding?.kind ?? chosen;
  const at = [...path, ...(binding?.place ?? ["vars", name])];
  const findings = useFindings(at);
  const fallback = field?.default === undefined ? undefined : printJson(field.default);

  // An emptied box unbinds an argument of the spec, and keeps the row of any other.
  const bound = (kind: BindingKind, value: Json = "") =>
    bind(args, name, field && value === "" ? undefined : { kind, value });
  function type(value: Json | undefined) {
    setChosen(kind);
    // Quotes with nothing between them are the way to write an empty text.
    const next =
      kind === "literal" && value === "" ? bind(args, name, { kind, value }) : bound(kind, value);
    typeInto(toPointer([...path, name]), (document) => setIn(document, path, next));
  }
  function changeKind(to: BindingKind) {
    setChosen(to);
    if (binding) replace(path, bound(to, convert(binding, to)));
  }

  return (
    <div className="binding">
      <header>
        <span className="mono">{name}</span>
        <small>
          {field &&
            [field.type, field.optional && t.inspector.optional].filter(Boolean).join(" · ")}
        </small>
        <KindPicker
          name={name}
          kinds={["variable", "literal", "expression"]}
          kind={kind}
          onChange={changeKind}
        />
        {!field && (
          <IconButton
            icon={X}
            label={t.remove}
            onClick={() => replace(path, bind(args, name, undefined))}
          />
        )}
      </header>
      <Control path={at}>
        {kind === "variable" && (
          <input
            className="mono"
            spellCheck={false}
            aria-label={name}
            list={VARIABLES}
            placeholder={fallback ?? t.inspector.variableName}
            value={asText(binding?.value)}
            onChange={(event) => type(event.target.value)}
          />
        )}
        {kind === "literal" && (
          <LiteralInput
            label={name}
            type={field?.type}
            placeholder={fallback}
            value={binding?.value}
            onChange={type}
          />
        )}
        {kind === "expression" && (
          <ExpressionEditor
            label={name}
            source={asText(binding?.value)}
            onChange={type}
            findings={findings}
          />
        )}
      </Control>
      {field && prose(field.description, t) && <Hint>{prose(field.description, t)}</Hint>}
    </div>
  );
}
