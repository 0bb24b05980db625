"""The debugger and answers, over HTTP."""

import time

import pytest

from tests.server.deployment import Deployment, at_once, counters, eventually
from tests.server.graphs import chain, each, put, spend, stage, wait


def test_stepping_and_editing(client):
    graph = chain(put("a", "1"), put("b", "vars.a + 1"), put("c", "3"))
    run_id = client.start(graph, mode="step", vars={"unwanted": 0})
    assert client.until(run_id, waiting=True, node="start")["status"] == "running"
    client.control(run_id, "step", count=2)
    assert client.until(run_id, waiting=True, node="n2")["vars"] == {"unwanted": 0, "a": 1}

    edit = {"set": {"a": 10}, "drop": ["unwanted"]}
    assert client.ok("POST", f"/api/run/{run_id}/vars", json=edit)["vars"] == {"a": 10}
    client.control(run_id, "step")
    assert client.until(run_id, waiting=True, node="n3")["vars"] == {"a": 10, "b": 11}
    assert client.control(run_id, "resume")["mode"] == "run"
    assert client.settled(run_id)["vars"] == {"a": 10, "b": 11, "c": 3}
    edits = [(e["type"], e["name"]) for e in client.events(run_id) if "name" in e]
    assert edits == [("var_set", "a"), ("var_dropped", "unwanted")]


def test_an_edit_of_the_wrong_type_is_rejected_and_no_longer_shown(client):
    graph = {**chain(put("b", "1")), "variables": {"a": "int"}}
    run_id = client.start(graph, mode="step", vars={"a": 1})
    client.ok("POST", f"/api/run/{run_id}/vars", json={"set": {"a": "text"}})
    client.control(run_id, "step")
    assert client.until(run_id, waiting=True, node="n1")["vars"] == {"a": 1}
    assert client.control(run_id, "stop")["status"] == "stopped"
    assert [e["name"] for e in client.events(run_id) if e["type"] == "var_rejected"] == ["a"]


def test_breakpoints_pause_and_delay(server, client):
    gate, open_gate = server.gate()
    graph = chain(put("a", "1"), put("b", "2"), spend(gate=gate), put("c", "3"))
    run_id = client.start(graph, breakpoints=["n1"])
    client.until(run_id, waiting=True, node="n1")
    assert client.control(run_id, "breakpoints", nodes=["n2"])["breakpoints"] == ["n2"]
    assert client.control(run_id, "delay", delay=0.01)["delay"] == 0.01
    client.control(run_id, "resume")
    client.until(run_id, waiting=True, node="n2")
    client.control(run_id, "resume")
    eventually(lambda: server.starts(run_id))
    assert client.control(run_id, "pause")["mode"] == "step"
    open_gate()
    assert "c" not in client.until(run_id, waiting=True, node="n4")["vars"]
    client.control(run_id, "stop")


def test_commands_to_a_queued_run_wait_for_its_worker(server):
    client, (gate, open_gate) = server.client("basic"), server.gate()
    client.until(client.start(chain(spend(gate=gate))), queued=False)
    run_id = client.start(chain(put("b", "vars.a"), put("c", "1")))
    client.control(run_id, "step", count=2)
    state = client.ok("POST", f"/api/run/{run_id}/vars", json={"set": {"a": 7}})
    assert (state["queued"], state["mode"], state["vars"]) == (True, "step", {"a": 7})
    open_gate()
    assert client.until(run_id, waiting=True, node="n2")["vars"] == {"a": 7, "b": 7}
    client.control(run_id, "stop")


def test_stop_ends_a_run_before_its_first_node(server, client):
    run_id = client.start(chain(spend()), mode="step")
    client.until(run_id, waiting=True)
    state = client.control(run_id, "stop")
    assert (state["status"], state["result"]) == ("stopped", {"result": "stopped"})
    assert not server.starts(run_id)


def test_stop_cancels_a_stage_and_settles_it(server):
    client = server.client("monthly")
    run_id = client.start(chain(spend(reserve=40, gate=server.gate()[0])))
    eventually(lambda: server.starts(run_id))
    eventually(lambda: client.usage()["tokens"]["held"] == 40)
    state = client.control(run_id, "stop")
    assert (state["status"], state["meters"]["tokens"]) == ("stopped", 40)
    assert (client.usage()["tokens"]["spent"], client.usage()["tokens"]["held"]) == (40, 0)


def test_control_is_harmless_on_an_ended_run(client):
    state = client.run(chain())
    for action in ("step", "resume", "pause", "stop", "delay", "breakpoints"):
        assert client.control(state["id"], action, delay=1) == state
    client.ok("POST", f"/api/run/{state['id']}/vars", 409, json={"set": {"a": 1}})
    assert client.answer(state["id"], "approval", {}).status_code == 409


