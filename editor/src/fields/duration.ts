// A length of time as a graph holds it: a number of seconds, or a text such as "15m".
import { asNumber, asText, printJson, type Json } from "../json/json";

export const UNITS = ["s", "m", "h", "d"] as const;
export type Unit = (typeof UNITS)[number];

/** Whatever is no duration comes back whole as the amount, to be put right. */
export function splitDuration(value: Json | undefined): { amount: string; unit?: Unit } {
  if (asNumber(value) !== undefined) return { amount: printJson(value), unit: "s" };
  const unit = UNITS.find((candidate) => asText(value).endsWith(candidate));
  return { amount: unit ? asText(value).slice(0, -1) : asText(value), unit };
}
