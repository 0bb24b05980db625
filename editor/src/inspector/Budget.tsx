import { X } from "lucide-react";
import { LiteralField, orNothing, replace } from "../fields/fields";
import { useWords } from "../i18n";
import { asObject, keys } from "../json/json";
import { setIn } from "../json/path";
import { meterName } from "../plan/meters";
import { usePlan } from "../plan/store";
import { IconButton } from "../ui/Button";
import { Fold, Hint } from "../ui/Section";
import type { FormProps } from "./stepForms";

/** The most that a block or an agent may spend, on any meter that the plan's stages use. */
export function Budget({ node, at }: FormProps) {
  const t = useWords();
  const stages = usePlan((plan) => plan.stages);
  const currency = usePlan((plan) => plan.shown?.currency ?? "");
  const budget = asObject(node.json.budget);
  const meters = new Set(["cost", ...[...stages.values()].flatMap(({ reserve }) => keys(reserve))]);
  const nameOf = (meter: string) =>
    meter === "cost" ? t.budget.cost(currency) : meterName(meter, t);
  const write = (meter: string, amount: string | undefined) =>
    replace(at("budget"), orNothing(setIn(budget, [meter], amount)));
  return (
    <Fold title={t.budget.title} filled={keys(budget).length > 0}>
      {keys(budget).map((meter) => (
        <div key={meter} className="pair">
          <span>{nameOf(meter)}</span>
          <span aria-hidden>≤</span>
          <LiteralField
            label={t.budget.mostOf(nameOf(meter))}
            path={[...at("budget"), meter]}
            // Money is written as text, which keeps its digits exact.
            type={meter === "cost" ? "string" : "number"}
            empty=""
          />
          <IconButton icon={X} label={t.remove} onClick={() => write(meter, undefined)} />
        </div>
      ))}
      <select aria-label={t.budget.add} value="" onChange={({ target }) => write(target.value, "")}>
        <option value="">{t.budget.add}</option>
        {[...meters]
          .filter((meter) => !Object.hasOwn(budget, meter))
          .map((meter) => (
            <option key={meter} value={meter}>
              {nameOf(meter)}
            </option>
          ))}
      </select>
      <Hint>{node.type === "try" ? t.budget.blockHint : t.budget.agentHint}</Hint>
    </Fold>
  );
}
