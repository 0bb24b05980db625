import { json } from "@codemirror/lang-json";
import { EditorView } from "@codemirror/view";
import { useCallback } from "react";
import type { Json, JsonObject } from "../json/json";
import { Fault } from "../ui/Section";
import { CodeEditor } from "./CodeEditor";
import { useJsonText } from "./useJsonText";

const EXTENSIONS = [json(), EditorView.lineWrapping];

interface Props {
  label: string;
  value: Json | undefined;
  onChange: (value: JsonObject) => void;
}

export default function ObjectEditor({ label, value, onChange }: Props) {
  const { text, onType, fault } = useJsonText(value, onChange);
  const diagnose = useCallback(() => (fault ? [fault] : []), [fault]);
  return (
    <div className="control" data-invalid={fault !== undefined}>
      <CodeEditor
        label={label}
        text={text}
        onChange={onType}
        extensions={EXTENSIONS}
        diagnose={diagnose}
      />
      <Fault>{fault?.message}</Fault>
    </div>
  );
}
