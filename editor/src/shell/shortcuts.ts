import { flushSync } from "react-dom";
import { focusSelection } from "../canvas/camera";
import * as commands from "../document/commands";
import { commitTyping } from "../document/settled";
import { redo, select, selectedNode, undo, useDocument } from "../document/store";
import { asList, parseObject, prettyJson } from "../json/json";
import { save } from "../library/saving";
import { toggleBreakpoint } from "../run/commands";
import { controlsOf } from "../run/controls";
import { attempt } from "./notices";
import { show } from "./panels";

export const PALETTE_SEARCH = "palette-search";

export interface Shortcut {
  /** "Mod" is Ctrl, or Command on a Mac. The first is the one that help shows. */
  keys: string[];
  /** Missing where the browser's own event does the work. */
  act?: () => void;
  /** Where it works besides the canvas: in the boxes that edit the document, or in any box. */
  also?: "document" | "anywhere";
  /** It acts on the selected nodes, which is never what a key pressed in a form means. */
  onNodes?: boolean;
}

export const SHORTCUTS = {
  search: {
    keys: ["/"],
    act() {
      // At once, or the first letters of the name would be taken for shortcuts.
      flushSync(() => show({ json: false }));
      document.getElementById(PALETTE_SEARCH)?.focus();
    },
  },
  undo: { keys: ["Mod+Z"], act: undo, also: "document" },
  redo: { keys: ["Mod+Shift+Z", "Mod+Y"], act: redo, also: "document" },
  copy: { keys: ["Mod+C"] },
  cut: { keys: ["Mod+X"] },
  paste: { keys: ["Mod+V"] },
  duplicate: {
    keys: ["Mod+D"],
    act() {
      commands.duplicateSelection();
      focusSelection();
    },
  },
  delete: { keys: ["Delete", "Backspace"], act: commands.deleteSelection, onNodes: true },
  selectAll: { keys: ["Mod+A"], act: commands.selectAll },
  form: { keys: ["Enter"] },
  deselect: {
    keys: ["Escape"],
    act: () => (isInForm() && selectedNode() ? focusSelection() : select([])),
    also: "document",
  },
  breakpoint: {
    keys: ["B"],
    act() {
      const node = selectedNode();
      if (node) toggleBreakpoint(node.id);
    },
  },
  run: {
    keys: ["Mod+Enter"],
    act: () => (controlsOf().run ?? controlsOf().resume)?.(),
    also: "anywhere",
  },
  step: { keys: ["F10"], act: () => controlsOf().step?.(), also: "anywhere" },
  save: { keys: ["Mod+S"], act: () => attempt(save()), also: "anywhere" },
  open: { keys: ["Mod+O"], act: () => show({ dialog: "open" }), also: "anywhere" },
  help: { keys: ["?"], act: () => show({ dialog: "keys" }) },
} satisfies Record<string, Shortcut>;

export const keyLabel = ({ keys: [keys = ""] }: Shortcut) =>
  keys.replace("Mod", navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl");

function chordOf(event: KeyboardEvent): string {
  // On a Russian layout Ctrl+Z reports "я", so a letter outside Latin is taken by its place.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : /^Key(.)$/.exec(event.code)?.[1];
  const modifiers = [
    (event.ctrlKey || event.metaKey) && "Mod",
    event.altKey && "Alt",
    event.shiftKey && letter && "Shift",
  ];
  return [...modifiers.filter(Boolean), letter?.toUpperCase() ?? event.key].join("+");
}

const focusIsIn = (selector: string) => document.activeElement?.closest(selector) != null;
const isTyping = () => focusIsIn("input:not([type=checkbox]), textarea, select, .cm-editor");
const isCovered = () => document.querySelector("dialog[open], :popover-open") !== null;
/** A list has no text of its own to undo, wherever it stands. */
const editsDocument = () => focusIsIn("[data-document], select, [type=radio]");

/** Kept, since the focus falls to the page when the row that had it is removed. */
let lastUsed: "form" | "elsewhere" = "elsewhere";
const whereIs = (target: EventTarget | null) =>
  target instanceof Element && target.closest(".side") ? "form" : "elsewhere";
const isInForm = () => lastUsed === "form";

function onKey(event: KeyboardEvent) {
  if (isCovered() || event.defaultPrevented) return;
  const chord = chordOf(event);
  const shortcuts: Shortcut[] = Object.values(SHORTCUTS);
  const { act, also, onNodes } = shortcuts.find(({ keys }) => keys.includes(chord)) ?? {};
  const applies = also === "anywhere" || (also === "document" && editsDocument()) || !isTyping();
  if (!act || !applies || (onNodes && isInForm())) return;
  event.preventDefault();
  commitTyping();
  act();
}

/** Undo in the browser's own menus would otherwise run a second history inside the box. */
function onMenuUndo(event: InputEvent) {
  const act = { historyUndo: undo, historyRedo: redo }[event.inputType];
  if (!act || !editsDocument()) return;
  event.preventDefault();
  commitTyping();
  act();
}

function onCopy(event: ClipboardEvent) {
  const nothingChosen = !useDocument.getState().selection.size;
  if (isCovered() || isTyping() || nothingChosen || getSelection()?.toString()) return;
  event.preventDefault();
  event.clipboardData?.setData("text/plain", prettyJson(commands.copySelection()));
  if (event.type === "cut") commands.deleteSelection();
}

function onPaste(event: ClipboardEvent) {
  if (isCovered() || isTyping()) return;
  const piece = parseObject(event.clipboardData?.getData("text/plain") ?? "");
  if (!piece || !asList(piece.nodes).length) return;
  commands.pasteNodes(piece);
  focusSelection();
}

export function listenForShortcuts() {
  const stopper = new AbortController();
  const { signal } = stopper;
  addEventListener("keydown", onKey, { signal });
  for (const type of ["pointerdown", "focusin"]) {
    addEventListener(type, ({ target }) => (lastUsed = whereIs(target)), { signal, capture: true });
  }
  addEventListener("beforeinput", onMenuUndo, { signal });
  addEventListener("copy", onCopy, { signal });
  addEventListener("cut", onCopy, { signal });
  addEventListener("paste", onPaste, { signal });
  return () => stopper.abort();
}
