import type { RunEvent } from "../api/types";
import { graphAt, placeOf, type Scope } from "../document/graph";
import { opensRegion, type Port } from "../document/ports";
import { asList, asNumber, asObject, asText, entries, objectOf, sameJson } from "../json/json";
import type { Json, JsonObject } from "../json/json";
import { getIn } from "../json/path";
import type { Given } from "../questions/drafts";
import { spotOf, visitOf, type Spot } from "./places";

export type Cost = ReadonlyMap<string, number>;
type PortTest = (port: Port, node: JsonObject) => boolean;
type Frame = ReadonlyMap<string, Json>;

/** `before` or `after` is missing where the variable was unset. */
export interface Change {
  name: string;
  before: Json | undefined;
  after: Json | undefined;
}

/** One visit of a node. */
export interface Step {
  path: string;
  spot: Spot;
  changes: Change[];
  cost: Cost;
  error?: string;
  /** It has been entered, and not left. */
  isOpen: boolean;
  /** Something has happened in it, beyond being reached. */
  hasBegun: boolean;
  /** For an agent's call of a tool: what its events said. */
  tool?: { arguments?: Json; result?: Json; status?: Json };
}

/** What a run has done at one node. Replaced on each change, so that a card can watch it. */
export interface Mark {
  visits: number;
  /** Visits that have been entered and not left, and those of them in which nothing has happened. */
  open: number;
  unbegun: number;
  cost: Cost;
  error?: string;
}

const NO_COST: Cost = new Map();
const UNVISITED: Mark = { visits: 0, open: 0, unbegun: 0, cost: NO_COST };

export const hopKey = (place: string, port: Port) => `${place}:${port.id}`;

/** A run's events, folded as they come into what the panels and the canvas show. */
export class Trace {
  readonly events: RunEvent[] = [];
  readonly steps: Step[] = [];
  readonly marks = new Map<string, Mark>();
  /** The links that the run took, by `hopKey`. */
  readonly hops = new Set<string>();
  /** Streamed text, by the path of the attempt that wrote it. */
  readonly texts = new Map<string, string>();
  /** An agent's turns and calls of tools, by its place. */
  readonly calls = new Map<string, Step[]>();
  /** By the id of the question. */
  readonly answers = new Map<string, Given>();
  /** Why the last edit of a variable was refused. */
  readonly rejections = new Map<string, string>();
  truncated = false;

  private frame: Frame = new Map();
  /** Steps that have not ended, with the frame that each began with. */
  private readonly open = new Map<string, { step: Step; frame: Frame }>();
  /** The visit that came before the debugger last. */
  private held = "";
  private readonly latest = new Map<string, Step>();

  constructor(readonly pipeline: JsonObject) {}

  /** The variables with which the visit at `path` began, for as long as it lasts. */
  frameAt(path: string) {
    const frame = this.open.get(visitOf(path))?.frame;
    return frame && objectOf([...frame]);
  }

  add(event: RunEvent) {
    if (event.index !== this.events.length) return;
    this.events.push(event);
    const path = asText(event.path);
    const payload = asObject(event.payload);
    if (event.type !== "node_enter" && event.type !== "paused") this.begin(path);
    switch (event.type) {
      case "node_enter":
        return this.enter(event, path);
      case "node_exit":
        return this.exit(event, path);
      case "paused":
        return void this.readFrame(event);
      case "var_set":
      case "var_dropped":
        return this.edit(asText(event.name), event.value);
      case "var_rejected":
        return void this.rejections.set(asText(event.name), asText(event.error));
      case "user_input": {
        const given = { by: asText(payload.by), payload: payload.payload, path };
        if (payload.request_id) this.answers.set(asText(payload.request_id), given);
        return;
      }
      case "tool_call_started":
      case "tool_call_completed": {
        const step = this.latest.get(visitOf(path)) ?? this.addStep(event, path);
        step.tool = { ...step.tool, ...payload };
        return;
      }
      case "agent_completed":
        return this.leave(path, ({ kind }) => kind === (payload.limit ? "on_limit" : "next"));
      case "stage_started":
        // After a restart of the server, a stage that was cut off starts over.
        return void this.texts.delete(path);
      case "stage_charged":
        return this.charge(path, payload);
      case "stage_failed":
        return this.fail(path, asText(payload.error));
      case "stage_timeout":
        return this.fail(path, "TimeoutError");
      case "stage_completed":
        return this.fail(path, undefined);
      case "condition_evaluated":
        return this.leave(path, ({ kind }) => kind === (payload.result ? "then" : "else"));
      case "switch_evaluated":
        return this.leave(path, (port, node) =>
          port.kind === "case"
            ? getIn(node, [...port.path.slice(0, 2), "when"]) === payload.matched
            : port.kind === "default",
        );
      case "try_caught":
        this.abandonInside(path);
        return this.leave(path, ({ kind, target }) => kind === "except" && target === payload.next);
      case "wait_completed":
        return this.leave(path, ({ kind }) => kind === "next");
      case "wait_timed_out":
        return this.leave(path, ({ kind }) => kind === "on_timeout");
      case "events_truncated":
        this.truncated = true;
        return;
      default:
        if (payload.stream !== true) return;
        this.texts.set(path, (this.texts.get(path) ?? "") + asText(payload.text));
    }
  }

