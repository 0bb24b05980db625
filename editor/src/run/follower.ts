import { ApiError, ConnectionError, sleep } from "../api/client";
import { queue } from "../api/order";
import * as api from "../api/routes";
import type { RunEvent, RunState } from "../api/types";
import type { Json } from "../json/json";
import { isLive, phaseOf } from "./store";
import type { Trace } from "./trace";

const BUSY_POLL_MS = 150;
const IDLE_POLL_MS = 2000;
/** Events come by the thousand, and the page hears of them this often. */
const REPAINT_MS = 80;

interface Listener {
  onState: (state: RunState) => void;
  onEvents: (fresh: RunEvent[]) => void;
}

const isPassing = (error: unknown) =>
  error instanceof ConnectionError || (error instanceof ApiError && error.status >= 500);

/** Keeps one run's state and trace up to date, across waits and dropped connections. */
export class Follower {
  /** Commands go one at a time, so that an edit is in before the step that follows it. */
  private readonly inOrder = queue();
  private readonly stopper = new AbortController();
  private streaming = false;
  private repaint: ReturnType<typeof setTimeout> | undefined;
  private alarm = Promise.withResolvers<undefined>();
  /** A poll that overlaps a command is not believed, as either answer may be the older. */
  private readonly commands = { given: 0, answered: 0 };

  constructor(
    private readonly id: string,
    private readonly trace: Trace,
    private readonly listener: Listener,
  ) {}

  stop() {
    this.stopper.abort();
    clearTimeout(this.repaint);
  }

  async tell(what: "control" | "vars" | "input", body: Json) {
    this.commands.given++;
    try {
      this.publish(await this.inOrder(() => api.tellRun(this.id, what, body)));
    } finally {
      this.commands.answered++;
      this.alarm.resolve(undefined);
    }
  }

  /** Returns once nothing more can happen to the run. */
  async follow() {
    while (!this.stopper.signal.aborted) {
      this.alarm = Promise.withResolvers();
      const state = await this.poll();
      const unread = state !== null && state.events > this.trace.events.length;
      if (unread || state?.status === "running") void this.stream();
      // A run that met its limit can go on, once the plan has room.
      else if (state && !isLive(state) && state.outcome !== "budget_exceeded") return;
      const busy = state !== null && ["queued", "running"].includes(phaseOf(state));
      await sleep(BUSY_POLL_MS);
      if (!busy) await Promise.race([sleep(IDLE_POLL_MS), this.alarm.promise]);
    }
  }

  private async poll(): Promise<RunState | null> {
    const { answered } = this.commands;
    try {
      const state = await api.getRun(this.id, this.stopper.signal);
      if (answered !== this.commands.given) return null;
      this.publish(state);
      return state;
    } catch (error) {
      if (isPassing(error)) return null;
      throw error;
    }
  }

  private publish(state: RunState) {
    if (!this.stopper.signal.aborted) this.listener.onState(state);
  }

  private async stream() {
    if (this.streaming) return;
    this.streaming = true;
    const from = this.trace.events.length;
    // The next poll meets the same fault and deals with it, or else opens the stream again.
    await api.streamEvents(this.id, from, this.receive, this.stopper.signal).catch(() => null);
    this.streaming = false;
  }

  private readonly receive = (event: RunEvent) => {
    const heard = this.trace.events.length;
    this.trace.add(event);
    this.repaint ??= setTimeout(() => {
      this.repaint = undefined;
      this.listener.onEvents(this.trace.events.slice(heard));
      this.alarm.resolve(undefined);
    }, REPAINT_MS);
  };
}
