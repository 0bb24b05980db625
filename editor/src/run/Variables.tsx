import { X } from "lucide-react";
import { useState } from "react";
import { Adder, LiteralInput } from "../fields/inputs";
import { showLiteral } from "../fields/literal";
import { useWords } from "../i18n";
import { entries, sameJson, type Json, type JsonObject } from "../json/json";
import { IconButton } from "../ui/Button";
import { Hint, Section } from "../ui/Section";
import { editVariable } from "./commands";

const SHORT_VALUE = 18;

/** The frame of a paused run, open to change. */
export function FrameEditor({ vars }: { vars: JsonObject }) {
  const t = useWords();
  return (
    <Section title={t.run.variables}>
      {entries(vars).map(([name, value]) => (
        <Variable key={name} name={name} value={value} />
      ))}
      <Adder
        label={t.inspector.addVariable}
        isTaken={(name) => Object.hasOwn(vars, name)}
        onAdd={(name) => editVariable(name, null)}
      />
      <Hint>{t.run.editHint}</Hint>
    </Section>
  );
}

function Variable({ name, value }: { name: string; value: Json }) {
  const t = useWords();
  const [typed, setTyped] = useState<Json>();
  // An edit stays in its box while it is on its way.
  const [sent, setSent] = useState<{ value: Json }>();
  const standing = sent ? sent.value : value;
  function send() {
    setTyped(undefined);
    if (typed === undefined || sameJson(typed, standing)) return;
    const edit = { value: typed };
    setSent(edit);
    editVariable(name, typed, () => setSent((latest) => (latest === edit ? undefined : latest)));
  }
  return (
    <div className="variable" data-long={showLiteral(value).length > SHORT_VALUE}>
      <span className="mono" title={name}>
        {name}
      </span>
      <LiteralInput
        label={name}
        value={typed === undefined ? standing : typed}
        empty=""
        onChange={setTyped}
        onDone={send}
      />
      <IconButton icon={X} label={t.remove} onClick={() => editVariable(name, undefined)} />
    </div>
  );
}