def test_a_waiting_run_takes_one_good_answer(server, client):
    state = client.run(chain(spend(charge=1), wait(), spend(charge=2), artifacts=["approved"]))
    run_id, (request,) = state["id"], state["requests"]
    assert (state["status"], state["outcome"]) == ("waiting", "waiting")
    assert state["waiting_for"] == {"node": "n2", "input": "approval", "deadline": None}
    before = client.events(run_id)
    assert before[-1].items() >= {"type": "waiting", **state["waiting_for"]}.items()

    assert client.answer(run_id, "other", {"ok": True}).status_code == 409
    assert client.answer(run_id, "approval", {"ok": True}, request_id="x").status_code == 409
    assert client.answer(run_id, "approval", {"not_ok": 1}).status_code == 400
    assert client.state(run_id) == state
    assert client.answer(run_id, "approval", {"ok": 1}, request_id=request["id"]).status_code == 200

    after = client.events(run_id)  # live again at once, so this does not close at `waiting`
    assert after[: len(before)] == before and after[-1]["artifacts"] == {"approved": 1}
    entered = [event["node"] for event in after if event["type"] == "node_enter"]
    assert entered == ["start", "n1", "n2", "n3", "end"]
    assert server.billed(run_id) == pytest.approx(counters(client.state(run_id)))
    steps = "SELECT amount FROM stageflow_ledger WHERE run_id = :id AND meter = 'steps' ORDER BY id"
    assert server.rows(steps, id=run_id) == [(3,), (2,)]


@pytest.mark.parametrize("asker", ["wait node", "stage"])
def test_of_ten_racing_answers_one_wins(client, asker):
    is_node = asker == "wait node"
    node = wait(input="reply", outputs={"text": "t"}) if is_node else stage("Ask", {"text": "t"})
    run_id = client.start(chain(node))
    eventually(lambda: client.state(run_id)["requests"])
    assert client.answer(run_id, "reply", {"wrong": 1}).status_code == 400
    codes = at_once(10, lambda n: client.answer(run_id, "reply", {"text": str(n)}).status_code)
    assert sorted(codes) == [200] + [409] * 9
    assert client.until(run_id, status="finished")["vars"] == {"t": str(codes.index(200))}


def test_each_pass_of_a_map_takes_its_own_answer_in_any_order(client):
    state = client.run(each("[0, 1, 2, 3, 4, 5, 6, 7]", wait(), collect=["approved"]))
    # Listed oldest first, and a pass that has to give way asks after those behind it.
    run_id, requests = state["id"], sorted(state["requests"], key=lambda request: request["path"])

    def answer(place):
        return client.answer(run_id, "approval", {"ok": place}, request_id=requests[place]["id"])

    assert [response.status_code for response in at_once(8, answer)] == [200] * 8
    assert client.until(run_id, status="finished")["vars"]["approved"] == list(range(8))


def test_an_answer_may_come_while_another_branch_works(server, client):
    gate, open_gate = server.gate()
    graph = chain({"type": "parallel", "branches": ["ask", "work"]})
    graph["nodes"] += [{"id": "ask", **wait()}, {"id": "work", **spend(gate=gate)}]
    run_id = client.start(graph)
    eventually(lambda: client.state(run_id)["requests"])
    assert client.answer(run_id, "approval", {"ok": True}).json()["requests"] == []
    open_gate()
    assert client.settled(run_id)["vars"] == {"approved": True}


def test_a_waiting_run_can_be_edited_and_stopped(client):
    edited, stopped = (client.run(chain(wait(), put("b", "vars.a")))["id"] for _ in range(2))
    client.ok("POST", f"/api/run/{edited}/vars", json={"set": {"a": 5}})
    client.answer(edited, "approval", {"ok": True})
    assert client.settled(edited)["vars"]["b"] == 5
    state = client.control(stopped, "stop")
    assert (state["status"], state["requests"], state["waiting_for"]) == ("stopped", [], None)
    assert client.answer(stopped, "approval", {"ok": True}).status_code == 409
    assert client.events(stopped)[-1]["status"] == "stopped"


def test_a_waiting_run_holds_no_slot_and_its_answer_outlasts_the_queue(server):
    client, (gate, open_gate) = server.client("single"), server.gate()
    graph = chain(wait(timeout=4, on_timeout="end"))
    waiting = client.run(graph)
    past_deadline = time.time() + 4.1
    blocker = client.start(chain(spend(gate=gate)))
    eventually(lambda: server.starts(blocker))
    response = client.answer(waiting["id"], "approval", {"ok": True})
    time.sleep(max(0, past_deadline - time.time()))
    open_gate()
    # On a machine so slow that the answer was itself late, it must have been refused.
    expected = {"approved": True} if response.status_code == 200 else {}
    assert client.until(waiting["id"], status="finished")["vars"] == expected


def test_a_run_idle_in_the_debugger_is_stopped(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, segment__IDLE_SECONDS=0.5) as deployment:
        deployment.serve()
        client = deployment.client()
        assert client.run(chain(), mode="step")["result"] == {"result": "stopped", "reason": "idle"}
        assert client.run(chain(spend(seconds=2)))["status"] == "finished"


def test_a_wide_frame_is_shown_whole(client):
    frame = {f"v{n}": n for n in range(500)}
    graph = chain(spend(), {**put("v1", "'new'"), "consume": ["v0"]}, wait(), wait())
    state = client.run(graph, vars=frame)
    run_id, expected = state["id"], {**frame, "v1": "new"}
    del expected["v0"]
    assert state["vars"] == expected
    client.answer(run_id, "approval", {"ok": True})
    expected["approved"] = True
    assert client.settled(run_id)["vars"] == expected
    assert client.control(run_id, "stop")["vars"] == client.events(run_id)[-1]["vars"] == expected
