import { turns } from "../api/order";
import * as api from "../api/routes";
import type { Control, Question, RunEvent, RunState } from "../api/types";
import { documentOf, isChanged, useDocument } from "../document/store";
import { words } from "../i18n";
import { asText, type Json, type JsonObject } from "../json/json";
import { setIn } from "../json/path";
import { loadPlan, checkDocument } from "../plan/store";
import { attempt, dismiss, inBackground, notify } from "../shell/notices";
import { show, usePanels } from "../shell/panels";
import { Follower } from "./follower";
import { followRun, spotlight } from "./spotlight";
import { haltsOf, isLive, noRun, useRun } from "./store";
import { Trace } from "./trace";

/** Of the documents and runs that the user has asked for, only the last may take the screen. */
export const claimScreen = turns();

let follower: Follower | undefined;
/** The variables that were edited here, as against in a past run that is being read again. */
const edited = new Set<string>();

export async function startRun(mode: "run" | "step") {
  const { vars, breakpoints, delay } = useRun.getState();
  const { name, saved } = useDocument.getState().source;
  const pipeline = documentOf();
  // A saved pipeline runs by name, so that the history can say which it was.
  const graph = saved && !isChanged() ? { name, version: saved.version } : { pipeline };
  closeRun();
  const isWanted = claimScreen();
  useRun.setState({ starting: true });
  show({ side: "run", dock: mode === "step" ? "steps" : usePanels.getState().dock });
  dismiss();
  followRun();
  try {
    const body = { ...graph, vars, mode, delay, breakpoints: [...breakpoints] };
    const { state } = await api.startRun(body);
    if (!isWanted()) return;
    watchRun(state, pipeline);
    if (useRun.getState().breakpoints !== breakpoints) sendBreakpoints();
  } finally {
    useRun.setState({ starting: false });
  }
}

export function watchRun(state: RunState, pipeline: JsonObject) {
  closeRun();
  const trace = new Trace(pipeline);
  useRun.setState({ id: state.id, trace });
  showState(state, pipeline);
  follower = new Follower(state.id, trace, {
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
  if (last && before.halts.get(last.spot.place) !== last.halt) spotlight(last.spot);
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
  claimScreen();
  follower?.stop();
  follower = undefined;
  edited.clear();
  useRun.setState(noRun());
}

const tell = async (what: "control" | "vars" | "input", body: Json) => follower?.tell(what, body);

export const control = (order: Control) => attempt(tell("control", order));

/** An order after which the user wants to see where the run stops. */
export function steer(action: "step" | "resume" | "pause" | "continue") {
  followRun();
  control({ action });
}

export function editVariable(name: string, value: Json | undefined, onAnswer?: () => void) {
  edited.add(name);
  const change = value === undefined ? { drop: [name] } : { set: { [name]: value } };
  attempt(tell("vars", change).finally(onAnswer));
}

export const draftAnswer = ({ id }: Question, payload: JsonObject | undefined) =>
  useRun.setState(({ answers }) => ({ answers: setIn(answers, [id], payload) }));

export async function answer(question: Question, payload: Json) {
  followRun();
  await tell("input", { type: question.input, request_id: question.id, payload });
  draftAnswer(question, undefined);
}

export function toggleBreakpoint(id: string) {
  useRun.setState(({ breakpoints }) => ({
    breakpoints: breakpoints.includes(id)
      ? breakpoints.filter((other) => other !== id)
      : [...breakpoints, id],
  }));
  sendBreakpoints();
}

function sendBreakpoints() {
  const { breakpoints, state } = useRun.getState();
  if (isLive(state)) control({ action: "breakpoints", nodes: [...breakpoints] });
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
