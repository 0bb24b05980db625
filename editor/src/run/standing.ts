// Where a run stands and why, from what the server says of it and nothing else.
import type { RunState, RunSummary } from "../api/types";
import type { Words } from "../i18n/en";
import { lookUp, splitError } from "../i18n/server";
import { asNumber, asObject, asText } from "../json/json";
import { meterName, sideBySide } from "../plan/meters";

/** Where a run stands, in the one word that the page shows. */
export type Phase = keyof Words["phases"];

export function phaseOf(run: RunSummary | RunState): Phase {
  const asks = ("requests" in run ? run.requests.length : run.questions) !== 0;
  if (run.status === "waiting") return asks ? "waiting" : "sleeping";
  if (run.status === "finished")
    return run.outcome === "budget_exceeded" ? run.outcome : "completed";
  if (run.status !== "running") return run.status;
  if (run.waiting) return "paused";
  return run.queued ? "queued" : asks ? "waiting" : "running";
}

export const isLive = (run: RunSummary | null) =>
  run?.status === "running" || run?.status === "waiting";

/** Whether more can happen to the run: one that met a limit or failed may be taken up again. */
export const mayGoOn = (run: RunState | null) =>
  run !== null && (isLive(run) || run.outcome === "budget_exceeded" || run.can_retry);

/** The debugger will hold the run as soon as the node that is at work ends. */
export const isPausing = (run: RunState) => run.mode === "step" && phaseOf(run) === "running";

export function budgetStop(run: RunState) {
  if (run.outcome !== "budget_exceeded") return null;
  const { meter, limit, spent, scope } = asObject(run.result);
  const amounts = { limit: asNumber(limit) ?? 0, spent: asNumber(spent) ?? 0 };
  return { meter: asText(meter), scope: asText(scope), ...amounts };
}

export const failureOf = (error: string, t: Words) =>
  lookUp(t.server.errors, splitError(error).name) ?? t.run.failure;

/** Why the run stands as it does, where the phase alone does not say. */
export function reasonOf(run: RunState, t: Words) {
  const phase = phaseOf(run);
  if (phase === "queued") return t.run.queued;
  if (phase === "sleeping" && run.due !== null) return t.run.sleepsUntil(t.moment(run.due));
  if (phase === "stopped" && asObject(run.result).reason === "idle") return t.run.pausedTooLong;
  return isPausing(run) ? t.run.pausing : "";
}

/** What a run that met a limit lacked, and what will let it go on. */
export function limitMet(run: RunState, t: Words) {
  const stop = budgetStop(run);
  if (!stop) return null;
  const name = meterName(stop.meter, t);
  const [spent, limit] = sideBySide(stop.meter, stop.spent, stop.limit, t);
  const { stops } = t.run;
  const [cause, remedy] = ((): [string, string] => {
    switch (stop.scope) {
      case "month":
        return [stops.month(name, limit), t.plan.roomAgain(t.moment(monthAfter(run.updated)))];
      case "credit":
        return [stops.credit(spent, limit), stops.afterTopUp];
      case "":
        return [
          stop.spent > stop.limit ? stops.run(name, spent, limit) : stops.reached(name, limit),
          stops.afterUpgrade,
        ];
      default:
        return [stops.account(name, limit), stops.afterUpgrade];
    }
  })();
  return { cause, remedy: run.can_continue ? t.run.canContinue : `${remedy} ${stops.kept}` };
}

/** Quotas go by the months of UTC. */
function monthAfter(seconds: number) {
  const date = new Date(seconds * 1000);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1) / 1000;
}
