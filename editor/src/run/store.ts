import { create } from "zustand";
import type { RunState, RunSummary } from "../api/types";
import { asNumber, asObject, asText, type JsonObject } from "../json/json";
import { spotOf, type Spot } from "./places";
import type { Trace } from "./trace";

/** Where a run stands, in the one word that the page shows. */
export type Phase =
  | "queued"
  | "running"
  | "paused"
  | "waiting"
  | "completed"
  | "budget_exceeded"
  | "stopped"
  | "failed";

/** The reasons for which a run stands at a node. */
export type Halt = "paused" | "waiting" | "budget_exceeded" | "failed";

interface RunStore {
  /** The starting variables, breakpoints and pace of the next run. */
  vars: JsonObject;
  breakpoints: readonly string[];
  delay: number;
  /** A run was asked for, and the server has yet to answer. */
  starting: boolean;
  id: string | null;
  state: RunState | null;
  halts: ReadonlyMap<string, Halt>;
  /** Grows in place; `revision` counts up to say so. */
  trace: Trace | null;
  revision: number;
  /** What has been typed for each open question. It outlasts the panel that holds the forms. */
  answers: JsonObject;
}

export const noRun = () => ({
  starting: false,
  id: null,
  state: null,
  halts: new Map<string, Halt>(),
  trace: null,
  answers: {},
});

export const useRun = create<RunStore>(() => ({
  vars: {},
  breakpoints: [],
  delay: 0,
  revision: 0,
  ...noRun(),
}));

/** The trace, for a component that is to be drawn again as it grows. */
export function useTrace() {
  useRun((run) => run.revision);
  return useRun((run) => run.trace);
}

export function phaseOf(run: RunSummary & { waiting?: boolean }): Phase {
  if (run.status === "running") return run.waiting ? "paused" : run.queued ? "queued" : "running";
  return run.status === "finished" ? (run.outcome ?? "completed") : run.status;
}

export const isLive = (run: RunSummary | null) =>
  run?.status === "running" || run?.status === "waiting";

export function budgetStop(run: RunState) {
  if (run.outcome !== "budget_exceeded") return null;
  const { meter, limit, spent, scope } = asObject(run.result);
  const amounts = { limit: asNumber(limit) ?? 0, spent: asNumber(spent) ?? 0 };
  return { meter: asText(meter), monthly: scope === "month", ...amounts };
}

/** The nodes at which the run stands still, and why. */
export function haltsOf(run: RunState, pipeline: JsonObject): { spot: Spot; halt: Halt }[] {
  const phase = phaseOf(run);
  const stands = phase === "paused" || phase === "budget_exceeded" || phase === "failed";
  const asking = isLive(run) ? run.requests : [];
  return [
    ...asking.map(({ path, node }) => ({
      spot: spotOf(pipeline, path, node),
      halt: "waiting" as const,
    })),
    ...(stands && run.node !== null
      ? [{ spot: spotOf(pipeline, run.path ?? "", run.node), halt: phase }]
      : []),
  ];
}
