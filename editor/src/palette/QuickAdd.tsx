import { useEffect, useRef, useState } from "react";
import { focusSelection } from "../canvas/camera";
import { useLooseEnd, type LooseEnd } from "../canvas/gestures";
import { addNodeAt, fitsOn } from "../document/commands";
import { useWords } from "../i18n";
import { show } from "../shell/panels";
import { NodeIcon } from "../ui/NodeIcon";
import { Hint } from "../ui/Section";
import { labelOf, search, useItems, type Item } from "./items";

const close = () => useLooseEnd.setState(null, true);

/** Asks what to put at the end of a link that was dropped on the empty canvas. */
export function QuickAdd({ way, at, onScreen }: LooseEnd) {
  const t = useWords().palette;
  const panel = useRef<HTMLDivElement>(null);
  const [query, setQuery] = useState("");
  const usable = useItems().filter((item) => !item.refusal && fitsOn(item.template, way));
  const found = search(usable, query);
  useEffect(() => {
    // Once the click that ends the drag has passed, since that would dismiss it.
    const timer = setTimeout(() => {
      panel.current?.showPopover();
      panel.current?.querySelector("input")?.focus();
    });
    return () => clearTimeout(timer);
  }, []);

  function add({ template }: Item) {
    close();
    addNodeAt(template, at, way);
    show({ side: "inspect" });
    focusSelection();
  }

  return (
    <div
      ref={panel}
      popover="auto"
      role="dialog"
      aria-label={t.addHere}
      className="menu quick-add"
      style={{
        left: `min(${onScreen.x}px, 100vw - 252px)`,
        top: `min(${onScreen.y}px, 100vh - 332px)`,
      }}
      onToggle={({ newState }) => newState === "closed" && close()}
    >
      <input
        type="search"
        autoComplete="off"
        aria-label={t.search}
        placeholder={t.search}
        value={query}
        onChange={({ target }) => setQuery(target.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter" && query.trim() && found[0]) add(found[0]);
        }}
      />
      <div className="palette-groups">
        {found.map((item, i) => (
          <button
            key={item.group + item.name}
            type="button"
            aria-label={item.name}
            title={item.about}
            data-best={query.trim() !== "" && i === 0}
            onClick={() => add(item)}
          >
            <NodeIcon type={item.type} stage={item.stage} />
            <span>{labelOf(item)}</span>
          </button>
        ))}
        {!found.length && <Hint>{t.nothing}</Hint>}
      </div>
    </div>
  );
}
