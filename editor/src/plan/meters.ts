// Meters in words.
import type { Words } from "../i18n/en";
import { decimalsApart } from "../i18n/formats";
import { lookUp } from "../i18n/server";

/** The built-in meters and limits have a name in each language. The host's keep the host's. */
export const meterName = (meter: string, t: Words) =>
  lookUp(t.meters, meter.replace(/^peak_/, "")) ?? meter;

/** Two amounts of a meter, with enough digits to tell them apart. */
export function sideBySide(meter: string, a: number, b: number, t: Words) {
  const isClose = a !== b && t.amount(meter, a) === t.amount(meter, b);
  const decimals = isClose ? decimalsApart(a, b) : undefined;
  return [t.amount(meter, a, decimals), t.amount(meter, b, decimals)] as const;
}

/** What something spent: the money first, where there is a price. */
export function costLine(cost: ReadonlyMap<string, number>, t: Words) {
  const units = [...cost].filter(([meter]) => meter !== "cost");
  const price = cost.get("cost");
  return [
    ...(price ? [t.money(price)] : []),
    ...units.map(([meter, amount]) => `${meterName(meter, t)} ${t.number(amount)}`),
  ].join(" · ");
}
