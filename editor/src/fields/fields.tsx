// Inputs bound to a path in the document. Each is marked when the server finds fault with its value.
import { lazy, Suspense, type ComponentProps, type ReactNode } from "react";
import { useShallow } from "zustand/shallow";
import { edit, graphOf, setValue, unparsedOf, useDocument, useValue } from "../document/store";
import { useWords } from "../i18n";
import { asList, asText, keys, type Json, type JsonObject } from "../json/json";
import { isWithin, setIn, toPointer, type Path } from "../json/path";
import { usePlan } from "../plan/store";
import { LiteralInput, useTyped } from "./inputs";

// CodeMirror is a third of the bundle, and a first look at a graph does not need it.
export const ExpressionEditor = lazy(() => import("../code/ExpressionEditor"));
export const ObjectEditor = lazy(() => import("../code/ObjectEditor"));
const DocumentBox = lazy(() => import("../code/JsonBox"));

export interface Bound {
  label: string;
  path: Path;
}

/** A change that is a step of its own in the history, however soon the next one follows. */
export function replace(path: Path, value: Json | undefined) {
  edit((document) => setIn(document, path, value));
}

export const orNothing = (mapping: JsonObject) => (keys(mapping).length ? mapping : undefined);

/** Whether text that does not parse was typed at `path`. */
export const useIsHeld = (path: Path) =>
  useDocument((state) => toPointer(unparsedOf(state)?.path ?? []) === toPointer(path));

export function useFindings(path: Path) {
  const pointer = toPointer(path);
  return usePlan(
    useShallow(({ report }) => report?.findings.filter((f) => isWithin(f.pointer, pointer)) ?? []),
  );
}

export function Control({ path, children, ...rest }: ComponentProps<"div"> & { path: Path }) {
  const invalid = useFindings(path).some((finding) => finding.severity === "error");
  return (
    <div className="control" data-invalid={invalid} {...rest}>
      <Suspense fallback={<div className="code" />}>{children}</Suspense>
    </div>
  );
}

/** A caption above a field. The field names itself for a screen reader. */
export function Labelled({ label, children }: { label: string; children: ReactNode }) {
  return (
    <div className="field">
      <span aria-hidden>{label}</span>
      {children}
    </div>
  );
}

interface TextProps extends Bound {
  placeholder?: string;
  /** Keeps the key when the box is empty. */
  required?: boolean;
}

export function TextField({ label, path, required, ...rest }: TextProps) {
  return (
    <Control path={path}>
      <input
        className="mono"
        spellCheck={false}
        autoComplete="off"
        aria-label={label}
        value={asText(useValue(path))}
        onChange={({ target }) => setValue(path, target.value || (required ? "" : undefined))}
        {...rest}
      />
    </Control>
  );
}

interface LiteralProps extends Bound {
  type?: string;
  placeholder?: string;
  empty?: Json;
}

export function LiteralField({ path, ...rest }: LiteralProps) {
  return (
    <Control path={path}>
      <LiteralInput value={useValue(path)} onChange={(value) => setValue(path, value)} {...rest} />
    </Control>
  );
}

export function ExpressionField({ label, path, outputs }: Bound & { outputs?: string[] }) {
  return (
    <Control path={path}>
      <ExpressionEditor
        label={label}
        source={asText(useValue(path))}
        onChange={(source) => setValue(path, source)}
        findings={useFindings(path)}
        outputs={outputs}
      />
    </Control>
  );
}

export function ObjectField({ label, path }: Bound) {
  return (
    <Control path={path}>
      <DocumentBox label={label} path={path} />
    </Control>
  );
}

/** A list of names, typed with commas between them. */
export function NamesField({ label, path, ...rest }: Omit<TextProps, "required">) {
  const value = useValue(path);
  const [text, setTyped] = useTyped(value, asList(value).map(asText).join(", "));
  return (
    <Control path={path}>
      <input
        className="mono"
        spellCheck={false}
        autoComplete="off"
        aria-label={label}
        value={text}
        onChange={({ target }) => {
          const names = target.value.split(/[\s,]+/).filter(Boolean);
          const list = names.length ? names : undefined;
          setTyped({ text: target.value, value: list });
          setValue(path, list);
        }}
        {...rest}
      />
    </Control>
  );
}

interface ChoiceProps extends Bound {
  options: readonly string[];
  /** The caption of the choice of nothing, where that is a choice. */
  none?: string;
  onPick?: (choice: string) => void;
}

export function ChoiceField({ label, path, options, none, onPick }: ChoiceProps) {
  const value = asText(useValue(path));
  const pick = onPick ?? ((choice: string) => replace(path, choice || undefined));
  // A value that is no longer on offer stays visible, to be put right.
  const all = new Set([...(none === undefined ? [] : [""]), ...options, value]);
  return (
    <Control path={path}>
      <select aria-label={label} value={value} onChange={(event) => pick(event.target.value)}>
        {Array.from(all, (option) => (
          <option key={option} value={option}>
            {option || none}
          </option>
        ))}
      </select>
    </Control>
  );
}

export const useNodeIds = () => useDocument(useShallow((state) => [...graphOf(state).byId.keys()]));

export function LinkField({ label, path }: Bound) {
  const t = useWords();
  return (
    <div className="link-field">
      <span aria-hidden>{label}</span>
      <ChoiceField
        label={label}
        path={path}
        options={useNodeIds()}
        none={t.inspector.nowhere}
        onPick={(id) => replace(path, id || null)}
      />
    </div>
  );
}

/** A switch that is on unless the document says `false`. */
export function DefaultOnField({ label, path }: Bound) {
  return (
    <label className="check">
      <input
        type="checkbox"
        checked={useValue(path) !== false}
        onChange={(event) => setValue(path, event.target.checked ? undefined : false)}
      />
      {label}
    </label>
  );
}
