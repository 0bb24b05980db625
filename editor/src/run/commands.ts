import * as api from "../api/routes";
import type { Control, Question, RunEvent, RunState } from "../api/types";
import { documentOf, isChanged, reveal, useDocument } from "../document/store";
import { words } from "../i18n";
import { asText, type Json, type JsonObject } from "../json/json";
import { loadPlan, checkDocument } from "../plan/store";
import { attempt, dismiss, inBackground, notify } from "../shell/notices";
import { show, usePanels } from "../shell/panels";
import { Follower } from "./follower";
import { haltsOf, isLive, useRun } from "./store";
import { Trace } from "./trace";

let follower: Follower | undefined;
/** The variables that were edited here, as against in a past run that is being read again. */
const edited = new Set<string>();

export async function startRun(mode: "run" | "step") {
  const { vars, breakpoints, delay } = useRun.getState();
  const { name, saved } = useDocument.getState().source;
  const pipeline = documentOf();
  // A saved pipeline runs by name, so that the history can say which it was.
  const graph = saved && !isChanged() ? { name, version: saved.version } : { pipeline };
  useRun.setState({ starting: true });
  dismiss();
  try {
    const body = { ...graph, vars, mode, delay, breakpoints: [...breakpoints] };
    const { id, state } = await api.startRun(body);
    watchRun(id, pipeline, state);
    show({ side: "run", dock: mode === "step" ? "steps" : usePanels.getState().dock });
  } finally {
    useRun.setState({ starting: false });
  }
}

export function watchRun(id: string, pipeline: JsonObject, state: RunState | null = null) {
  closeRun();
  const trace = new Trace(pipeline);
  useRun.setState({ id, trace, state });
  follower = new Follower(id, trace, {
    onState: (next) => showState(next, pipeline),
    onEvents: showEvents,
  });
  inBackground(follower.follow());
}

function showState(state: RunState, pipeline: JsonObject) {
  const before = useRun.getState();
  const stands = haltsOf(state, pipeline);
  const halts = new Map(
    stands.flatMap(({ spot, halt }) => [spot.place, ...spot.callers].map((at) => [at, halt])),
  );
  useRun.setState({ state, halts });

  const last = stands.at(-1);
  if (last && before.halts.get(last.spot.place) !== last.halt) {
    reveal(last.spot.scope, last.spot.key);
  }
  if (state.can_continue && before.state?.can_continue === false) {
    inBackground(loadPlan());
    checkDocument();
  }
}

function showEvents(fresh: RunEvent[]) {
  useRun.setState(({ revision }) => ({ revision: revision + 1 }));
  for (const { type, name, error } of fresh) {
    if (type === "var_rejected" && edited.delete(asText(name))) {
      notify(words().run.editRejected(asText(name), asText(error)), "error");
    }
  }
}

/** Takes the run off the screen. It goes on at the server, and stays in the history. */
export function closeRun() {
  follower?.stop();
  follower = undefined;
  edited.clear();
  useRun.setState({ id: null, state: null, trace: null, halts: new Map() });
}

const tell = async (what: "control" | "vars" | "input", body: Json) => follower?.tell(what, body);

export const control = (order: Control) => attempt(tell("control", order));

export function editVariable(name: string, value: Json | undefined) {
  edited.add(name);
  attempt(tell("vars", value === undefined ? { drop: [name] } : { set: { [name]: value } }));
}

export const answer = (question: Question, payload: Json) =>
  tell("input", { type: question.input, request_id: question.id, payload });

export function toggleBreakpoint(id: string) {
  const { breakpoints, state } = useRun.getState();
  const nodes = breakpoints.includes(id)
    ? breakpoints.filter((other) => other !== id)
    : [...breakpoints, id];
  useRun.setState({ breakpoints: nodes });
  if (isLive(state)) control({ action: "breakpoints", nodes });
}

/** A breakpoint stays with a node that is renamed. A run in flight still knows the old id. */
export function renameBreakpoint(from: string, to: string) {
  useRun.setState(({ breakpoints }) => ({
    breakpoints: breakpoints.map((id) => (id === from ? to : id)),
  }));
}

export function setDelay(delay: number) {
  useRun.setState({ delay });
  if (isLive(useRun.getState().state)) control({ action: "delay", delay });
}
