"""The event stream."""

from itertools import islice

from tests.server.deployment import Deployment, at_once
from tests.server.graphs import chain, each, loop, put, spend, stage, wait


def test_the_log_holds_engine_and_debugger_events_and_closes_with_the_result(client):
    run_id = client.start(chain(spend(reserve=5, charge=2), put("a", "1"), artifacts=["a"]))
    events = client.events(run_id)
    state = client.state(run_id)
    assert state["status"] == "finished"
    assert [event["index"] for event in events] == list(range(state["events"]))
    entered = [event["node"] for event in events if event["type"] == "node_enter"]
    assert entered == ["start", "n1", "n2", "end"]
    (charged,) = (event for event in events if event["type"] == "stage_charged")
    assert charged.keys() == {"index", "type", "node", "session", "path", "payload", "timestamp"}
    paid = {"stage": "Spend", "tokens": 2, "cost": 0.000004}
    assert (charged["payload"], charged["session"]) == (paid, run_id)
    closing = {"type": "finished", "status": "finished", "result": {"ok": True}, "vars": {"a": 1}}
    assert events[-1].items() >= {**closing, "artifacts": {"a": 1}}.items()


def test_a_failure_closes_the_stream(client):
    last = client.events(client.start(chain(stage("FailStage", message="no"))))[-1]
    assert (last["type"], last["error"], last["node"]) == ("failed", "RuntimeError: no", "n1")


def test_a_stream_dropped_after_each_index_rejoins_with_no_gap_or_repeat(client):
    run_id = client.start(chain(put("a", "1"), *[spend(seconds=0.1)] * 3, put("b", "2")))
    pieces = []
    while not pieces or pieces[-1]["type"] != "finished":
        stream = client.follow(run_id, **{"from": len(pieces)})
        pieces.append(next(stream))
        stream.close()
    whole = client.events(run_id)
    assert pieces == whole
    for index in range(len(whole) - 1):
        assert client.events(run_id, headers={"Last-Event-ID": str(index)}) == whole[index + 1 :]
    last = {"Last-Event-ID": str(len(whole) - 1)}
    assert client.get(f"/api/run/{run_id}/events", headers=last).status_code == 204


def test_events_come_while_the_run_works(server, client):
    gate, open_gate = server.gate()
    stream = client.follow(client.start(chain(spend(gate=gate))))
    assert any(event["type"] == "stage_started" for event in stream)
    open_gate()
    assert list(stream)[-1]["type"] == "finished"


def test_deltas_rebuild_the_same_frames_from_any_index(client):
    graph = each("[1, 2, 3]", {**spend(seconds=0.01), "consume": ["gone"]})
    run_id = client.start(graph, vars={"long": "x" * 500, "gone": 1})
    whole = client.events(run_id)
    for first in (0, 9):
        rebuilt, frame = client.events(run_id, frames="delta", **{"from": first}), None
        assert sum("vars" in event for event in rebuilt) == 2  # the first frame, and `finished`
        for event in rebuilt:
            if "set" in event:
                dropped = event.pop("drop")
                merged = {**frame, **event.pop("set")}
                event["vars"] = {name: v for name, v in merged.items() if name not in dropped}
            frame = event.get("vars", frame)
        assert rebuilt == whole[first:]


def test_a_delta_after_a_wait_holds_only_what_changed(client):
    graph = chain(wait(), {**put("a", "1"), "consume": ["gone"]})
    run_id = client.run(graph, vars={"kept": "x" * 500, "gone": 1})["id"]
    client.answer(run_id, "approval", {"ok": True})
    events = client.events(run_id, frames="delta")
    deltas = [(e["set"], e["drop"]) for e in events if e.get("set") or e.get("drop")]
    assert deltas == [({"approved": True}, []), ({"a": 1}, ["gone"])]
    assert events[-1]["vars"] == {"kept": "x" * 500, "approved": True, "a": 1}


def test_a_log_of_several_waits_is_the_same_from_any_index(client):
    changes = {**put("a", "1"), "consume": ["gone"]}
    graph = chain(wait(), changes, wait(), put("gone", "2"), wait(), put("a", "3"))
    run_id = client.run(graph, vars={"kept": "x" * 500, "gone": 1})["id"]
    for _ in range(3):
        client.answer(run_id, "approval", {"ok": True})
        client.settled(run_id)
    whole = client.events(run_id)
    assert whole[-1]["vars"] == {"kept": "x" * 500, "approved": True, "a": 3, "gone": 2}
    for first in range(len(whole)):
        assert client.events(run_id, **{"from": first}) == whole[first:]


def test_a_large_variable_is_stored_once_however_often_it_is_seen(server, client):
    call = {"type": "subpipeline", "subpipeline_id": "child"}
    graph = {**chain(*[call] * 20, wait(), *[call] * 20), "subpipelines": {"child": chain()}}
    run_id = client.run(graph, vars={"large": "x" * 100_000})["id"]
    client.answer(run_id, "approval", {"ok": True})
    assert client.settled(run_id)["vars"]["large"] == "x" * 100_000
    size = "SELECT sum(length({})) FROM stageflow_{} WHERE run_id = :id"
    ((lines,),) = server.rows(size.format("lines", "events"), id=run_id)
    ((values,),) = server.rows(size.format("data", "values"), id=run_id)
    assert values == 100_002 and lines < 100_000


def test_many_clients_follow_one_run(client):
    run_id = client.start(chain(*[spend(seconds=0.05)] * 5))
    first, *others = at_once(10, lambda _: client.events(run_id))
    assert all(other == first for other in others)


def test_a_full_log_has_a_marker_and_still_closes(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, events__MAX_EVENTS=50) as deployment:
        deployment.serve()
        client = deployment.client()
        run_id = client.start(loop(100), vars={"long": "x" * 500})
        events = client.events(run_id)
        assert [event["index"] for event in events] == list(range(52))
        assert [event["type"] for event in islice(events, 50, None)] == [
            "events_truncated",
            "finished",
        ]
        assert events[-1]["vars"] == client.state(run_id)["vars"] == {"n": 100, "long": "x" * 500}
