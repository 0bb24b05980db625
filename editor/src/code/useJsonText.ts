import { useMemo, useState } from "react";
import { typedOf, typeJson, useDocument, useValue } from "../document/store";
import { useWords } from "../i18n";
import { faultIn } from "../json/errors";
import { parseObject, prettyJson, sameJson, type Json, type JsonObject } from "../json/json";
import { toPointer, type Path } from "../json/path";

/** The text of a JSON box: as it was `typed`, or else as `value` prints. */
function useText(value: Json | undefined, typed: string | undefined, parses: boolean) {
  const t = useWords();
  const text = useMemo(() => typed ?? prettyJson(value ?? {}), [typed, value]);
  const fault = useMemo(() => {
    const found = parses ? undefined : faultIn(text, t);
    return found && { ...found, from: found.offset, to: found.offset, severity: "error" as const };
  }, [text, parses, t]);
  return { text, fault };
}

export type JsonText = ReturnType<typeof useDocumentText>;

/** An object of the document as text to edit. The text is the document's too, even if it does not parse. */
export function useDocumentText(path: Path) {
  const typed = useDocument((state) => {
    const last = typedOf(state);
    return last && toPointer(last.path) === toPointer(path) ? last : undefined;
  });
  const onType = (text: string) => typeJson({ path, text });
  return { ...useText(useValue(path), typed?.text, typed?.parses ?? true), onType };
}

/** Any other object as text to edit. Only text that parses reaches `onChange`. */
export function useJsonText(value: Json | undefined, onChange: (value: JsonObject) => void) {
  // When another value takes the place of the one that stood after the typing, so does its text.
  const [typed, setTyped] = useState<{ text: string; value: Json | undefined; parses: boolean }>();
  const current = typed && sameJson(typed.value, value) ? typed : undefined;
  function onType(text: string) {
    const parsed = parseObject(text);
    setTyped({ text, value: parsed ?? value, parses: parsed !== undefined });
    if (parsed) onChange(parsed);
  }
  return { ...useText(value, current?.text, current?.parses ?? true), onType };
}
