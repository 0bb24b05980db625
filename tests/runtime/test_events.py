"""Events, history, secrets, and the isolation of values."""

import copy
import json
import logging
import pickle
from datetime import UTC, datetime, timedelta

import pytest

import stageflow
from stageflow import Context
from tests.runtime.kit import end, guard, nap, payloads, put, retry, run, script, session, stage
from tests.support.graphs import graph, plan
from tests.support.virtual_time import run_virtual


def test_the_handler_and_the_history_tell_the_same_story():
    events = []
    document = graph(script("a", "end", hold=2), end("a"))
    result = run(document, None, {"event_handler": events.append}, a=nap(0))
    assert events == list(result.history)
    assert [event.type for event in events] == [
        *("session_started", "stage_started", "stage_charged", "stage_completed"),
        *("session_terminated", "session_completed"),
    ]
    assert abs(events[0].timestamp - datetime.now(UTC)) < timedelta(minutes=1)


def test_a_handler_that_raises_or_meddles_changes_nothing(caplog):
    def meddle(event):
        event.payload.clear()
        raise RuntimeError

    result = run(graph(put("a", "x", "1")), None, {"event_handler": meddle})
    assert payloads(result, "stage_started") == [{"stage": "SetValueStage"}]
    assert "an event handler raised" in caplog.text


def test_the_history_keeps_the_last_ten_thousand_events():
    result = run(graph(put("a", "x", "1", "a")), plan(steps=20_000))
    assert (len(result.history), result.history.dropped) == (10_000, 30_003)
    assert result.history[-2].type == "budget_exceeded"


def test_the_history_is_bounded_in_bytes():
    def chatter(stage):
        for number in range(100):
            stage.emit("blob", {"text": "x" * 1_000_000, "number": number})

    result = run(graph(script("a")), a=chatter)
    assert [payload["number"] for payload in payloads(result, "blob")] == list(range(93, 100))
    assert len(result.history) + result.history.dropped == 104


@pytest.mark.parametrize("type", ["stage_charged", "node_enter", "finished"])
def test_a_stage_cannot_forge_an_event(type):
    with pytest.raises(stageflow.StageContractError, match="may not emit"):
        run(graph(script("a")), a=lambda stage: stage.emit(type, {}))


def test_a_secret_reaches_no_frame_event_or_log(caplog):
    secret = "sk-c/an'ary\"я"

    def leak(stage):
        key = stage.secret("KEY")
        stage.emit("debug", {"headers": [{"auth": f"Bearer {key}"}]})
        raise KeyError(f"bad key {key}")

    document = graph(guard("g", "a", "b"), script("a", retry=[retry(2)]), script("b"))
    running = session(document, None, {"secrets": {"KEY": secret}}, a=leak, b=leak)
    with caplog.at_level(logging.INFO), pytest.raises(KeyError):
        run_virtual(running.run())
    told = f"{list(running.event_history)} {running.context} {caplog.text}"
    assert "sk-c" not in told and "Bearer ***" in told and "failed at 'g[except]/b'" in caplog.text


def test_a_stage_gets_the_hosts_services_and_only_the_secrets_that_were_given():
    options = {"services": {"db": 7}}
    assert (
        run(graph(script("a", out="x")), None, options, a=lambda s: s.services["db"]).context.vars[
            "x"
        ]
        == 7
    )
    with pytest.raises(stageflow.StageContractError, match="no secret 'KEY'"):
        run(graph(script("a")), a=lambda stage: stage.secret("KEY"))


def test_nothing_done_to_a_value_changes_a_frame():
    given, kept = {"rows": [[1]]}, [[2]]
    document = graph(
        stage("a", "RtScript", "end", "y", vars={"do": "a", "x": "x"}), end("x", "y", deep=[[3]])
    )

    def meddle(stage):
        stage.get_arguments()["x"]["rows"][0].append(0)
        with pytest.raises(TypeError, match="read-only"):
            stage.arguments["x"]["rows"][0].append(0)
        return kept

    running = session(document, a=meddle, x=given)
    given["rows"].clear()
    result = run_virtual(running.run())
    kept[0].clear()
    assert result.artifacts == {"x": {"rows": [[1]]}, "y": [[2]]}
    result.artifacts["y"][0].clear()
    result.context.get_var("y")[0].clear()
    assert result.context.vars["y"] == [[2]]


def test_a_context_is_a_value():
    context = Context({"xs": [1]})
    assert context.with_var("y", 2).without_var("xs") == Context({"y": 2})
    assert Context.from_dict(context.to_dict()) == context == pickle.loads(pickle.dumps(context))
    assert type(copy.deepcopy(context.vars["xs"])) is list


def test_a_value_that_nests_too_deeply_or_contains_itself_is_refused():
    deep, loop = [], []
    for _ in range(199):
        deep = [deep]
    loop.append(loop)
    assert run(graph(end("x")), plan(frame_bytes=999), x=deep).to_dict()["artifacts"] == {"x": deep}
    for value in ([deep], loop):
        with pytest.raises(stageflow.NestingError, match=r"vars\.x: .* 200 levels"):
            Context({"x": value})


def test_a_result_is_strict_json():
    frame = {"b": b"\xff", "d": timedelta(seconds=1.5), "n": float("nan"), "o": object()}
    report = json.loads(json.dumps(run(graph(end(*frame)), **frame).to_dict(), allow_nan=False))
    assert report["artifacts"] == {"b": "/w==", "d": "1.5s", "n": None, "o": "<object>"}


def test_a_session_names_an_argument_of_the_wrong_type():
    pipeline = stageflow.Pipeline.from_dict(graph(end()))
    with pytest.raises(TypeError, match="context must be a Context, not dict"):
        stageflow.Session("run", pipeline, {"x": 1})
