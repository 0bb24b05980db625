"""What must be true of any one run, whatever its graph, limits, stops and schedule."""

from collections import Counter
from math import inf, isclose

from stageflow import Limits, Policy
from tests.properties.agents import agents_keep_to_their_graphs
from tests.properties.trace import HOST_METERS, ROUNDING, exact, host_meters, total


def same_amounts(left, right):
    return all(isclose(left.get(m, 0), right.get(m, 0), rel_tol=1e-12) for m in {*left, *right})


def ceilings_are_hard(trace):
    """While charges stay within reservations, no counter passes its limit."""
    counters = trace.policy.limits.counters
    for meter in ("steps", "iterations", *(HOST_METERS if trace.honest else ())):
        assert trace.meters.get(meter, 0) <= counters.get(meter, inf), (meter, trace.meters)
    assert not (trace.honest and trace.faults["oversold"]), trace.faults["oversold"]


def overshoot_is_what_was_in_flight(trace):
    for meter, spent in host_meters(trace.meters).items():
        overshoot = spent - exact(trace.policy.limits.counters.get(meter, inf)) - ROUNDING
        if overshoot > 0:
            in_flight = trace.crossings.get(meter, trace.attempts[:0])
            outlived = [attempt for attempt in trace.attempts if attempt.lingered]
            assert overshoot <= sum(a.cost[meter] for a in in_flight or outlived), meter
            assert overshoot <= sum(a.excess[meter] for a in trace.attempts), meter
            assert trace.ending.status != "completed", trace.ending


def block_budgets_are_hard(trace):
    """Each entry into a `try` or an agent keeps to its budget, with all the blocks inside it."""
    document, bills = trace.pipeline.to_dict(), trace.bills
    routines = (document, *document.get("subpipelines", {}).values())
    budgets = {node["id"]: node.get("budget", {}) for each in routines for node in each["nodes"]}
    for entry in trace.of_type("try_entered", "agent_started") if trace.honest else ():
        inside = (path for path in bills if path.startswith(f"{entry.path}/"))
        spent = total(bill for path in inside for bill in bills[path])
        for meter, limit in budgets[entry.node_id].items():
            assert spent[meter] <= exact(limit) + ROUNDING, (entry.path, spent)


def no_sleep_ends_early(trace):
    assert not trace.faults["early"], trace.faults["early"]


def gauges_are_hard(trace):
    assert not trace.faults["crowded"], trace.faults["crowded"]
    for gauge, limit in trace.policy.limits.gauges.items():
        assert trace.meters[f"peak_{gauge}"] <= limit, (gauge, trace.meters)
    depth = max(event.session_id.count(":") for event in trace.events)
    assert depth <= trace.meters.get("peak_depth", 0)


def retries_are_capped(trace):
    most = trace.policy.limits.max_retries or inf
    for event in trace.events:
        _, at, attempt = event.path.rpartition("/")[2].rpartition("@")
        assert not at or int(attempt) <= most, event.path


def stages_keep_to_their_specs(trace):
    """A stage never sees a value outside its spec, and one that gives such a value fails."""
    assert not trace.faults["stray"], trace.faults["stray"]
    completed = {event.path for event in trace.of_type("stage_completed")}
    assert completed.isdisjoint(trace.faults["must fail"]), trace.faults["must fail"]


def stops_are_for_cause(trace):
    if trace.ending.status == "budget_exceeded":
        stop = trace.ending.result
        assert stop["spent"] >= stop["limit"], stop
        if stop["meter"] in HOST_METERS:
            # Refused for what was spent, never for what a neighbour merely held.
            largest = 1 if stop["meter"] == "calls" else 6
            assert stop["spent"] <= trace.meters.get(stop["meter"], 0) + largest + 1e-9, stop


def every_attempt_settles_once(trace):
    """Each at what its stage says it reserved and charged, and the events add up to the meters."""
    assert not trace.faults["unsettled"], trace.faults["unsettled"]
    bills, costs = trace.bills, {}
    for attempt in trace.attempts:
        if attempt.cost:
            costs.setdefault(attempt.path, []).append(attempt.cost)
    assert {path: len(bill) for path, bill in bills.items()} == {p: len(costs[p]) for p in costs}
    for path, bill in bills.items():
        assert all(map(same_amounts, bill, costs[path])), (path, bill, costs[path])
    events_add_up(trace)


def events_add_up(trace):
    billed = total(bill for bills in trace.bills.values() for bill in bills)
    assert same_amounts(billed, host_meters(trace.meters)), (billed, trace.meters)
    items = sum(event.payload["items"] for event in trace.of_type("map_started"))
    assert items == trace.meters.get("iterations", 0)
    if (
        trace.writes
        and trace.writes[-1].commit.summary
        and trace.writes[-1].events == len(trace.events)
    ):
        entries = (entry for write in trace.writes for entry in write.commit.settlements)
        ledger = total({entry.meter: exact(entry.amount)} for entry in entries)
        assert same_amounts(ledger, billed), (ledger, billed)


