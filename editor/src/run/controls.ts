// What the run buttons and their keys do just now. A missing action is a disabled button.
import { usePlan } from "../plan/store";
import { attempt } from "../shell/notices";
import { control, startRun, steer } from "./commands";
import { isLive, phaseOf, useRun } from "./store";

const start = {
  run: () => attempt(startRun("run")),
  step: () => attempt(startRun("step")),
};
const orders = {
  resume: () => steer("resume"),
  step: () => steer("step"),
  pause: () => steer("pause"),
  stop: () => control({ action: "stop" }),
};

export type Controls = Partial<Record<"run" | "resume" | "step" | "pause" | "stop", () => void>>;

export function obstacle({ preview, report } = usePlan.getState()) {
  if (preview !== null) return "preview";
  return report?.verdict.problems.length ? "problems" : null;
}

export function controlsOf(
  { state, starting } = useRun.getState(),
  blocked = obstacle(),
): Controls {
  if (!state || !isLive(state)) return starting || blocked ? {} : start;
  const { resume, step, pause, stop } = orders;
  const phase = phaseOf(state);
  if (phase === "paused") return { resume, step, stop };
  return phase === "waiting" ? { stop } : { pause, stop };
}
