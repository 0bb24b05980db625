import type { Diagnostic } from "@codemirror/lint";
import { useMemo, useState } from "react";
import { useWords } from "../i18n";
import { syntaxError } from "../json/errors";
import {
  isObject,
  parseJson,
  prettyJson,
  sameJson,
  type Json,
  type JsonObject,
} from "../json/json";

interface Typed {
  text: string;
  /** The value that stood once this text was typed. When another takes its place, so does the text. */
  value: Json | undefined;
  fault?: Diagnostic;
}

/** An object as text to edit. Only text that parses reaches `onChange`; the rest gets a `fault`. */
export function useJsonText(value: Json | undefined, onChange: (value: JsonObject) => void) {
  const t = useWords();
  const [typed, setTyped] = useState<Typed>();
  const current = typed?.value === value ? typed : undefined;
  const text = useMemo(() => current?.text ?? prettyJson(value ?? {}), [current, value]);

  function onType(text: string) {
    const refuse = (offset: number, message: string) =>
      setTyped({ text, value, fault: { from: offset, to: offset, severity: "error", message } });
    let parsed;
    try {
      parsed = parseJson(text);
    } catch (error) {
      const { offset, line, column, cause } = syntaxError(error, text);
      return refuse(offset, t.json.fault(line, column, cause));
    }
    if (!isObject(parsed)) return refuse(0, t.json.notAnObject);
    if (sameJson(parsed, value)) return setTyped({ text, value });
    setTyped({ text, value: parsed });
    onChange(parsed);
  }

  return { text, onType, fault: current?.fault };
}
