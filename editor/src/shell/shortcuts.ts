import { flushSync } from "react-dom";
import { focusSelection } from "../canvas/camera";
import * as commands from "../document/commands";
import { redo, select, selectedNode, undo, useDocument } from "../document/store";
import { asList, asObject, prettyJson, tryParseJson } from "../json/json";
import { save } from "../library/commands";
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
  whileTyping?: boolean;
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
  undo: { keys: ["Mod+Z"], act: undo },
  redo: { keys: ["Mod+Shift+Z", "Mod+Y"], act: redo },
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
  delete: { keys: ["Delete", "Backspace"], act: commands.deleteSelection },
  selectAll: { keys: ["Mod+A"], act: commands.selectAll },
  deselect: { keys: ["Escape"], act: () => select([]) },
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
    whileTyping: true,
  },
  step: { keys: ["F10"], act: () => controlsOf().step?.(), whileTyping: true },
  save: { keys: ["Mod+S"], act: () => attempt(save()), whileTyping: true },
  open: { keys: ["Mod+O"], act: () => show({ dialog: "open" }), whileTyping: true },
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

function onKey(event: KeyboardEvent) {
  if (isCovered()) return;
  const chord = chordOf(event);
  const shortcuts: Shortcut[] = Object.values(SHORTCUTS);
  const { act, whileTyping } = shortcuts.find(({ keys }) => keys.includes(chord)) ?? {};
  if (!act || (isTyping() && !whileTyping)) return;
  event.preventDefault();
  commitTyping();
  act();
}

/** Some boxes hand over their text only when they are left, and a step or a save must have it. */
function commitTyping() {
  const box = document.activeElement;
  if (!(box instanceof HTMLInputElement || box instanceof HTMLTextAreaElement)) return;
  box.blur();
  box.focus();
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
  const piece = asObject(tryParseJson(event.clipboardData?.getData("text/plain") ?? ""));
  if (!asList(piece.nodes).length) return;
  commands.pasteNodes(piece);
  focusSelection();
}

export function listenForShortcuts() {
  const stopper = new AbortController();
  const { signal } = stopper;
  addEventListener("keydown", onKey, { signal });
  addEventListener("copy", onCopy, { signal });
  addEventListener("cut", onCopy, { signal });
  addEventListener("paste", onPaste, { signal });
  return () => stopper.abort();
}
