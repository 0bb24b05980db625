import type { Extension } from "@codemirror/state";
import { json } from "@codemirror/lang-json";
import { EditorView } from "@codemirror/view";
import { useCallback } from "react";
import type { Path } from "../json/path";
import { Fault } from "../ui/Section";
import { CodeEditor } from "./CodeEditor";
import { useDocumentText, type JsonText } from "./useJsonText";

export const JSON_BOX = [json(), EditorView.lineWrapping];

export function JsonBox(props: JsonText & { label: string; extensions: Extension }) {
  const { fault, onType, ...rest } = props;
  const diagnose = useCallback(() => (fault ? [fault] : []), [fault]);
  return (
    <div className="control" data-invalid={fault !== undefined}>
      <CodeEditor {...rest} onChange={onType} diagnose={diagnose} />
      <Fault>{fault?.message}</Fault>
    </div>
  );
}

export default function DocumentBox({ label, path }: { label: string; path: Path }) {
  return <JsonBox label={label} extensions={JSON_BOX} {...useDocumentText(path)} />;
}
