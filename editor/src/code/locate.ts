import { ensureSyntaxTree, syntaxTree } from "@codemirror/language";
import type { EditorState } from "@codemirror/state";
import { tryParseJson } from "../json/json";
import type { Path } from "../json/path";

type SyntaxNode = ReturnType<typeof syntaxTree>["topNode"];

const PARSE_BUDGET_MS = 200;
const VALUES = new Set(["Object", "Array", "String", "Number", "True", "False", "Null"]);

/** Where the JSON text holds `path`, or the nearest thing around it that exists. */
export function rangeOf(state: EditorState, path: Path): { from: number; to: number } {
  const tree = ensureSyntaxTree(state, state.doc.length, PARSE_BUDGET_MS) ?? syntaxTree(state);
  let node = tree.topNode.firstChild ?? tree.topNode;
  for (const key of path) {
    const child =
      node.name === "Array" ? item(node, Number(key)) : member(state, node, String(key));
    if (!child) break;
    node = child;
  }
  // A whole object is marked by its first line.
  return { from: node.from, to: Math.min(node.to, state.doc.lineAt(node.from).to) };
}

function item(list: SyntaxNode, index: number) {
  let left = index;
  for (let child = list.firstChild; child; child = child.nextSibling) {
    if (VALUES.has(child.name) && left-- === 0) return child;
  }
  return null;
}

function member(state: EditorState, object: SyntaxNode, key: string) {
  const named = ({ firstChild: name }: SyntaxNode) =>
    name && tryParseJson(state.sliceDoc(name.from, name.to)) === key;
  return object.getChildren("Property").find(named)?.lastChild;
}
