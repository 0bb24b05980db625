// What a command that uses the document must do first.
import type { JsonObject } from "../json/json";
import type { Path } from "../json/path";
import { show } from "../shell/panels";
import { nodeAt, scopeOf } from "./graph";
import { documentOf, isHeldUp, reveal, select, unparsedOf } from "./store";

/** Some boxes hand over their text only when they are left. */
export function commitTyping() {
  const box = document.activeElement;
  if (!(box instanceof HTMLInputElement || box instanceof HTMLTextAreaElement)) return;
  box.blur();
  box.focus();
}

/** The document with all that has been typed. While some text does not parse, shows it instead. */
export function settledDocument(): JsonObject | null {
  commitTyping();
  if (!isHeldUp()) return documentOf();
  showText(unparsedOf()?.path ?? []);
  return null;
}

export function showText(path: Path) {
  if (!path.length) return show({ json: true });
  const node = nodeAt(documentOf(), path);
  reveal(scopeOf(path), node?.key ?? "");
  select(node ? [node.key] : []);
  show({ side: "inspect" });
}
