import cronstrue from "cronstrue";
import "cronstrue/locales/ru.js";
import { CalendarClock, Radio, Webhook } from "lucide-react";
import type { When } from "../api/types";
import { ruleInWords } from "../document/rules";
import type { Words } from "../i18n/en";

export type Kind = keyof typeof ICONS;

export const kindOf = (on: When): Kind =>
  "cron" in on ? "cron" : "webhook" in on ? "webhook" : "event";

export const ICONS = { cron: CalendarClock, webhook: Webhook, event: Radio };

export function inWords(on: When, t: Words) {
  if ("webhook" in on) return t.triggers.onWebhook;
  if ("event" in on) return t.triggers.onEvent(on.event, ruleInWords(on.when ?? "", t, "data"));
  return `${cronInWords(on.cron, t)} (${on.timezone.replaceAll("_", " ")})`;
}

function cronInWords(cron: string, { language: locale }: Words) {
  // "At 9:00" alone would not say that it is every day.
  const verbose = / \* \* \*$/.test(cron) && !cron.includes("/");
  const options = { locale, verbose, use24HourTimeFormat: true, trimHoursLeadingZero: true };
  try {
    return cronstrue.toString(cron, options);
  } catch {
    return cron;
  }
}
