"""What must be true of a run that was cut off, by a crash or by its budget, and went on."""

from tests.properties.laws import (
    _OF_AN_ATTEMPT,
    counters,
    differences,
    same_amounts,
    same_result,
    story,
)
from tests.properties.trace import ENDS_OF_STAGE, total


def was_refused(trace):
    """Whether a stage that is not repeatable was cut off, which rightly changes the run."""
    refused = "not repeatable"
    told = (str(event.payload.get("error")) for event in trace.events)
    return refused in str(trace.ending) or any(refused in text for text in told)


def nothing_finished_runs_twice(trace):
    finished = set()
    for event in trace.of_type("stage_started", *ENDS_OF_STAGE):
        assert event.path not in finished, f"{event.path} had finished before this {event.type}"
        if event.type in ENDS_OF_STAGE:
            finished.add(event.path)


def nothing_completed_runs_twice(trace):
    completed = [event.path for event in trace.of_type("stage_completed")]
    assert len(completed) == len(set(completed)), completed


def nobody_is_asked_twice(trace):
    closed = set()
    for event in trace.of_type("user_input", "waiting_for_input", "waiting_started"):
        assert event.payload["request_id"] not in closed, f"{event.path} had been answered"
        if event.type == "user_input":
            closed.add(event.payload["request_id"])


def a_repeat_keeps_its_key(attempts):
    first = {}
    for attempt in attempts:
        earlier = first.setdefault(attempt.path, attempt)
        assert attempt.key == earlier.key, attempt.path
        assert attempt is earlier or attempt.repeatable, f"{attempt.path} is not repeatable"


def ends_like(plain, resumed):
    """The same result, the same steps and, attempts apart, the same events once each."""
    if was_refused(resumed):
        return
    same_result(plain, resumed)
    if not plain.races and not resumed.races:
        for meter in ("steps", "iterations", "peak_depth"):
            assert counters(plain)[meter] == counters(resumed)[meter], (
                plain.meters,
                resumed.meters,
            )
        changed = differences(story(plain, _OF_AN_ATTEMPT), story(resumed, _OF_AN_ATTEMPT))
        assert not changed, changed


def only_lost_attempts_cost_more(crashed, landed, resumed):
    """A path costs what was stored, its reservation if it was in flight, and any repeat."""
    kept = crashed.writes[landed - 1].events
    settled = {e.path for e in crashed.events[:kept] if e.type == "stage_charged"}
    # The latest instant at which the store stood so: just before the next write landed.
    started = crashed.attempts[: crashed.writes[landed].attempts]
    finished = {e.path for e in crashed.events[:kept] if e.type in ENDS_OF_STAGE}
    known = {attempt.path: attempt for attempt in (*resumed.attempts, *crashed.attempts)}
    repeats = {attempt.path: attempt.cost for attempt in resumed.attempts}
    bills = resumed.bills
    for path, attempt in known.items():
        expected = [attempt.cost] if path in settled else []
        if path not in settled and (path not in finished or attempt.lingered):
            # A reservation is stored just before its stage starts, so it can be lost unused.
            extra = len(bills[path]) > bool(repeats.get(path))
            if attempt in started or extra:
                expected.append(total([attempt.reserved]))
        expected = [cost for cost in (*expected, repeats.get(path)) if cost]
        assert len(expected) == len(bills[path]), (path, expected, bills[path])
        assert all(map(same_amounts, expected, bills[path])), (path, expected, bills[path])
    a_repeat_keeps_its_key([*started, *resumed.attempts])


def repeats_cost_what_they_did(plain, resumed):
    if plain.calm and resumed.calm and not was_refused(resumed):
        last = {attempt.path: attempt.cost for attempt in resumed.attempts}
        usual = {attempt.path: attempt.cost for attempt in plain.attempts}
        assert not differences(last, {path: usual.get(path) for path in last})
