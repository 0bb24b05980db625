import { create } from "zustand";
import type { RunState } from "../api/types";
import type { Json, JsonObject } from "../json/json";
import { spotOf, type Spot } from "./places";
import { isLive, phaseOf } from "./standing";
import type { Trace } from "./trace";

/** The reasons for which a run stands at a node. */
export type Halt = "paused" | "waiting" | "sleeping" | "budget_exceeded" | "failed";

/** A change to a paused run's variable that the run does not have yet. No `value` removes it. */
export interface Edit {
  value: Json | undefined;
  /** It is still being typed. */
  isUnsent?: boolean;
  /** Why it did not get through. */
  fault?: string;
  /** The run has seen it, and will not take it. */
  isRefused?: boolean;
}

interface RunStore {
  /** The starting variables, breakpoints and pace of the next run. */
  vars: JsonObject;
  breakpoints: readonly string[];
  delay: number;
  /** A run was asked for, and the server has yet to answer. */
  starting: boolean;
  /** Run or Resume was pressed a moment ago, so that a press now is the same one again. */
  justPressed: boolean;
  id: string | null;
  state: RunState | null;
  halts: ReadonlyMap<string, Halt>;
  /** Grows in place; `revision` counts up to say so. */
  trace: Trace | null;
  revision: number;
  edits: ReadonlyMap<string, Edit>;
}

export const noRun = () => ({
  starting: false,
  id: null,
  state: null,
  halts: new Map<string, Halt>(),
  trace: null,
  edits: new Map<string, Edit>(),
});

export const useRun = create<RunStore>(() => ({
  vars: {},
  breakpoints: [],
  delay: 0,
  revision: 0,
  justPressed: false,
  ...noRun(),
}));

/** The trace, for a component that is to be drawn again as it grows. */
export function useTrace() {
  useRun((run) => run.revision);
  return useRun((run) => run.trace);
}

const HALTS: readonly string[] = ["paused", "sleeping", "budget_exceeded", "failed"];

/** The nodes at which the run stands still, and why. */
export function haltsOf(run: RunState, pipeline: JsonObject): { spot: Spot; halt: Halt }[] {
  const phase = phaseOf(run);
  const asking = isLive(run) ? run.requests : [];
  return [
    ...asking.map(({ path, node }) => ({
      spot: spotOf(pipeline, path, node),
      halt: "waiting" as const,
    })),
    ...(HALTS.includes(phase) && run.node !== null
      ? [{ spot: spotOf(pipeline, run.path ?? "", run.node), halt: phase as Halt }]
      : []),
  ];
}

/** How often the node at `place` has run. To be held before it is not to run it. */
export function visitsAt({ trace, state }: RunStore, place: string) {
  const mark = trace?.marks.get(place);
  return mark ? mark.visits - (state?.status === "stopped" ? mark.unbegun : 0) : 0;
}

/** What the run on screen has done at a node, for its card. */
export function statusAt(run: RunStore, place: string) {
  const { trace, halts, state } = run;
  const mark = trace?.marks.get(place);
  if (halts.has(place) || !trace) return halts.get(place);
  if (!mark || !visitsAt(run, place)) return "unvisited";
  if (mark.open > 0 && state?.status === "running") return "active";
  if (mark.error !== undefined) return "erred";
  // A terminal inside a block ends the run, and the block reports no exit.
  const isCutShort = mark.open > mark.unbegun && state?.outcome !== "completed" && !trace.truncated;
  return isCutShort ? "unfinished" : "visited";
}
