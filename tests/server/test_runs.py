"""Starting runs, and what their state says."""

import pytest

from tests.server.deployment import CANARY, at_once, counters, eventually
from tests.server.graphs import chain, each, put, spend, stage


def test_a_run_is_stored_at_once_and_ends_with_its_result(server, client):
    graph = chain(put("twice", "vars.n * 2"), spend(reserve=9, charge=4), artifacts=["twice"])
    started = client.ok(
        "POST", "/api/run", 201, json={"pipeline": graph, "vars": {"n": 21}, "x": 1}
    )
    first = started["state"]
    assert (first["status"], first["vars"]) == ("running", {"n": 21})

    state = client.settled(started["id"])
    assert state.keys() == first.keys()
    assert (state["status"], state["outcome"], state["queued"]) == ("finished", "completed", False)
    assert (state["result"], state["artifacts"]) == ({"ok": True}, {"twice": 42})
    assert (state["vars"], state["node"], state["error"]) == ({"n": 21, "twice": 42}, "end", None)
    assert (state["meters"]["steps"], state["meters"]["tokens"]) == (4, 4)
    assert (state["limits"]["steps"], state["limits"]["peak_expression_cost"]) == (100_000, 200_000)
    assert server.billed(state["id"]) == pytest.approx(counters(state))
    source = client.ok("GET", f"/api/run/{state['id']}/pipeline")
    assert source == {"pipeline": graph, "vars": {"n": 21}}


def test_a_failed_run_names_its_node_and_is_billed(server, client):
    state = client.run(chain(put("a", "1"), spend(reserve=9, fail=True)))
    assert (state["status"], state["outcome"]) == ("failed", "failed")
    assert (state["error"], state["node"]) == ("RuntimeError: asked to fail", "n2")
    assert state["vars"] == {"a": 1}
    assert server.billed(state["id"]) == pytest.approx(counters(state))
    query = "SELECT path, stage, amount, charged FROM stageflow_ledger WHERE run_id = :id"
    assert server.rows(f"{query} AND meter = 'tokens'", id=state["id"]) == [("n2", "Spend", 9, 0)]


def test_a_terminal_cannot_forge_a_budget_stop(client):
    graph = chain()
    graph["nodes"][-1]["result"] = {"status": "budget_exceeded"}
    state = client.run(graph)
    assert (state["outcome"], state["can_continue"]) == ("completed", False)
    assert client.post(f"/api/run/{state['id']}/control", json={"action": "continue"}).is_error


def test_a_budget_stop_goes_on_under_a_larger_plan_without_paying_twice(server):
    basic = server.client("basic")
    state = basic.run(chain(spend(reserve=60), spend(reserve=60)))
    assert (state["status"], state["outcome"], state["node"]) == (
        "finished",
        "budget_exceeded",
        "n2",
    )
    stop = {"status": "budget_exceeded", "meter": "tokens", "limit": 100, "spent": 120}
    assert (state["result"], state["can_continue"]) == (stop, False)

    run_id, pro = state["id"], server.client("pro", basic.tenant)
    assert pro.state(run_id)["can_continue"]
    assert pro.control(run_id, "continue")["plan"] == "pro"
    state = pro.settled(run_id)
    assert (state["outcome"], state["meters"]["tokens"]) == ("completed", 120)
    assert list(server.starts(run_id).values()) == [1, 1]
    assert server.billed(run_id) == pytest.approx(counters(state))
    closings = [event["outcome"] for event in pro.events(run_id) if event["type"] == "finished"]
    assert closings == ["budget_exceeded", "completed"]


def test_a_run_is_not_continued_on_a_plan_that_refuses_its_graph(server):
    client = server.client("monthly")
    state = client.run(each("[1, 2, 3]", spend(reserve=300)))
    assert (state["result"]["scope"], state["node"]) == ("month", "body")
    (stop,) = (e for e in client.events(state["id"]) if e["type"] == "budget_exceeded")
    assert state["path"] == stop["path"]
    url, body = f"/api/run/{state['id']}/control", {"action": "continue"}
    assert server.client("pro", client.tenant).state(state["id"])["can_continue"]
    basic = server.client("basic", client.tenant)
    assert not basic.state(state["id"])["can_continue"]
    assert "'map'" in basic.ok("POST", url, 400, json=body)["error"]
    assert client.state(state["id"]) == state


def test_the_default_limits_end_work_that_the_plan_leaves_unbounded(one_process):
    squared = put("n", "size(vars.items.map(a, vars.items.map(b, a + b)))")
    stop = one_process.client().run(chain(squared), vars={"items": list(range(1000))})["result"]
    assert (stop["meter"], stop["limit"]) == ("expression_cost", 200_000)


def test_a_graph_outside_the_plan_is_refused_with_every_problem(server):
    client = server.client("basic")
    refusal = client.ok("POST", "/api/run", 400, json={"pipeline": each("[1]", stage("Ask"))})
    assert refusal["error"].split("; ") == [
        "PipelineValidationError: Pipeline validation failed: "
        "n1: node type 'map' is not allowed by the policy",
        "body: stage 'Ask' is not allowed by the policy",
    ]
    assert [problem["node"] for problem in refusal["problems"]] == ["n1", "body"]
    assert client.ok("GET", "/api/runs")["runs"] == []


