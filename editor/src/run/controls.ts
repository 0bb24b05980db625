// What the run buttons and their keys do just now. A missing action is a disabled button.
import { sleep } from "../api/client";
import { usePlan } from "../plan/store";
import { attempt } from "../shell/notices";
import { may } from "../shell/session";
import { control, startRun, steer } from "./commands";
import { isLive, isPausing } from "./standing";
import { useRun } from "./store";

/** Longer than a double click. A short run is over before the second click comes. */
const REPEAT_MS = 600;
const VERDICT_POLL_MS = 50;

const pressed = (act: () => Promise<unknown>) => () => {
  useRun.setState({ justPressed: true });
  setTimeout(() => useRun.setState({ justPressed: false }), REPEAT_MS);
  attempt(act());
};

/** The edit just made may have mended the last problem, and the server has yet to say so. */
const isInDoubt = () => obstacle() === "problems" && usePlan.getState().checking;

async function start(mode: "run" | "step") {
  while (isInDoubt()) await sleep(VERDICT_POLL_MS);
  if (!obstacle() && !useRun.getState().starting) await startRun(mode);
}

const ORDERS = {
  run: pressed(() => start("run")),
  resume: pressed(() => steer("resume")),
  stepIn: () => attempt(start("step")),
  step: () => attempt(steer("step")),
  pause: () => attempt(steer("pause")),
  stop: () => attempt(control({ action: "stop" })),
};

export type Controls = Partial<Record<"run" | "resume" | "step" | "pause" | "stop", () => void>>;

export function obstacle({ preview, report } = usePlan.getState()) {
  if (!may("run")) return "role";
  if (preview !== null) return "preview";
  return report?.verdict.problems.length ? "problems" : null;
}

export function controlsOf(
  { state, starting, justPressed } = useRun.getState(),
  blocked = isInDoubt() ? null : obstacle(),
): Controls {
  const when = (isOn: boolean, order: () => void) => (isOn ? order : undefined);
  if (!state || !isLive(state)) {
    if (starting || blocked) return {};
    // One step too many must not start, and pay for, another run.
    const wasStepped = state?.mode === "step" && state.status !== "stopped";
    return {
      run: when(!justPressed, ORDERS.run),
      step: when(may("edit") && !wasStepped, ORDERS.stepIn),
    };
  }
  const stop = when(may("run"), ORDERS.stop);
  if (!may("edit") || state.status === "waiting") return { stop };
  if (state.waiting) return { stop, step: ORDERS.step, resume: when(!justPressed, ORDERS.resume) };
  if (isPausing(state)) return { stop, resume: when(!justPressed, ORDERS.resume) };
  return { stop, pause: when(!justPressed, ORDERS.pause) };
}
