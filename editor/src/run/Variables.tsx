import { Undo2, X } from "lucide-react";
import { Adder, LiteralInput } from "../fields/inputs";
import { showLiteral } from "../fields/literal";
import { useWords } from "../i18n";
import { keys, type Json, type JsonObject } from "../json/json";
import { getIn } from "../json/path";
import { IconButton } from "../ui/Button";
import { Fault, Hint, Section } from "../ui/Section";
import { dropEdit, editVariable, typeEdit } from "./commands";
import { useRun, useTrace } from "./store";

const SHORT_VALUE = 18;

/** The frame of a paused run, open to change. */
export function FrameEditor({ vars }: { vars: JsonObject }) {
  const t = useWords();
  const edits = useRun((run) => run.edits);
  const names = [...new Set([...keys(vars), ...edits.keys()])];
  return (
    <Section title={t.run.variables}>
      {names.map((name) => (
        <Variable key={name} name={name} value={getIn(vars, [name])} />
      ))}
      <Adder
        label={t.inspector.addVariable}
        isTaken={(name) => names.includes(name)}
        onAdd={(name) => editVariable(name, "")}
      />
      <Hint>{t.run.editHint}</Hint>
    </Section>
  );
}

function Variable({ name, value }: { name: string; value: Json | undefined }) {
  const t = useWords();
  const edit = useRun((run) => run.edits.get(name));
  const complaint = useTrace()?.rejections.get(name);
  return (
    <div className="control" data-invalid={Boolean(edit?.fault)}>
      <div className="variable" data-long={showLiteral(value).length > SHORT_VALUE}>
        <span className="mono" title={name}>
          {name}
        </span>
        <LiteralInput
          label={name}
          value={edit?.value === undefined ? value : edit.value}
          empty=""
          onChange={(typed) => typeEdit(name, typed)}
          onDone={() => edit?.isUnsent && editVariable(name, edit.value)}
        />
        {edit?.fault ? (
          <IconButton icon={Undo2} label={t.run.takeBack} onClick={() => dropEdit(name)} />
        ) : (
          <IconButton icon={X} label={t.remove} onClick={() => editVariable(name, undefined)} />
        )}
      </div>
      <Fault>{edit?.fault && t.run.editRejected(name, edit.fault)}</Fault>
      {edit?.isRefused && <Hint>{complaint}</Hint>}
    </div>
  );
}
