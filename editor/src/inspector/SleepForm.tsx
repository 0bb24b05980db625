import { useState } from "react";
import { edit, setValue, useValue } from "../document/store";
import { DurationField } from "../fields/DurationField";
import { ExpressionField, type Bound } from "../fields/fields";
import { useWords } from "../i18n";
import { asText, type JsonObject } from "../json/json";
import { getIn, renameKey, setIn } from "../json/path";
import { Hint, Section } from "../ui/Section";
import { Segments } from "../ui/Segments";
import type { FormProps } from "./stepForms";

const WAYS = ["for", "until.$", "for.$"] as const;

export function SleepForm({ node, at }: FormProps) {
  const t = useWords().time;
  const way = WAYS.find((key) => node.json[key] !== undefined) ?? "for";
  // What the other ways held, for a change of mind.
  const [left, setLeft] = useState<JsonObject>({});
  function choose(to: (typeof WAYS)[number]) {
    setLeft({ ...left, [way]: node.json[way] });
    const path = at(way).slice(0, -1);
    edit((document) => {
      const renamed = renameKey(getIn(document, path), way, to);
      return setIn(document, path, { ...renamed, [to]: left[to] ?? "" });
    });
  }
  const options = WAYS.map((value) => ({ value, title: t.ways[value] }));
  return (
    <Section title={t.sleep}>
      <Segments label={t.sleep} options={options} value={way} onChange={choose} />
      {way === "for" && <DurationField label={t.length} path={at(way)} empty="" />}
      {way === "until.$" && <MomentField label={t.moment} path={at(way)} />}
      {way !== "for" && <ExpressionField key={way} label={t.expression} path={at(way)} />}
      <Hint>{t.hints[way]}</Hint>
    </Section>
  );
}

/** Writes the expression for a date that is picked in the browser's own time zone. */
function MomentField({ label, path }: Bound) {
  const [, written = ""] = /^timestamp\(["'](.*)["']\)$/.exec(asText(useValue(path))) ?? [];
  const moment = new Date(written);
  const local = new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000);
  return (
    <input
      type="datetime-local"
      aria-label={label}
      max="9999-12-31T00:00"
      value={Number.isNaN(local.getTime()) ? "" : local.toISOString().slice(0, 16)}
      onChange={({ target: { value } }) =>
        setValue(path, value && `timestamp("${new Date(value).toISOString()}")`)
      }
    />
  );
}