def test_only_the_token_decides_the_plan(server):
    client = server.client("basic")
    client.ok("POST", "/api/run", 403, json={"pipeline": chain(), "plan": "pro"})
    assert client.run(chain(), plan="basic")["plan"] == "basic"


def test_a_browsers_secret_is_never_stored(client):
    body = {"pipeline": chain(), "vars": {"KEY": "sk-1"}, "secrets": {"names": ["KEY"]}}
    assert "'KEY' is a secret" in client.ok("POST", "/api/run", 400, json=body)["error"]
    assert client.ok("GET", "/api/runs")["runs"] == []


def test_twenty_starts_with_one_key_make_one_run(server, client):
    def start(_, seconds=0, caller=client):
        body = {"pipeline": chain(spend(seconds=seconds))}
        return caller.post("/api/run", json=body, headers={"Idempotency-Key": "order-17"})

    responses = at_once(20, start)
    assert {response.status_code for response in responses} == {201}
    (run_id,) = {response.json()["id"] for response in responses}
    client.settled(run_id)
    assert [run["id"] for run in client.ok("GET", "/api/runs")["runs"]] == [run_id]
    assert len(server.trace("start", run_id)) == 1
    assert start(0, seconds=1).status_code == 409
    assert start(0, caller=server.client()).json()["id"] != run_id


def test_runs_past_the_cap_queue_and_then_are_refused(server):
    client, (gate, open_gate) = server.client("basic"), server.gate()
    graph = chain(spend(gate=gate))
    responses = at_once(8, lambda _: client.post("/api/run", json={"pipeline": graph}))
    assert sorted(response.status_code for response in responses) == [201] * 3 + [429] * 5
    assert {r.headers["Retry-After"] for r in responses if r.status_code == 429} == {"1"}
    assert server.client("basic").run(chain())["outcome"] == "completed"

    eventually(lambda: server.starts(*(r.json()["id"] for r in responses if r.is_success)))
    runs = client.ok("GET", "/api/runs", params={"status": "running"})["runs"]
    assert sorted(run["queued"] for run in runs) == [False, True, True]
    stopped = next(run["id"] for run in runs if run["queued"])
    assert client.control(stopped, "stop")["status"] == "stopped"
    open_gate()
    statuses = [client.settled(run["id"])["status"] for run in runs]
    assert sorted(statuses) == ["finished", "finished", "stopped"]
    assert client.run(chain())["outcome"] == "completed"
    assert not server.starts(stopped)
    assert [event["type"] for event in client.events(stopped)] == ["session_stopped", "finished"]


def test_continuing_a_run_needs_room_in_the_queue_too(server):
    client, (gate, open_gate) = server.client("basic"), server.gate()
    short = server.client("monthly", client.tenant).run(chain(spend(reserve=701)))["id"]
    client = server.client("basic", client.tenant)
    ids = [client.start(chain(spend(gate=gate))) for _ in range(3)]
    client.ok("POST", f"/api/run/{short}/control", 429, json={"action": "continue"})
    open_gate()
    client.settled(ids[0])
    client.control(short, "continue")


def test_runs_are_listed_newest_first_in_pages(client):
    ids = [client.run(chain(spend(fail=place == 2)))["id"] for place in range(5)]
    first = client.ok("GET", "/api/runs", params={"limit": 3})
    second = client.ok("GET", "/api/runs", params={"limit": 3, "cursor": first["next"]})
    assert [run["id"] for run in first["runs"] + second["runs"]] == ids[::-1]
    assert second["next"] is None
    (failed,) = client.ok("GET", "/api/runs", params={"status": "failed"})["runs"]
    assert failed.items() <= client.state(ids[2]).items()


def test_what_json_or_a_database_cannot_carry_is_spelled_out(server, client):
    state = client.run(chain(stage("Odd", {"value": "v"})))
    assert state["vars"] == {"v": [None, "AP8=", "nul \0 half \ud800"]}
    assert server.billed(state["id"])[r"odd\x00\ud800"] == 3
    (odd,) = (event for event in client.events(state["id"]) if event["type"] == "odd")
    assert odd["payload"] == {"ratio": None}


def test_a_secret_in_a_stages_error_is_nowhere(server, client):
    handler = {"error_equals": ["*"], "next": "handle", "result_var": "caught"}
    graph = chain({"type": "try", "body": "leak", "except": [handler]}, stage("Leak"))
    graph["nodes"] += [{"id": "leak", **stage("Leak")}, {"id": "handle", **put("seen", "true")}]
    state = client.run(graph)
    assert state["error"].startswith("ConnectionError: refused the key ")
    assert state["vars"]["caught"]["message"].startswith("refused the key ")

    # The journal of an ended run is deleted, so look at that of one that waits too.
    graph["nodes"][2] = {"id": "n2", "type": "wait", "input": "go", "next": "end"}
    waiting = client.run(graph)
    assert waiting["status"] == "waiting"
    seen = [state, waiting, client.events(state["id"]), client.events(waiting["id"])]
    seen += [client.get("/api/runs").text, *(process.output for process in server.processes)]
    dump = str(server.every_row())
    assert "refused the key" in dump
    assert CANARY not in f"{seen}{dump}"
    assert client.token not in dump
