import type { GraphNode } from "../document/graph";
import { useDocument } from "../document/store";
import { useWords } from "../i18n";
import { roundedUp } from "../i18n/formats";
import { asText } from "../json/json";
import { reserveKey } from "./findings";
import { meterName } from "./meters";
import { usePlan } from "./store";

export const useStage = ({ type, json }: GraphNode) =>
  usePlan((plan) => (type === "stage" ? plan.stages.get(asText(json.stage)) : undefined));

const weight = ({ meter, amount }: { meter: string; amount: number | null }) =>
  amount === null ? Number.MAX_SAFE_INTEGER : meter === "cost" ? Number.MAX_VALUE : amount;

/** What a stage node holds for each call: a line for each meter, money first and then the largest. */
export function useReserve(node: GraphNode): string[] {
  const t = useWords();
  const stage = useStage(node);
  const key = useDocument(({ scope }) => reserveKey(scope.at(-1), node.id));
  // As text, so that a card is not drawn again for a new report that says the same.
  const lines = usePlan(({ report }) => {
    const amounts = report?.reserves.get(key) ?? stage?.reserve ?? {};
    return Object.entries(amounts)
      .map(([meter, amount]) => ({ meter, amount: typeof amount === "number" ? amount : null }))
      .sort((a, b) => weight(b) - weight(a))
      .map(({ meter, amount }) =>
        meter === "cost" && amount !== null
          ? t.plan.reservesMoney(t.money(roundedUp(amount)))
          : t.plan.reserves(meterName(meter, t), amount),
      )
      .join("\n");
  });
  return lines ? lines.split("\n") : [];
}
