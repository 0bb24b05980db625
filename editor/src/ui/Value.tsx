import { useState } from "react";
import { useWords } from "../i18n";
import { prettyJson, printJson, type Json } from "../json/json";
import { clip } from "./preview";

const SHORT_LINE = 40;
const SHOWN_AT_FIRST = 600;

/** A value to read: text as it is, and anything else as JSON. */
export function Value({ value }: { value: Json | undefined }) {
  const t = useWords();
  const [whole, setWhole] = useState(false);
  const isText = typeof value === "string" && value !== "";
  const line = isText ? value : printJson(value);
  const text = isText || line.length <= SHORT_LINE ? line : prettyJson(value);
  return (
    <div className={isText ? "value" : "value mono"}>
      {whole ? text : clip(text, SHOWN_AT_FIRST)}
      {!whole && text.length > SHOWN_AT_FIRST && (
        <button type="button" className="link" onClick={() => setWhole(true)}>
          {t.showAll}
        </button>
      )}
    </div>
  );
}

export function Values({ values }: { values: [string, Json | undefined][] }) {
  return (
    <dl className="values">
      {values.map(([name, value]) => (
        <div key={name}>
          <dt className="mono">{name}</dt>
          <dd>
            <Value value={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
