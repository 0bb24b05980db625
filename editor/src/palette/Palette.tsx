import { useReactFlow } from "@xyflow/react";
import { Lock, Search } from "lucide-react";
import { useState } from "react";
import type { Stage } from "../api/types";
import { centreOfView } from "../canvas/camera";
import { DRAGGED_NODE } from "../canvas/Canvas";
import { addNode, goToNode } from "../document/commands";
import { NODE_TYPES, type GraphNode } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import { newNode, newStageNode } from "../document/templates";
import { prose, useWords } from "../i18n";
import { printJson, type JsonObject } from "../json/json";
import { usePlan } from "../plan/store";
import { show } from "../shell/panels";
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

function useItems(): Item[] {
  const t = useWords();
  const plan = usePlan((state) => state.shown);
  const stages = usePlan((state) => state.stages);
  const refusal = (type: string) =>
    !plan || plan.node_types.includes(type) ? undefined : t.plan.lacksType(plan.plan, type);
  // The host's own stages are what a tenant came for, so the built-in ones go last.
  const rank = ({ category }: Stage) => Number(category?.startsWith("builtin.") ?? false);
  return [
    ...NODE_TYPES.map((type) => ({
      ...t.types[type],
      group: t.palette.flow,
      type,
      template: newNode(type),
      refusal: refusal(type),
    })),
    ...[...stages.values()]
      .sort((a, b) => rank(a) - rank(b))
      .map((stage) => ({
        group: stage.category ?? t.palette.stages,
        name: stage.stage_name,
        about: prose(stage.description, t),
        type: "stage",
        stage,
        template: newStageNode(stage),
        refusal: refusal("stage"),
      })),
  ];
}

function search(items: Item[], query: string): Item[] {
  const terms = query.toLowerCase().split(/\s+/);
  const matches = (text: string) => terms.every((term) => text.toLowerCase().includes(term));
  const byName = items.filter((item) => matches(item.stage ? item.name : item.name + item.type));
  return [...new Set([...byName, ...items.filter((i) => matches(i.name + i.about + i.group))])];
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
}

export function Palette() {
  const t = useWords();
  const flow = useReactFlow();
  const [query, setQuery] = useState("");
  const found = search(useItems(), query);
  const drawn = useDrawn(query);

  function add({ template, refusal }: Item) {
    if (refusal) return;
    addNode(template, centreOfView(flow));
    show({ side: "inspect" });
  }

  return (
    <aside className="palette" aria-label={t.palette.label}>
      <form
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          const first = found.find((item) => !item.refusal);
          if (query && first) add(first);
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
          onChange={(event) => setQuery(event.target.value)}
        />
      </form>
      <div className="palette-groups">
        {[...Map.groupBy(found, (item) => item.group)].map(([group, items]) => (
          <section key={group}>
            <h3>{group}</h3>
            {items.map((item) => (
              <PaletteItem key={item.name} item={item} onAdd={add} />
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

function PaletteItem({ item, onAdd }: { item: Item; onAdd: (item: Item) => void }) {
  const t = useWords();
  const plan = usePlan((state) => state.shown?.plan ?? "");
  const { name, refusal } = item;
  return (
    <button
      type="button"
      aria-label={name}
      aria-disabled={refusal !== undefined}
      title={refusal ?? item.about}
      draggable={!refusal}
      onDragStart={(event) => event.dataTransfer.setData(DRAGGED_NODE, printJson(item.template))}
      onClick={() => onAdd(item)}
    >
      <NodeIcon type={item.type} stage={item.stage} />
      <span>{name.replace(/(?<=.)Stage$/, "")}</span>
      {refusal && (
        <small>
          <Lock size={10} />
          {t.palette.notIn(plan)}
        </small>
      )}
    </button>
  );
}
