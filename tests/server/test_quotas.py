"""Monthly quotas on what the engine itself counts, and what a used-up month still lets through."""

import time

import pytest

from stageflow.server.db import ledger, runs
from tests.server.deployment import Deployment, counters, eventually
from tests.server.graphs import chain, each, put, spend, stage, wait
from tests.support.database_faults import locked


def eight_at_once(server, client, graph):
    gate, open_gate = server.gate()
    graph["nodes"][0]["next"] = "gate"
    graph["nodes"].append({"id": "gate", **spend(gate=gate), "next": "n1"})
    ids = [client.start(graph, vars={"items": [0] * 400}) for _ in range(8)]
    eventually(lambda: len(server.starts(*ids)) == 8)
    open_gate()
    return [client.settled(run_id) for run_id in ids]


@pytest.mark.parametrize("meter", ["steps", "iterations"])
def test_runs_at_once_never_pass_a_quota_on_a_count(server, meter):
    client = server.client(monthly={meter: 1000})
    states = eight_at_once(server, client, each("vars.items", put("a", "1"), mode="sequential"))
    assert 400 <= client.usage()[meter]["spent"] <= 1000
    assert client.usage()[meter]["spent"] == sum(s["meters"].get(meter, 0) for s in states)
    stops = [state["result"] for state in states if state["outcome"] != "completed"]
    assert {(stop["meter"], stop["scope"]) for stop in stops} == {(meter, "month")}


def test_a_quota_on_seconds_is_passed_by_at_most_a_second_for_each_run(server):
    client = server.client(monthly={"seconds": 2})
    ids = [client.start(chain(spend(seconds=60))) for _ in range(8)]
    states = [client.settled(run_id) for run_id in ids]
    assert {state["result"]["scope"] for state in states} == {"month"}
    assert 2 <= client.usage()["seconds"]["spent"] <= 2 + 8
    for state in states:
        assert server.billed(state["id"]) == pytest.approx(counters(state))


def test_a_used_up_quota_stops_only_work_that_needs_it(server):
    client = server.client(monthly={"tokens": 10})
    paid = client.run(chain(spend(reserve=10), wait()))["id"]
    assert client.answer(paid, "approval", {"ok": True}).status_code == 200
    assert client.settled(paid)["outcome"] == "completed"
    assert client.run(chain(put("free", "1")))["outcome"] == "completed"

    stopped = client.run(chain(spend(reserve=1)))
    usage = client.usage()
    assert (stopped["outcome"], stopped["can_continue"]) == ("budget_exceeded", False)
    client.ok("POST", f"/api/run/{stopped['id']}/control", 409, json={"action": "continue"})
    assert (client.state(stopped["id"]), client.usage()) == (stopped, usage)


def test_a_run_that_the_month_stopped_is_kept_until_a_week_after_it_turns(server, monkeypatch):
    client = server.client(monthly={"tokens": 10})
    done, stopped = (client.run(chain(spend(reserve=10)))["id"] for _ in range(2))
    turn = ledger.month_ends(ledger.month_of())

    def expired(days):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: turn + days * 86_400)
            found = server.records.database.read(lambda c: runs.expired(c, turn, 100_000))
        return {run_id for tenant, run_id in found if tenant == client.tenant}

    assert (expired(6.9), expired(7.1)) == ({done}, {done, stopped})


def test_a_slow_database_is_not_taken_for_a_used_up_month(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, quota___COUNT_PATIENCE_SECONDS=0.1) as deployment:
        deployment.serve()
        client = deployment.client(monthly={"iterations": 1000})
        run_id = client.start(each("[1, 2]", put("a", "1")), breakpoints=["start"], delay=0.5)
        client.until(run_id, waiting=True)
        client.control(run_id, "resume")
        with locked(sqlite_url):
            time.sleep(1.5)
        assert client.settled(run_id)["outcome"] == "completed"


def ask_beside(*others, **asking):
    """A stage that waits for a person, and beside it these."""
    names = [f"other{place}" for place in range(len(others))]
    graph = chain({"type": "parallel", "branches": ["ask", *names]})
    graph["nodes"].append({"id": "ask", **stage("Ask", **asking)})
    graph["nodes"] += [{"id": name, **node} for name, node in zip(names, others, strict=True)]
    return graph


ONE_AT_A_TIME = {"gauges": {"concurrency": 1}}


def test_a_stage_that_waits_for_a_quota_keeps_no_slot_from_the_one_that_holds_it(one_process):
    client = one_process.client(monthly={"tokens": 100}, limits=ONE_AT_A_TIME)
    run_id = client.start(ask_beside(spend(reserve=50), spend(reserve=30), reserve=80))
    eventually(lambda: client.state(run_id)["requests"])
    assert client.answer(run_id, "reply", {"text": "go"}).status_code == 200
    meters = client.until(run_id, outcome="completed")["meters"]
    assert (meters["tokens"], meters["peak_concurrency"]) == (80, 1)


def test_a_stage_that_a_new_plan_holds_back_keeps_no_slot_from_an_answered_one(one_process):
    client, (gate, open_gate) = one_process.client(limits=ONE_AT_A_TIME), one_process.gate()
    run_id = client.start(ask_beside(spend(gate=gate), spend()))
    eventually(lambda: one_process.starts(run_id))
    one_process.change_plan(client, limits=ONE_AT_A_TIME, prices={"tokens": "1"})
    next(event for event in client.follow(run_id) if event["type"] == "session_paused")
    open_gate()
    eventually(lambda: one_process.trace("end", run_id))
    assert client.answer(run_id, "reply", {"text": "go"}).status_code == 200
    assert client.until(run_id, outcome="completed")["meters"]["peak_concurrency"] == 1