  private enter(event: RunEvent, path: string) {
    this.begin(path.slice(0, Math.max(0, path.lastIndexOf("/"))).replace(/\[[^[]*\]$/, ""));
    const visit = visitOf(path);
    // A run that is restarted, continued or retried enters again the visits that it was in.
    const known = this.latest.get(visit);
    const step = known ?? this.addStep(event, path);
    this.markVisit(step, ({ visits, open, unbegun }) => ({
      visits: visits + Number(!known),
      unbegun: unbegun + Number(!known),
      open: open + Number(!step.isOpen),
    }));
    step.isOpen = true;
    this.open.set(visit, { step, frame: this.readFrame(event) });
    this.held = visit;
  }

  private addStep(event: RunEvent, path: string) {
    const spot = spotOf(this.pipeline, path, asText(event.node));
    const step: Step = { path, spot, changes: [], cost: NO_COST, isOpen: false, hasBegun: false };
    this.steps.push(step);
    this.latest.set(visitOf(path), step);
    if (spot.call) {
      if (!this.calls.has(spot.place)) this.calls.set(spot.place, []);
      this.calls.get(spot.place)?.push(step);
    }
    if (spot.block)
      this.hop(spot.scope, spot.block, (p) => opensRegion(p) && p.target === event.node);
    return step;
  }

  private begin(path: string) {
    const step = this.latest.get(visitOf(path));
    if (!step || step.hasBegun) return;
    step.hasBegun = true;
    this.markVisit(step, ({ unbegun }) => ({ unbegun: unbegun - 1 }));
  }

  private exit(event: RunEvent, path: string) {
    const after = this.readFrame(event);
    const begun = this.open.get(visitOf(path));
    if (!begun) return;
    begun.step.changes = difference(begun.frame, after);
    this.close(visitOf(path), begun.step);
    if (event.node_type !== "wait" && event.node_type !== "agent")
      this.leave(path, ({ kind }) => kind === "next");
  }

  private leave(path: string, by: PortTest) {
    const spot = this.latest.get(visitOf(path))?.spot;
    if (spot && !spot.call) this.hop(spot.scope, spot.key, by);
  }

  private hop(scope: Scope, key: string, by: PortTest) {
    const node = graphAt(this.pipeline, scope).byKey.get(key);
    const port = node?.ports.find((candidate) => by(candidate, node.json));
    if (port) this.hops.add(hopKey(placeOf(scope, key), port));
  }

  /** An edit comes after its node was entered, and is no change that the node made. */
  private edit(name: string, value: Json | undefined) {
    const held = this.open.get(this.held);
    if (!held) return;
    const frame = new Map(held.frame);
    if (value === undefined) frame.delete(name);
    else frame.set(name, value);
    held.frame = frame;
  }

  private close(visit: string, step: Step) {
    this.open.delete(visit);
    this.begin(visit);
    step.isOpen = false;
    this.markVisit(step, ({ open }) => ({ open: open - 1 }));
  }

  /** A node that an error passed through reports no exit. */
  private abandonInside(path: string) {
    const block = visitOf(path);
    for (const [visit, { step }] of this.open) {
      if (visit.startsWith(block) && /^(@\d+)?\//.test(visit.slice(block.length))) {
        this.close(visit, step);
      }
    }
  }

  private charge(path: string, payload: JsonObject) {
    const step = this.latest.get(visitOf(path));
    if (!step) return;
    step.cost = added(step.cost, payload);
    // A tool that is a subpipeline costs what its nodes do.
    for (let end = 0; step.spot.callers.length && (end = path.indexOf("/", end + 1)) > 0;) {
      const outer = this.latest.get(visitOf(path.slice(0, end)));
      if (outer?.tool) outer.cost = added(outer.cost, payload);
    }
    for (const place of new Set([step.spot.place, ...step.spot.callers])) {
      this.mark(place, ({ cost }) => ({ cost: added(cost, payload) }));
    }
  }

  private fail(path: string, error: string | undefined) {
    const step = this.latest.get(visitOf(path));
    if (!step || step.error === error) return;
    step.error = error;
    this.markVisit(step, () => ({ error }));
  }

  /** What happens to an agent's turn or tool does not happen to the agent. */
  private markVisit({ spot }: Step, change: (mark: Mark) => Partial<Mark>) {
    if (!spot.call) this.mark(spot.place, change);
  }

  private mark(place: string, change: (mark: Mark) => Partial<Mark>) {
    const mark = this.marks.get(place) ?? UNVISITED;
    this.marks.set(place, { ...mark, ...change(mark) });
  }

  private readFrame({ vars, set, drop }: RunEvent): Frame {
    if (vars !== undefined) this.frame = new Map(entries(vars));
    else if (entries(set).length || asList(drop).length) {
      const frame = new Map([...this.frame, ...entries(set)]);
      for (const name of asList(drop)) frame.delete(asText(name));
      this.frame = frame;
    }
    return this.frame;
  }
}

function added(cost: Cost, charged: JsonObject): Cost {
  const sum = new Map(cost);
  for (const [meter, value] of entries(charged)) {
    const amount = asNumber(value);
    if (amount) sum.set(meter, (sum.get(meter) ?? 0) + amount);
  }
  return sum;
}

function difference(before: Frame, after: Frame): Change[] {
  if (before === after) return [];
  return [...new Set([...after.keys(), ...before.keys()])]
    .filter((name) => !sameJson(before.get(name), after.get(name)))
    .map((name) => ({ name, before: before.get(name), after: after.get(name) }));
}
