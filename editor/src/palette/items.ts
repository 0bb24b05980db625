// What can be added to a graph, and how it is found by name.
import type { Stage } from "../api/types";
import { NODE_TYPES, type NodeType } from "../document/graph";
import { isBuiltIn, newNode, newStageNode } from "../document/templates";
import { prose, useWords } from "../i18n";
import type { JsonObject } from "../json/json";
import { usePlan } from "../plan/store";
import { useSession } from "../shell/session";

export interface Item {
  group: string;
  name: string;
  about: string;
  type: string;
  stage?: Stage;
  template: JsonObject;
  /** Why the plan does not offer it. */
  refusal?: string;
}

export function useItems(): Item[] {
  const t = useWords();
  const plan = usePlan((state) => state.shown);
  const stages = usePlan((state) => state.stages);
  const hidden = useSession(({ caller }) => caller?.hidden_stages);
  const refusal = (type: NodeType) =>
    !plan || plan.node_types.includes(type)
      ? undefined
      : t.palette.lacks(plan.plan, t.types[type].name);
  // The host's own stages are what a tenant came for, so the built-in ones go last.
  const rank = (stage: Stage) => Number(isBuiltIn(stage));
  const groupOf = (stage: Stage) => {
    if (isBuiltIn(stage)) return t.palette.builtIn;
    return stage.category === "llm" ? t.palette.models : (stage.category ?? t.palette.stages);
  };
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
        group: groupOf(stage),
        name: stage.stage_name,
        about: prose(stage.description, t),
        type: "stage",
        stage,
        template: newStageNode(stage),
        refusal: refusal("stage"),
      })),
  ];
}

export const labelOf = ({ name }: Item) => name.replace(/(?<=.)Stage$/, "");

/** Best first, so that "try" is Try and not Entry. */
export function search(items: Item[], query: string): Item[] {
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
