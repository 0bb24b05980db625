import { acceptCompletion, autocompletion } from "@codemirror/autocomplete";
import type { EditorState } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { useCallback, useMemo } from "react";
import { currentVariables } from "../fields/suggestions";
import { inFull, offsetIn, type Finding } from "../plan/findings";
import { celLanguage, completeCel } from "./cel";
import { CodeEditor } from "./CodeEditor";

interface Props {
  label: string;
  source: string;
  onChange: (source: string) => void;
  findings: Finding[];
  /** The fields of `output`, where the expression can read it. */
  outputs?: string[];
}

export default function ExpressionEditor({ label, source, onChange, findings, outputs }: Props) {
  const fields = outputs?.join(" ");
  const extensions = useMemo(() => {
    const roots = () => {
      const known = new Map([["vars", currentVariables()]]);
      return fields === undefined ? known : known.set("output", fields.split(" ").filter(Boolean));
    };
    return [
      celLanguage,
      EditorView.lineWrapping,
      autocompletion({ icons: false, override: [(context) => completeCel(context, roots())] }),
      keymap.of([{ key: "Tab", run: acceptCompletion }]),
    ];
  }, [fields]);

  const diagnose = useCallback(
    ({ doc }: EditorState) =>
      findings.map((finding) => {
        const offset = offsetIn(doc.toString(), finding);
        // A fault at the very end has no character of its own, and marks the last one.
        const from = Math.max(0, Math.min(offset ?? 0, doc.length - 1));
        const to = offset === undefined ? doc.length : Math.min(from + 1, doc.length);
        return { from, to, severity: finding.severity, message: inFull(finding) };
      }),
    [findings],
  );

  return (
    <CodeEditor
      label={label}
      text={source}
      onChange={onChange}
      extensions={extensions}
      diagnose={diagnose}
    />
  );
}
