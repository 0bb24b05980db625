// What the month and the credit have no room for.
import type { Estimate, Usage } from "../api/types";
import type { Words } from "../i18n/en";
import { lookUp } from "../i18n/server";
import { meterName, sideBySide } from "./meters";

/** A sentence for each. With an estimate, only for what that graph would spend. */
export function shortages(usage: Usage | null, estimate: Estimate | null | undefined, t: Words) {
  if (!usage) return [];
  /** The least that a run takes of a meter, or null if it takes none. */
  function need(meter: string) {
    if (!estimate || meter === "seconds") return 0;
    const bounds = lookUp(estimate.meters, meter);
    return bounds && bounds.at_most !== 0 ? bounds.at_least : null;
  }
  const sentences = usage.meters.flatMap(({ meter, spent, quota }) => {
    const least = need(meter);
    if (quota === null || least === null || (spent < quota && spent + least <= quota)) return [];
    const word = spent < quota ? t.plan.nearlyUsedUp : t.plan.usedUp;
    const fact = word(meterName(meter, t), ...sideBySide(meter, spent, quota, t));
    return [`${fact} ${t.plan.roomAgain(t.moment(usage.resets))}`];
  });
  const [price, balance] = [need("cost"), Number(usage.credit?.balance)];
  if (price !== null && (balance <= 0 || balance < price)) {
    sentences.push(t.plan.noCredit(t.money(balance)));
  }
  return sentences;
}
