import { isRefused } from "../api/client";
import { once } from "../api/once";
import { turns } from "../api/order";
import * as api from "../api/routes";
import type { Control, RunState } from "../api/types";
import { settledDocument } from "../document/settled";
import { isChanged, useDocument } from "../document/store";
import { words } from "../i18n";
import { asNumber, sameJson, type Json, type JsonObject } from "../json/json";
import { getIn } from "../json/path";
import { checkDocument, loadPlan, loadUsage } from "../plan/store";
import { attempt, dismiss, explain, inBackground, notify } from "../shell/notices";
import { show, usePanels } from "../shell/panels";
import { may } from "../shell/session";
import { Follower } from "./follower";
import { followRun, spotlight } from "./spotlight";
import { isLive, mayGoOn } from "./standing";
import { haltsOf, noRun, useRun, type Edit } from "./store";
import { Trace } from "./trace";

/** Of the documents and runs that the user has asked for, only the last may take the screen. */
export const claimScreen = turns();

let follower: Follower | undefined;

export async function startRun(mode: "run" | "step") {
  const pipeline = settledDocument();
  if (!pipeline) return;
  const { vars, breakpoints, delay } = useRun.getState();
  const { name, saved } = useDocument.getState().source;
  const version = isChanged() ? undefined : saved?.version;
  closeRun();
  const isWanted = claimScreen();
  useRun.setState({ starting: true });
  show({ side: "run", dock: mode === "step" ? "steps" : usePanels.getState().dock });
  dismiss();
  followRun();
  const debugging = may("edit") ? { mode, delay, breakpoints: [...breakpoints] } : {};
  const start = (graph: JsonObject) => launch({ name: name || null, ...graph, vars, ...debugging });
  try {
    const state = await start(version ? { version } : { pipeline }).catch((error: unknown) => {
      // It has been deleted since it was opened, and what is on screen still runs.
      if (version && isRefused(error, 404)) return start({ pipeline });
      throw error;
    });
    if (!isWanted()) return;
    const since = useRun.getState().breakpoints;
    watchRun(state, pipeline);
    if (since !== breakpoints) setBreakpoints(since);
  } finally {
    useRun.setState({ starting: false });
  }
}

/** Starts a run. Asking again after a lost reply finds the same one. */
export const launch = async (body: JsonObject) =>
  (await once(body, (key) => api.startRun(body, key))).state;

export function watchRun(state: RunState, pipeline: JsonObject) {
  closeRun();
  const trace = new Trace(pipeline);
  useRun.setState({ id: state.id, trace });
  showState(state, pipeline);
  follower = new Follower(state.id, trace, {
    onState: (next) => showState(next, pipeline),
    onEvents: () => useRun.setState(({ revision }) => ({ revision: revision + 1 })),
  });
  inBackground(follower.follow());
}

function showState(state: RunState, pipeline: JsonObject) {
  const before = useRun.getState();
  const stands = haltsOf(state, pipeline);
  const halts = new Map(
    stands.flatMap(({ spot, halt }) => [spot.place, ...spot.callers].map((at) => [at, halt])),
  );
  useRun.setState({
    state,
    halts,
    ...(state.path !== before.state?.path && { edits: new Map() }),
    // Another tab may have set them.
    ...(mayGoOn(state) &&
      !unsentBreakpoints &&
      !sameJson(state.breakpoints, before.state?.breakpoints) && {
        breakpoints: state.breakpoints,
      }),
  });

  const last = stands.at(-1);
  if (last && before.halts.get(last.spot.place) !== last.halt) spotlight(last.spot);
  if (isLive(before.state) && !isLive(state)) inBackground(loadUsage());
  if (state.can_continue && before.state?.can_continue === false) {
    inBackground(loadPlan());
    checkDocument();
  }
}

/** Takes the run off the screen. It goes on at the server, and stays in the history. */
export function closeRun() {
  claimScreen();
  follower?.stop();
  follower = undefined;
  useRun.setState(noRun());
}

export const control = async (order: Control) => follower?.tell("control", order);

/** An order after which the user wants to see where the run stops. It waits for their edits. */
export async function steer(action: "step" | "resume" | "pause" | "continue" | "retry") {
  const steered = follower;
  followRun();
  for (const [name, edit] of useRun.getState().edits) {
    if (edit.isUnsent || (edit.fault && !edit.isRefused)) editVariable(name, edit.value);
  }
  await lastEdit;
  if (steered !== follower) return;
  if (useRun.getState().edits.size) {
    show({ side: "run" });
    notify(words().run.editsFirst);
  } else await control({ action });
}

export async function answer(_: string, body: JsonObject) {
  followRun();
  await follower?.tell("input", body);
}

/** Edits go one at a time, so all are settled when the last is. */
let lastEdit: Promise<unknown> = Promise.resolve();

function putEdit(name: string, edit: Edit | undefined) {
  const edits = new Map(useRun.getState().edits);
  if (edit) edits.set(name, edit);
  else edits.delete(name);
  useRun.setState({ edits });
}

export const typeEdit = (name: string, value: Json | undefined) =>
  putEdit(name, { value, isUnsent: true });
export const dropEdit = (name: string) => putEdit(name, undefined);

export function editVariable(name: string, value: Json | undefined) {
  if (!follower) return;
  const edit = { value };
  const before = getIn(useRun.getState().state?.vars, [name]);
  const settle = (left?: Edit) => useRun.getState().edits.get(name) === edit && putEdit(name, left);
  putEdit(name, edit);
  const change = value === undefined ? { drop: [name] } : { set: { [name]: value } };
  lastEdit = follower.tell("vars", change).then(
    ({ vars }) => {
      const now = getIn(vars, [name]);
      const isTaken = isSame(now, value) || !isSame(now, before);
      settle(isTaken ? undefined : { value, fault: words().run.misfit, isRefused: true });
    },
    (error: unknown) => settle({ value, fault: explain(error) }),
  );
}

const isSame = (a: Json | undefined, b: Json | undefined) =>
  sameJson(a, b) || (asNumber(a) ?? NaN) === asNumber(b);

export function toggleBreakpoint(id: string) {
  const { breakpoints } = useRun.getState();
  setBreakpoints(
    breakpoints.includes(id) ? breakpoints.filter((other) => other !== id) : [...breakpoints, id],
  );
}

let unsentBreakpoints = 0;

function setBreakpoints(breakpoints: readonly string[]) {
  if (!may("edit")) return;
  useRun.setState({ breakpoints });
  if (!mayGoOn(useRun.getState().state)) return;
  unsentBreakpoints++;
  const sent = control({ action: "breakpoints", nodes: [...breakpoints] }).finally(() => {
    // Whether or not the server took them, the dots are the run's.
    const { state } = useRun.getState();
    if (!--unsentBreakpoints && state && mayGoOn(state)) {
      useRun.setState({ breakpoints: state.breakpoints });
    }
  });
  attempt(sent);
}

/** A breakpoint stays with a node that is renamed. A run in flight still knows the old id. */
export function renameBreakpoint(from: string, to: string) {
  useRun.setState(({ breakpoints }) => ({
    breakpoints: breakpoints.map((id) => (id === from ? to : id)),
  }));
}

export function setDelay(delay: number) {
  useRun.setState({ delay });
  if (mayGoOn(useRun.getState().state)) attempt(control({ action: "delay", delay }));
}
