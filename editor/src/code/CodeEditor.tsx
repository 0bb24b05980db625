import { closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap } from "@codemirror/commands";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics, type Diagnostic } from "@codemirror/lint";
import { Annotation, type EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, tooltips } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffect, useEffectEvent, useReducer, useRef } from "react";

interface Props {
  label: string;
  text: string;
  onChange: (text: string) => void;
  /** A new value makes a new editor. */
  extensions: Extension;
  diagnose: (state: EditorState) => Diagnostic[];
  onView?: (view: EditorView) => void;
}

const fromOutside = Annotation.define<boolean>();
const nonce = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.nonce ?? "";

/** To type over a selection Chromium sets an inline style, which the page's policy refuses. */
function typeOverSelection(event: InputEvent, view: EditorView) {
  const { from, to } = view.state.selection.main;
  const text = event.data;
  if (event.inputType !== "insertText" || !text || from === to) return false;
  const plainly = () =>
    view.state.update(view.state.replaceSelection(text), {
      userEvent: "input.type",
      scrollIntoView: true,
    });
  const handlers = view.state.facet(EditorView.inputHandler);
  if (!handlers.some((handle) => handle(view, from, to, text, plainly))) view.dispatch(plainly());
  return true;
}

const COMMON = [
  EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
  EditorView.cspNonce.of(nonce),
  closeBrackets(),
  bracketMatching(),
  syntaxHighlighting(classHighlighter),
  tooltips({ position: "fixed" }),
  // Mod-Enter runs the pipeline.
  keymap.of(defaultKeymap.filter(({ key }) => key !== "Mod-Enter")),
];

/** It has no history of its own: undo is the document's, and comes back here as a new `text`. */
export function CodeEditor({ label, text, onChange, extensions, diagnose, onView }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView>(null);
  // What was typed may be turned away, and then `text` is put back though it has not changed.
  const [keys, countKey] = useReducer((count: number) => count + 1, 0);
  const changed = useEffectEvent((typed: string) => {
    onChange(typed);
    countKey();
  });
  const create = useEffectEvent((element: HTMLElement) => {
    const listener = EditorView.updateListener.of(({ docChanged, transactions, state }) => {
      const typed = transactions.some((change) => !change.annotation(fromOutside));
      if (docChanged && typed) changed(state.doc.toString());
    });
    const named = EditorView.contentAttributes.of({ "aria-label": label });
    const all = [extensions, COMMON, named, listener];
    const view = new EditorView({ parent: element, doc: text, extensions: all });
    onView?.(view);
    return view;
  });

  useEffect(() => {
    const view = (editor.current = parent.current && create(parent.current));
    return () => view?.destroy();
  }, [label, extensions]);

  useEffect(() => {
    const view = editor.current;
    if (!view) return;
    const changes = difference(view.state.doc.toString(), text);
    const annotations = fromOutside.of(true);
    // An undo from inside the box leaves the caret where it made its change.
    const caret = changes && view.hasFocus && { anchor: changes.from + changes.insert.length };
    if (changes)
      view.dispatch({
        changes,
        annotations,
        ...(caret && { selection: caret, scrollIntoView: true }),
      });
    view.dispatch(setDiagnostics(view.state, diagnose(view.state)));
  }, [label, extensions, text, diagnose, keys]);

  return <div className="code" ref={parent} />;
}

/** The one replacement that turns `old` into `wanted`, so that the cursor and the scroll stay. */
function difference(old: string, wanted: string) {
  if (old === wanted) return undefined;
  const shorter = Math.min(old.length, wanted.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === wanted[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === wanted.at(-1 - tail)) tail++;
  return { from: head, to: old.length - tail, insert: wanted.slice(head, wanted.length - tail) };
}