def nothing_starts_after_a_stop(trace):
    assert not trace.faults["late"], trace.faults["late"]


def nothing_outlives_the_run(trace):
    assert not trace.faults["leaked"], trace.faults["leaked"]


def the_clock_counts_work_alone(trace):
    seconds, limit = trace.meters["seconds"], trace.policy.limits.counters.get("seconds", inf)
    lingered = any(attempt.lingered for attempt in trace.attempts)
    assert seconds <= limit + (1 if lingered else 0.05 + trace.ticks), trace.meters
    assert seconds < limit or trace.ending.status != "completed", trace.meters
    assert seconds >= min(trace.busy, limit) - 1e-3 - trace.ticks, (seconds, trace.busy)
    pauses = 0.5 * len(trace.of_type("node_retry"))
    naps = 0.2 * sum(e.payload["stage"] == "SleepStage" for e in trace.of_type("stage_started"))
    worked = sum(attempt.worked for attempt in trace.attempts)
    assert seconds <= worked + pauses + naps + trace.ticks + 0.05, (seconds, worked)


def frames_are_sized_exactly(trace):
    assert not trace.faults["missized"], trace.faults["missized"]
    peak = trace.meters.get("peak_frame_bytes")
    if peak is not None and trace.frames:
        assert max(trace.frames) <= peak
        # A conversation is weighed as a frame, and the debugger does not show it as one.
        if trace.ending.status == "completed" and trace.calm and not trace.of_type("agent_started"):
            assert max(trace.frames) == peak


def steps_are_nodes_and_retries(trace):
    if trace.setting.debugger and trace.ending.status == "completed" and trace.calm:
        assert trace.meters["steps"] == trace.entered + len(trace.of_type("node_retry"))


def validation_admits_what_finished(trace):
    if trace.ending.status == "completed":
        plan = Policy(allow_cycles=True, limits=Limits({"steps": trace.meters["steps"]}))
        assert trace.pipeline.collect_errors(plan) == []


def the_estimate_contains_the_run(trace):
    if trace.ending.status == "completed":
        reserved = total(attempt.reserved for attempt in trace.attempts)
        reserved.update({meter: trace.meters.get(meter, 0) for meter in ("steps", "iterations")})
        estimate = trace.pipeline.estimate(trace.policy).meters
        assert set(+reserved) <= set(estimate)
        used = reserved.copy()
        if "budget" in str(trace.pipeline.to_dict()):  # it bounds what is spent of reservations
            used.subtract(total(Counter(a.reserved) - a.cost for a in trace.attempts))
        for meter, (least, most, *_) in estimate.items():
            most = inf if most is None else most
            assert least <= float(reserved[meter]), (meter, reserved, estimate[meter])
            assert float(used[meter]) <= most, (meter, used, estimate[meter])


ONE_RUN = (
    ceilings_are_hard,
    overshoot_is_what_was_in_flight,
    block_budgets_are_hard,
    no_sleep_ends_early,
    agents_keep_to_their_graphs,
    gauges_are_hard,
    retries_are_capped,
    stages_keep_to_their_specs,
    stops_are_for_cause,
    every_attempt_settles_once,
    nothing_starts_after_a_stop,
    nothing_outlives_the_run,
    the_clock_counts_work_alone,
    frames_are_sized_exactly,
    steps_are_nodes_and_retries,
)
FORECASTS = (validation_admits_what_finished, the_estimate_contains_the_run)


# What must be true of two runs of one graph.

_OF_THE_HOST = ("budget_exceeded", "user_input")
_OF_AN_ATTEMPT = ("stage_started", "stage_charged", "waiting_for_input", "input_timeout")


def story(trace, leave_out=()):
    """The events that a graph decides, in their order for each path."""
    told = {}
    for event in trace.events:
        if event.path and event.type not in _OF_THE_HOST and event.type not in leave_out:
            payload = {**event.payload, "deadline": None}
            # Passes interleave, and a stage that lingers is billed after its road has gone on.
            apart = payload.get("index"), event.type == "stage_charged"
            told.setdefault((event.path, *apart), []).append(
                (event.type, event.session_id, payload)
            )
    return told


def differences(left, right):
    return {k: (left.get(k), right.get(k)) for k in {*left, *right} if left.get(k) != right.get(k)}


def same_result(plain, other):
    """Two runs whose races, if any, came out alike, end alike."""
    if plain.races == other.races:
        assert other.ending == plain.ending, (plain.ending, other.ending)


def same_bill_and_events(plain, other):
    if plain.calm and other.calm:
        assert same_amounts(counters(plain), counters(other)), (plain.meters, other.meters)
        assert not differences(story(plain), story(other)), differences(story(plain), story(other))


def counters(trace):
    """The meters that both an unlimited run and a limited one report, `seconds` aside."""
    names = ("steps", "iterations", "peak_depth", *HOST_METERS)
    return Counter({name: trace.meters.get(name, 0) for name in names})
