import type { GraphNode } from "../document/graph";
import { useDocument } from "../document/store";
import { useWords } from "../i18n";
import { asText } from "../json/json";
import { reserveKey } from "./findings";
import { usePlan } from "./store";

export const useStage = ({ type, json }: GraphNode) =>
  usePlan((plan) => (type === "stage" ? plan.stages.get(asText(json.stage)) : undefined));

/** What a stage node holds for each call, a line for each meter and the largest first. */
export function useReserve(node: GraphNode): string[] {
  const t = useWords();
  const stage = useStage(node);
  const key = useDocument(({ scope }) => reserveKey(scope.at(-1), node.id));
  // As text, so that a card is not drawn again for a new report that says the same.
  const lines = usePlan(({ report }) => {
    const amounts = report?.reserves.get(key) ?? stage?.reserve ?? {};
    return Object.entries(amounts)
      .map(([meter, amount]) => ({ meter, amount: typeof amount === "number" ? amount : null }))
      .sort((a, b) => (b.amount ?? Number.MAX_VALUE) - (a.amount ?? Number.MAX_VALUE))
      .map(({ meter, amount }) => t.plan.reserves(meter, amount))
      .join("\n");
  });
  return lines ? lines.split("\n") : [];
}
