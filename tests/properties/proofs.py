"""The experiments that each generated graph goes through."""

from typing import NamedTuple

from stageflow import Limits, Pipeline, Policy
from stageflow.document import NODE_CLASSES
from tests.properties import graphs, laws, recovery
from tests.properties.host import play, resume
from tests.properties.tape import Tape
from tests.properties.trace import HOST_METERS, Setting

BACKSTOP = 100
"""The steps after which a graph is taken to run for ever."""
ROOMY = {"frame_bytes": 50_000, "expression_cost": 10**6}
STOPS = ("stop", "stop", "cancel", "exceed", "fill_disk")
NUDGES = ("pause", "pause", "skip", "answer_early")


class Case(NamedTuple):
    graph: bytes
    conditions: bytes


class Trial:
    """One graph, its plain run, and a tape for the conditions of its other runs."""

    def __init__(self, case):
        self.tape = Tape(case.conditions)
        self.document = graphs.build(Tape(case.graph))
        self.pipeline = Pipeline.from_dict(self.document)
        self.pipeline.validate(Policy(allow_cycles=True))
        self.runs = []
        self.plain = self.play(Setting(Limits({"steps": BACKSTOP}, ROOMY)))

    def play(self, setting):
        self.runs.append(trace := play(self.pipeline, setting))
        return trace

    def take_over(self, crashed, landed):
        self.runs.append(resumed := resume(crashed, landed))
        resumed.seen.add("taken over")
        obey(resumed, laws.events_add_up, *AFTER_A_CUT)
        return resumed

    def setting(self, limits, **fields):
        pick = self.tape.pick
        debugger = pick(None, None, None, "run", "run", "step", "slow")
        return Setting(limits, self.tape.below(256), pick(1e-6, 1e-5, 1e-4), debugger, **fields)

    def meddling(self, *actions):
        moment = 1 + self.tape.below(256) * len(self.plain.events) // 256
        return self.tape.pick(*actions), moment, self.tape.pick(None, 0, 0.005, 0.1, 1)

    def tight_limits(self, **retries):
        """Limits around what the plain run used, so that they bite at any point of it."""
        tape, used = self.tape, self.plain.meters
        counters, gauges = {"steps": BACKSTOP}, {}
        odds = {
            "tokens": 55,
            "calls": 20,
            "pages": 40,
            "seconds": 15,
            "steps": 12,
            "iterations": 12,
        }
        for meter, percent in odds.items():
            if tape.chance(percent):
                limit = used.get(meter, 0) * tape.pick(1, 0.9, 0.7, 0.5, 0.3, 1.2)
                counters[meter] = round(limit, {"tokens": 1, "seconds": 3}.get(meter, 0))
        for gauge, percent in {"frame_bytes": 10, "depth": 10, "expression_cost": 3}.items():
            if tape.chance(percent):
                gauges[gauge] = int(used.get(f"peak_{gauge}", 0) * tape.pick(1, 0.95, 0.7))
        if tape.chance(60):
            gauges["concurrency"] = tape.pick(1, 2, 3)
        if self.plain.squeezes and tape.chance(60):  # run out just where stages compete
            squeeze = float(tape.pick(*self.plain.squeezes))
            counters = {"steps": BACKSTOP, "tokens": max(0, squeeze - tape.pick(0, 0.1, 1))}
            counters |= tape.pick({}, {"pages": 0})
            gauges = tape.pick({}, {"concurrency": 3})
        return Limits(counters, gauges, **retries)

    def snug_limits(self):
        """Limits that the plain run just fits. Reservations may have to take turns."""
        plain = self.plain
        # Another schedule may spend more, and a plan's stop wins over a block's budget.
        if not plain.calm or plain.met_a_budget:
            return Limits({"steps": 10 * BACKSTOP}, {"concurrency": self.tape.pick(1, 2, 3)})
        counters = {meter: plain.meters.get(meter, 0) for meter in ("steps", "iterations")}
        for meter in HOST_METERS:
            spare = max(
                (a.reserved.get(meter, 0) - a.cost[meter] for a in plain.attempts), default=0
            )
            counters[meter] = plain.meters.get(meter, 0) + float(max(spare, 0)) + 1e-9
        gauges = {gauge: plain.meters.get(f"peak_{gauge}", 0) for gauge in (*ROOMY, "depth")}
        if len(plain.of_type("map_started")) > len(plain.of_type("map_completed")):
            gauges |= ROOMY  # it collected a list that never reached a frame, or the peak
        if self.tape.chance(75):
            gauges["concurrency"] = self.tape.pick(1, 2, 3)
        return Limits() if self.tape.chance(15) else Limits(counters, gauges)


def obey(trace, *rules):
    for law in rules:
        law(trace)


