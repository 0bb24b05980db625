"""Faults that were found in proving the limits, each cut down to the least that shows it."""

import decimal

from stageflow import Limits, Pipeline
from tests.properties.host import play, resume
from tests.properties.laws import ONE_RUN
from tests.properties.proofs import obey
from tests.properties.stages import TIMEOUT
from tests.properties.trace import Setting
from tests.support import graphs


def stage(id, *script, stage="ProofPaid", next=None, **const):
    arguments = {"const": {"script": list(script), "tokens": 1, "given": 0, **const}}
    return {"id": id, "type": "stage", "stage": stage, "arguments": arguments, "next": next}


def graph(*nodes):
    return Pipeline.from_dict(graphs.graph(*nodes))


def fan(*branches, **fields):
    return {"id": "fan", "type": "parallel", "branches": list(branches), **fields}


def happened(trace, type):
    return [event.path for event in trace.of_type(type)]


def test_a_stage_that_gives_up_on_its_question_waits_for_a_slot():
    pipeline = graph(
        fan("asks", "works"),
        stage("asks", ["ask", "impatient"]),
        stage("works", ["hang", 100], stage="ProofPatient"),
    )
    trace = play(pipeline, Setting(Limits(gauges={"concurrency": 1})))
    obey(trace, *ONE_RUN)
    assert happened(trace, "stage_completed") == ["fan[works]/works", "fan[asks]/asks"]


def test_stages_that_swallow_a_cancellation_while_they_ask_take_turns():
    askers = [stage(id, ["ask", "ignored"], linger=0.1, late=None) for id in ("a", "b")]
    pipeline = graph(fan("a", "b", "fails"), *askers, stage("fails", ["fail", 100]))
    trace = play(pipeline, Setting(Limits(gauges={"concurrency": 1})))
    obey(trace, *ONE_RUN)
    assert [attempt.lingered for attempt in trace.attempts] == [True, True, False]


def test_a_stage_that_may_not_repeat_reports_its_failure():
    whole = play(graph(stage("pay", ["sleep", 1], stage="ProofOnce")), Setting(stored=True))
    resumed = resume(whole, 2)
    assert resumed.ending.result[0] == "StageInterruptedError"
    assert happened(resumed, "stage_failed") == ["pay"]


def test_a_deadline_that_passes_while_the_timer_runs_still_fires():
    pipeline = graph(
        fan("times_out", "hangs", cancel_on_error=False),
        stage("times_out", ["hang", 100]),
        stage("hangs", ["hang", 100], stage="ProofPatient"),
    )
    for microseconds in range(40):
        trace = play(pipeline, Setting(Limits({"seconds": TIMEOUT + microseconds / 1e6})))
        assert trace.meters["seconds"] < TIMEOUT + 0.05


def test_a_run_that_completes_has_not_passed_its_deadline():
    pipeline = graph(stage("only"))
    for ticks in range(1, 60):
        limit = (ticks + 0.5) / 1e4
        trace = play(pipeline, Setting(Limits({"seconds": limit}), tick=1e-4))
        assert trace.ending.status != "completed" or trace.meters["seconds"] < limit


def test_a_restored_map_that_fails_before_it_reopens_its_passes_bills_what_follows():
    pipeline = graph(
        {"id": "try", "type": "try", "body": "each", "next": "after"}
        | {"except": [{"error_equals": ["*"], "next": None}]},
        {"id": "each", "type": "map", "items": "[0, 1, 2, 3, 4]", "mode": "parallel"}
        | {"body": "ask"},
        {"id": "ask", "type": "wait", "input": "ignored", "timeout": 5, "on_timeout": "fails"},
        stage("fails", ["fail", 100]),
        stage("after"),
    )
    trace = play(pipeline, Setting(Limits(gauges={"concurrency": 1}), stored=True))
    obey(trace, *ONE_RUN)
    assert happened(trace, "try_caught") == ["try"]
    assert happened(trace, "map_cancelled") == ["try/each"]
    assert trace.meters["steps"] == 2 + 5 + 1 + 1


def test_a_run_is_not_suspended_while_passes_wait_for_a_stubborn_stage_to_free_its_slot():
    pipeline = graph(
        {"id": "try", "type": "try", "body": "stubborn", "next": "each"}
        | {"except": [{"error_equals": ["*"], "next": None}]},
        stage("stubborn", ["hang", 100], linger=3, late=None),
        {"id": "each", "type": "map", "items": "[0, 1, 2]", "mode": "parallel", "body": "ask"},
        {"id": "ask", "type": "wait", "input": "ignored", "timeout": 60, "on_timeout": "late"},
        stage("late"),
    )
    trace = play(pipeline, Setting(Limits(gauges={"concurrency": 1}), stored=True))
    assert len(trace.of_type("session_suspended")[0].payload["requests"]) == 3


def test_the_bill_does_not_depend_on_the_hosts_decimal_context():
    pipeline = graph(stage("a", tokens=1000.25, next="b"), stage("b", tokens=0.125))
    with decimal.localcontext(prec=3):
        trace = play(pipeline, Setting(Limits({"tokens": 1000.3})))
    assert (trace.ending.status, trace.meters["tokens"]) == ("budget_exceeded", 1000.25)


def test_a_stage_that_is_settled_while_it_waits_to_regain_its_slot_takes_nothing_back():
    pipeline = graph(
        fan("asks", "stubborn"),
        stage("asks", ["ask", "ignored"]),
        stage("stubborn", ["hang", 100], stage="ProofPatient", linger=3, late=None),
    )
    obey(play(pipeline, Setting(Limits({"seconds": 1}, {"concurrency": 1}))), *ONE_RUN)


def test_a_run_is_not_suspended_for_a_wait_that_a_sibling_has_just_cancelled():
    pipeline = graph(
        fan("naps", "ask", "queues"),
        {"id": "naps", "type": "stage", "stage": "SleepStage", "next": "done"}
        | {"arguments": {"const": {"seconds": 0.2}}},
        {"id": "done", "type": "terminal"},
        {"id": "ask", "type": "wait", "input": "ignored", "timeout": 5, "on_timeout": "done"},
        {"id": "queues", "type": "stage", "stage": "LogStage"},
    )
    trace = play(pipeline, Setting(Limits(gauges={"concurrency": 1}), stored=True))
    obey(trace, *ONE_RUN)
    assert happened(trace, "session_suspended") == []


def test_a_branch_that_was_stopped_at_its_first_node_is_not_walked_again_once_it_is_over():
    turn = {"id": "turn", "type": "condition", "condition": "true", "then": None}
    ask = {"id": "ask", "type": "wait", "input": "answered"}
    pipeline = graph(fan("turn", next="big"), turn, stage("big", tokens=5, next="ask"), ask)
    plans = (Limits({"steps": 1}), Limits({"tokens": 1}), Limits())
    plain = play(pipeline, Setting())
    trace = play(pipeline, Setting(plans[0], stored=True, top_ups=plans[1:]))
    assert happened(trace, "budget_exceeded") == ["fan[turn]/turn", "big"]
    assert trace.meters["steps"] == plain.meters["steps"]


def test_a_stage_does_not_start_if_the_handler_stops_the_run_as_its_skip_is_denied():
    trace = play(graph(stage("a")), Setting(meddling=[("skip", 1, None), ("stop", 2, None)]))
    obey(trace, *ONE_RUN)
    assert (happened(trace, "skip_denied"), trace.attempts) == (["a"], [])
