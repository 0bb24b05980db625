import { isPassing, isRefused, sleep } from "../api/client";
import { queue } from "../api/order";
import * as api from "../api/routes";
import type { RunEvent, RunState } from "../api/types";
import type { Json } from "../json/json";
import { mayGoOn } from "./standing";
import type { Trace } from "./trace";

const BUSY_POLL_MS = 150;
const IDLE_POLL_MS = 2000;
/** Events come by the thousand, and the page hears of them this often. */
const REPAINT_MS = 80;
/** A browser has six connections to a server for all its tabs, so no stream keeps one for long. */
const STREAM_MS = 1000;

interface Listener {
  onState: (state: RunState) => void;
  onEvents: () => void;
}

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
      const state = await this.inOrder(() => api.tellRun(this.id, what, body));
      this.publish(state);
      return state;
    } finally {
      this.commands.answered++;
      this.alarm.resolve(undefined);
    }
  }

  /** Returns once nothing more can happen to the run. */
  async follow() {
    while (!this.stopper.signal.aborted) {
      this.alarm = Promise.withResolvers();
      const { answered } = this.commands;
      const state = await this.poll();
      const isFresh = state !== null && answered === this.commands.given;
      if (isFresh) this.publish(state);
      const unread = state !== null && state.events > this.trace.events.length;
      if (unread) void this.stream(state.events);
      else if (isFresh && !mayGoOn(state)) return;
      const busy = unread || (state?.status === "running" && !state.waiting);
      await sleep(BUSY_POLL_MS);
      if (!busy) await Promise.race([sleep(IDLE_POLL_MS), this.alarm.promise]);
    }
  }

  private async poll(): Promise<RunState | null> {
    try {
      return await api.getRun(this.id, this.stopper.signal);
    } catch (error) {
      if (isPassing(error) || isRefused(error, 401)) return null;
      throw error;
    }
  }

  private publish(state: RunState) {
    if (!this.stopper.signal.aborted) this.listener.onState(state);
  }

  /** Reads the log at least as far as `known`, and a little longer for what follows. */
  private async stream(known: number) {
    if (this.streaming) return;
    this.streaming = true;
    const from = this.trace.events.length;
    const enough = new AbortController();
    const timer = setInterval(() => this.trace.events.length >= known && enough.abort(), STREAM_MS);
    const signal = AbortSignal.any([this.stopper.signal, enough.signal]);
    // The next poll meets the same fault and deals with it, or else opens the stream again.
    await api.streamEvents(this.id, from, this.receive, signal).catch(() => null);
    clearInterval(timer);
    this.streaming = false;
  }

  private readonly receive = (event: RunEvent) => {
    this.trace.add(event);
    this.repaint ??= setTimeout(() => {
      this.repaint = undefined;
      this.listener.onEvents();
      this.alarm.resolve(undefined);
    }, REPAINT_MS);
  };
}
