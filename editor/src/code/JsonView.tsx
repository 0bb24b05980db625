import { json } from "@codemirror/lang-json";
import { foldGutter, indentOnInput } from "@codemirror/language";
import { searchKeymap } from "@codemirror/search";
import type { EditorState } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { useCallback, useEffect, useState } from "react";
import { scopePath } from "../document/graph";
import { selectedNode, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { fromPointer } from "../json/path";
import { inFull } from "../plan/findings";
import { usePlan } from "../plan/store";
import { Fault } from "../ui/Section";
import { CodeEditor } from "./CodeEditor";
import { rangeOf } from "./locate";
import { useDocumentText } from "./useJsonText";

const EXTENSIONS = [
  json(),
  lineNumbers(),
  foldGutter(),
  indentOnInput(),
  highlightActiveLine(),
  keymap.of(searchKeymap),
];

export default function JsonView() {
  const t = useWords();
  const [view, setView] = useState<EditorView>();
  const findings = usePlan((plan) => plan.report?.findings);
  const selection = useDocument((state) => state.selection);
  const { text, onType, fault } = useDocumentText([]);

  const diagnose = useCallback(
    (state: EditorState) =>
      fault
        ? [fault]
        : (findings ?? []).map((finding) => ({
            ...rangeOf(state, fromPointer(finding.pointer)),
            severity: finding.severity,
            message: inFull(finding),
          })),
    [fault, findings],
  );

  useEffect(() => {
    const node = selectedNode();
    if (!view || !node || view.hasFocus) return;
    const path = [...scopePath(useDocument.getState().scope), "nodes", node.index];
    const anchor = rangeOf(view.state, path).from;
    const effects = EditorView.scrollIntoView(anchor, { y: "start", yMargin: 24 });
    view.dispatch({ selection: { anchor }, effects });
  }, [view, selection]);

  return (
    <aside className="json-view" data-document aria-label={t.json.label}>
      <CodeEditor
        label={t.json.label}
        text={text}
        onChange={onType}
        extensions={EXTENSIONS}
        diagnose={diagnose}
        onView={setView}
      />
      <Fault>{fault && `${fault.message} ${t.json.notApplied}`}</Fault>
    </aside>
  );
}
