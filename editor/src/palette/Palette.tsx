import { useReactFlow } from "@xyflow/react";
import { Lock, Search } from "lucide-react";
import { useState, type KeyboardEvent } from "react";
import type { Stage } from "../api/types";
import { centreOfView, focusSelection } from "../canvas/camera";
import { DRAGGED_NODE } from "../canvas/Canvas";
import { addNode, goToNode } from "../document/commands";
import { NODE_TYPES, type GraphNode } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import { newNode, newStageNode } from "../document/templates";
import { prose, useWords } from "../i18n";
import { printJson, type JsonObject } from "../json/json";
import { usePlan } from "../plan/store";
import { notify } from "../shell/notices";
import { show } from "../shell/panels";
import { useSession } from "../shell/session";
import { PALETTE_SEARCH } from "../shell/shortcuts";
import { NodeIcon } from "../ui/NodeIcon";
import { Hint } from "../ui/Section";

interface Item {
  group: string;
  name: string;
  about: string;
  type: string;
  stage?: Stage;
  template: JsonObject;
  /** Why the plan does not offer it. */
  refusal?: string;
}

const BUILT_IN = /^builtin\./;

function useItems(): Item[] {
  const t = useWords();
  const plan = usePlan((state) => state.shown);
  const stages = usePlan((state) => state.stages);
  const hidden = useSession(({ caller }) => caller?.hidden_stages);
  const refusal = (type: string) =>
    !plan || plan.node_types.includes(type) ? undefined : t.plan.lacksType(plan.plan, type);
  // The host's own stages are what a tenant came for, so the built-in ones go last.
  const rank = ({ category }: Stage) => Number(BUILT_IN.test(category ?? ""));
  return [
    ...NODE_TYPES.map((type) => ({
      ...t.types[type],
      group: t.palette.flow,
      type,
      template: newNode(type),
      refusal: refusal(type),
    })),
    ...[...stages.values()]
      .filter((stage) => !hidden?.includes(stage.stage_name))
      .sort((a, b) => rank(a) - rank(b))
      .map((stage) => ({
        group: BUILT_IN.test(stage.category ?? "")
          ? t.palette.builtIn
          : (stage.category ?? t.palette.stages),
        name: stage.stage_name,
        about: prose(stage.description, t),
        type: "stage",
        stage,
        template: newStageNode(stage),
        refusal: refusal("stage"),
      })),
  ];
}

const labelOf = ({ name }: Item) => name.replace(/(?<=.)Stage$/, "");

/** Best first, so that "try" is Try and not Entry. */
function search(items: Item[], query: string): Item[] {
  const wanted = query.trim().toLowerCase();
  const terms = wanted.split(/\s+/);
  const matches = (text: string) => terms.every((term) => text.toLowerCase().includes(term));
  const names = (item: Item) =>
    [item.name, item.stage ? labelOf(item) : item.type].map((name) => name.toLowerCase());
  const tests: ((item: Item) => boolean)[] = [
    (item) => names(item).includes(wanted),
    (item) => names(item).some((name) => name.startsWith(wanted)),
    (item) => names(item).some(matches),
    (item) => matches(item.name + item.about + item.group),
  ];
  return [...new Set(tests.flatMap((test) => items.filter(test)))];
}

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
  const best = query.trim() ? found[0] : undefined;

  function add({ template, refusal }: Item) {
    if (refusal) return notify(refusal);
    addNode(template, centreOfView(flow));
    show({ side: "inspect" });
  }

  return (
    <aside className="palette" aria-label={t.palette.label}>
      <form
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          if (best) add(best);
          else if (drawn[0]) goTo(drawn[0]);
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
        {[...Map.groupBy(found, (item) => item.group)].map(([group, items]) => (
          <section key={group}>
            <h3>{group}</h3>
            {items.map((item) => (
              <PaletteItem key={item.name} item={item} isBest={item === best} onAdd={add} />
            ))}
          </section>
        ))}
        {drawn.length > 0 && (
          <section>
            <h3>{t.palette.inThisGraph}</h3>
            {drawn.map((node) => (
              <button key={node.key} type="button" onClick={() => goTo(node)}>
                <NodeIcon type={node.type} />
                <span>{node.id}</span>
              </button>
            ))}
          </section>
        )}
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
      onDragStart={(event) => event.dataTransfer.setData(DRAGGED_NODE, printJson(item.template))}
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
