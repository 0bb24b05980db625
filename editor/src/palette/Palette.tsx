import { useReactFlow } from "@xyflow/react";
import { Lock, Search } from "lucide-react";
import { useState, type KeyboardEvent } from "react";
import { centreOfView, focusSelection } from "../canvas/camera";
import { endDrag, startDrag } from "../canvas/dropping";
import { addNode, goToNode } from "../document/commands";
import type { GraphNode } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { usePlan } from "../plan/store";
import { notify } from "../shell/notices";
import { show } from "../shell/panels";
import { PALETTE_SEARCH } from "../shell/shortcuts";
import { NodeIcon } from "../ui/NodeIcon";
import { Hint } from "../ui/Section";
import { labelOf, search, useItems, type Item } from "./items";

const DRAWN_MATCHES = 20;

/** The graph's own nodes that match. Only those in view are drawn, so Tab cannot reach the rest. */
function useDrawn(query: string): GraphNode[] {
  const wanted = query.trim().toLowerCase();
  const graph = useDocument((state) => (wanted ? graphOf(state) : undefined));
  const matches = graph?.nodes.filter(({ id }) => id.toLowerCase().includes(wanted)) ?? [];
  return matches.sort((a, b) => a.id.length - b.id.length).slice(0, DRAWN_MATCHES);
}

function goTo(node: GraphNode) {
  goToNode(node);
  show({ side: "inspect" });
  focusSelection();
}

/** The search keeps the focus after adding, for the next name. Escape gives it to the canvas. */
function onSearchKey(event: KeyboardEvent<HTMLInputElement>) {
  if (event.currentTarget.value) return;
  if (event.key === "/") event.preventDefault();
  if (event.key === "Escape") {
    // Or the page would take it for "deselect".
    event.stopPropagation();
    event.currentTarget.blur();
    focusSelection();
  }
}

export function Palette() {
  const t = useWords();
  const flow = useReactFlow();
  const [query, setQuery] = useState("");
  const found = search(useItems(), query);
  const drawn = useDrawn(query);
  // A node's whole id is a wish to go there, whatever else it matches.
  const named = drawn.find(({ id }) => id === query.trim());
  const best = query.trim() && !named ? found[0] : undefined;
  const wanted = named ?? (best ? undefined : drawn[0]);

  function add({ template, refusal }: Item) {
    if (refusal) return notify(refusal);
    addNode(template, centreOfView(flow));
    show({ side: "inspect" });
  }

  const drawnSection = drawn.length > 0 && (
    <section>
      <h3>{t.palette.inThisGraph}</h3>
      {drawn.map((node) => (
        <button key={node.key} type="button" data-best={node === wanted} onClick={() => goTo(node)}>
          <NodeIcon type={node.type} />
          <span>{node.id}</span>
        </button>
      ))}
    </section>
  );

  return (
    <aside className="palette" aria-label={t.palette.label}>
      <form
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          if (best) add(best);
          else if (wanted) goTo(wanted);
          else return;
          setQuery("");
        }}
      >
        <Search size={14} />
        <input
          id={PALETTE_SEARCH}
          type="search"
          autoComplete="off"
          aria-label={t.palette.search}
          placeholder={t.palette.search}
          value={query}
          onKeyDown={onSearchKey}
          onChange={(event) => setQuery(event.target.value)}
        />
      </form>
      <div className="palette-groups">
        {named && drawnSection}
        {[...Map.groupBy(found, (item) => item.group)].map(([group, items]) => (
          <section key={group}>
            <h3>{group}</h3>
            {items.map((item) => (
              <PaletteItem key={item.name} item={item} isBest={item === best} onAdd={add} />
            ))}
          </section>
        ))}
        {!named && drawnSection}
        {!found.length && !drawn.length && <Hint>{t.palette.nothing}</Hint>}
      </div>
    </aside>
  );
}

interface ItemProps {
  item: Item;
  /** Enter in the search adds this one. */
  isBest: boolean;
  onAdd: (item: Item) => void;
}

function PaletteItem({ item, isBest, onAdd }: ItemProps) {
  const t = useWords();
  const plan = usePlan((state) => state.shown?.plan ?? "");
  const { name, refusal } = item;
  return (
    <button
      type="button"
      aria-label={name}
      aria-disabled={refusal !== undefined}
      data-best={isBest}
      title={refusal ?? item.about}
      draggable={!refusal}
      onDragStart={(event) => startDrag(event, item.template)}
      onDragEnd={endDrag}
      onClick={() => onAdd(item)}
    >
      <NodeIcon type={item.type} stage={item.stage} />
      <span>{labelOf(item)}</span>
      {refusal && (
        <small>
          <Lock size={10} />
          {t.palette.notIn(plan)}
        </small>
      )}
    </button>
  );
}