def limits_hold(trial):
    """Under tight limits, stops, pauses and refusals."""
    tape = trial.tape
    obey(trial.plain, *laws.ONE_RUN, *laws.FORECASTS)
    limits = trial.tight_limits(
        max_retries=tape.pick(None, None, 1, 2), max_delay_seconds=tape.pick(None, 0.01)
    )
    meddling = [trial.meddling(*actions) for actions in (STOPS, NUDGES) if tape.chance(30)]
    allowed = set(NODE_CLASSES) - {tape.pick(*sorted(NODE_CLASSES))} if tape.chance(5) else None
    setting = trial.setting(limits, stored=tape.chance(20), meddling=meddling, node_types=allowed)
    obey(trial.play(setting), *laws.ONE_RUN, *laws.FORECASTS)


def limits_change_nothing(trial, stored=False):
    """With another schedule, concurrency, limits that fit, the debugger or a pause."""
    if trial.plain.finished:
        pauses = [trial.meddling("pause")] if trial.tape.chance(20) else []
        other = trial.play(trial.setting(trial.snug_limits(), meddling=pauses, stored=stored))
        obey(other, *laws.ONE_RUN)
        if other.finished or other.calm:
            laws.same_result(trial.plain, other)
            laws.same_bill_and_events(trial.plain, other)


def waiting_changes_nothing(trial):
    """Suspended to a store at every wait, and restored."""
    limits_change_nothing(trial, stored=True)


def a_top_up_finishes_the_run(trial):
    if not trial.plain.finished:
        return
    first = trial.tight_limits()
    doubled = {meter: limit * 2 for meter, limit in first.counters.items()}
    last = Limits({"steps": 10 * BACKSTOP})
    top_ups = (Limits(doubled, first.gauges), last) if trial.tape.chance(50) else (last,)
    shutdowns = [trial.meddling("cancel")] if trial.tape.chance(25) else []
    topped = trial.play(trial.setting(first, stored=True, top_ups=top_ups, meddling=shutdowns))
    if topped.ending.status == "cancelled":  # too late to interrupt it
        return
    obey(topped, laws.every_attempt_settles_once, *AFTER_A_CUT)
    recovery.a_repeat_keeps_its_key(topped.attempts)
    recovery.ends_like(trial.plain, topped)
    recovery.repeats_cost_what_they_did(trial.plain, topped)


def a_retry_does_only_what_is_left(trial):
    """Once with nothing changed, and then with its stages mended, under one ceiling."""
    if trial.plain.ending.status != "failed":
        return
    limits = trial.tight_limits() if trial.tape.chance(30) else Limits({"steps": 10 * BACKSTOP})
    trace = trial.play(trial.setting(limits, stored=True, retries=(False, True, True)))
    obey(trace, laws.ceilings_are_hard, laws.events_add_up)
    obey(trace, recovery.nothing_completed_runs_twice, *AFTER_ANYTHING)
    if len(trace.retried) > 1 and not trace.races and not trace.met_a_budget:
        first, second = trace.retried[:2]
        assert first == second, "with nothing mended, it fails as it did"
    for ending in trace.retried[2:]:
        assert "broke at" not in str(ending.result), "one retry leaves no old failure standing"
    assert len({(a.path, a.key) for a in trace.attempts}) == len({a.path for a in trace.attempts})


def a_crash_loses_only_what_was_in_flight(trial):
    """At every write in turn."""
    if not trial.plain.finished:
        return
    gauges = {"concurrency": trial.tape.pick(1, 2, 3)} if trial.tape.chance(50) else {}
    limits = Limits({"steps": 10 * BACKSTOP}, gauges | trial.tape.pick({}, ROOMY))
    whole = trial.play(trial.setting(limits, stored=True))
    for landed in range(1, len(whole.writes)):
        resumed = trial.take_over(whole, landed)
        recovery.only_lost_attempts_cost_more(whole, landed, resumed)
        recovery.ends_like(whole, resumed)
        recovery.repeats_cost_what_they_did(whole, resumed)


def crashes_do_not_lift_the_ceiling(trial):
    """Three crashes in a row under tight limits, and perhaps a top-up between them."""
    top_ups = trial.tape.pick((), (Limits({"steps": 10 * BACKSTOP}),)) * trial.plain.finished
    trace = trial.play(trial.setting(trial.tight_limits(), stored=True, top_ups=top_ups))
    landed = 0
    for _ in range(3):
        if landed + 1 < len(trace.writes):
            landed += 1 + trial.tape.below(len(trace.writes) - landed - 1)
            trace = trial.take_over(trace, landed)
            if top_ups:
                recovery.ends_like(trial.plain, trace)
            else:
                laws.ceilings_are_hard(trace)


AFTER_ANYTHING = (
    laws.block_budgets_are_hard,
    laws.no_sleep_ends_early,
    laws.agents_keep_to_their_graphs,
    laws.nothing_starts_after_a_stop,
    laws.nothing_outlives_the_run,
)
AFTER_A_CUT = (
    recovery.nothing_finished_runs_twice,
    recovery.nobody_is_asked_twice,
    *AFTER_ANYTHING,
)
