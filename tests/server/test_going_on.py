"""Runs that sleep, ask and are retried, over HTTP."""

import time

import pytest

from tests.server.deployment import CANARY, at_once, counters, eventually
from tests.server.graphs import chain, each, put, spend, stage, wait


def sleep(length):
    return {"type": "sleep", "for": length}


def started(client, graph, **body):
    return client.ok("POST", "/api/run", 201, json={"pipeline": graph, "wait": 60, **body})["state"]


def test_a_sleeping_run_is_a_row_that_holds_no_place_and_costs_no_time(server):
    client, before = server.client("single"), time.time()
    asleep = started(client, chain(sleep("3d")))
    assert (asleep["status"], asleep["requests"], asleep["waiting_for"]) == ("waiting", [], None)
    assert before <= asleep["due"] - 3 * 86_400 <= time.time()

    run_id = client.start(chain(spend(reserve=1), sleep(1.5), spend(reserve=1)))
    state = client.until(run_id, outcome="completed")
    times = {event["type"]: event for event in client.events(run_id)}
    assert times["sleep_completed"]["timestamp"] >= times["sleep_started"]["payload"]["deadline"]
    assert state["meters"]["seconds"] < 1.5 and state["due"] is None
    assert list(server.starts(run_id).values()) == [1, 1]
    assert client.control(asleep["id"], "stop")["status"] == "stopped"


def test_a_sleep_of_under_a_second_is_busy_time(client):
    state = started(client, chain(sleep(0.3), sleep(0.3)))
    assert state["outcome"] == "completed" and state["meters"]["seconds"] > 0.4
    assert "waiting" not in [event["type"] for event in client.events(state["id"])]


def test_a_retry_does_only_what_is_left(server, client):
    item = spend(reserve=2, **{"fail.$": "vars.item == 2", "mended": (mended := server.gate())[0]})
    failed = started(client, each("[0, 1, 2, 3]", item, mode="sequential"))
    run_id = failed["id"]
    assert (failed["status"], failed["can_retry"]) == ("failed", True)
    assert client.ok("GET", "/api/runs?outcome=failed")["runs"][0]["can_retry"]
    client.ok("POST", f"/api/run/{run_id}/control", 409, json={"action": "continue"})

    assert client.control(run_id, "retry")["error"] is None or client.state(run_id)["can_retry"]
    assert client.settled(run_id)["can_retry"]
    mended[1]()
    assert client.control(run_id, "breakpoints", nodes=["end"])["breakpoints"] == ["end"]
    client.control(run_id, "retry")
    client.until(run_id, waiting=True, node="end")
    client.control(run_id, "resume")
    state = client.settled(run_id)
    assert (state["outcome"], state["error"], state["can_retry"]) == ("completed", None, False)
    assert list(server.starts(run_id).values()) == [1, 1, 3, 1]
    assert server.billed(run_id) == pytest.approx(counters(state))
    assert state["meters"]["tokens"] == 12
    client.ok("POST", f"/api/run/{run_id}/control", 409, json={"action": "retry"})


def test_a_request_says_what_it_asks_and_shows(client):
    asking = wait(**{"prompt.$": "'Pay ' + string(vars.sum) + '?'", "show": ["sum", "note"]})
    state = started(client, chain(put("sum", "12"), asking), vars={"note": "n" * 999, "x": 1})
    (request,) = state["requests"]
    assert (request["prompt"], request["shown"]) == ("Pay 12?", {"sum": 12, "note": "n" * 999})
    assert client.ok("GET", "/api/runs")["runs"][0]["questions"] == state["questions"] == 1


@pytest.mark.parametrize("asker", ["wait node", "stage"])
def test_the_losers_of_a_race_are_told_who_answered_what(server, client, asker):
    is_node = asker == "wait node"
    node = wait(input="reply", outputs={"text": "t"}) if is_node else stage("Ask", {"text": "t"})
    run_id = client.start(chain(node))
    (request,) = eventually(lambda: client.state(run_id)["requests"])
    assert "answered" not in client.answer(run_id, "other", {}).json()
    people = [server.client(tenant=client.tenant, role="approver") for _ in range(6)]

    def answer(n):
        named = {"request_id": request["id"]} if n % 2 else {}
        return people[n].answer(run_id, "reply", {"text": str(n)}, **named)

    replies = at_once(6, answer)
    (won,) = [n for n, reply in enumerate(replies) if reply.status_code == 200]
    client.until(run_id, outcome="completed")
    (record,) = client.ok("GET", f"/api/run/{run_id}/answers")["answers"]
    assert (record.pop("number"), record["payload"]) == (1, {"text": str(won)})
    assert [r.json()["answered"] for r in [*replies, answer(0)] if r.is_error] == [record] * 6
    (event,) = [event for event in client.events(run_id) if event["type"] == "user_input"]
    assert record["by"] and event["payload"]["by"] == record["by"]


def test_the_record_of_answers_is_paged_and_keeps_no_secret(client):
    run_id = started(client, chain(wait(), wait(), wait()))["id"]
    for ok in (True, CANARY, "x" * 20_000):
        assert client.answer(run_id, "approval", {"ok": ok}).status_code == 200
        client.settled(run_id)
    first = client.ok("GET", f"/api/run/{run_id}/answers?limit=2")
    rest = client.ok("GET", f"/api/run/{run_id}/answers?cursor={first['next']}")
    payloads = [answer.get("payload") for answer in first["answers"] + rest["answers"]]
    assert (payloads, rest["next"]) == ([{"ok": True}, None, None], None)


def test_a_start_waits_no_longer_than_it_is_told_to(server, client):
    gate, open_gate = server.gate()
    state = started(client, chain(spend(gate=gate)), wait=0.1)
    assert state["status"] == "running"
    open_gate()
    assert started(client, chain(put("a", "1"), artifacts=["a"]))["artifacts"] == {"a": 1}


def test_runs_are_listed_by_outcome_name_and_time(client):
    done = started(client, chain(), name="digest")
    failed = started(client, chain(spend(fail=True)), name="digest")
    asked = started(client, chain(wait()))
    assert (done["name"], done["version"]) == ("digest", None)

    def listed(**query):
        return [run["id"] for run in client.ok("GET", "/api/runs", params=query)["runs"]]

    assert listed(outcome="completed") == [done["id"]]
    assert listed(name="digest") == [failed["id"], done["id"]]
    assert listed(since=failed["created"]) == [asked["id"], failed["id"]]
    assert listed(since=failed["created"], until=asked["created"]) == [failed["id"]]
