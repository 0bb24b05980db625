"""What one tenant can make the server keep or do at once, and which plan it is held to."""

from functools import partial

import pytest

from stageflow.server.db import runs
from stageflow.server.db.changes import Changes
from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, each, put, spend, stage, wait


def test_a_timeout_goes_on_under_a_plan_that_the_tenant_still_has(server, client):
    gate, open_gate = server.gate()
    graph = chain(spend(gate=gate), wait(timeout=1, on_timeout="n3"), spend(reserve=701))
    run_id = client.start(graph)
    eventually(lambda: server.starts(run_id))
    moved = server.client("monthly", client.tenant)
    open_gate()
    state = moved.until(run_id, status="finished")
    # A worker so slow that the wait ran out in its hands never queued the run again.
    was_queued = "waiting" in [event["type"] for event in moved.events(run_id)]
    assert state["outcome"] == ("budget_exceeded" if was_queued else "completed")


def test_an_edit_outlasts_a_budget_stop(server):
    client = server.client("monthly")
    run_id = client.run(chain(wait(), spend(reserve=1), put("b", "vars.a")))["id"]
    client.ok("POST", f"/api/run/{run_id}/vars", json={"set": {"a": 5}})
    client.run(chain(spend(charge=700)))
    client.answer(run_id, "approval", {"ok": True})
    client.until(run_id, outcome="budget_exceeded")
    upgraded = server.client("large", client.tenant)
    upgraded.control(run_id, "continue")
    assert upgraded.until(run_id, outcome="completed")["vars"]["b"] == 5


def test_edits_that_wait_are_counted_together(client):
    edit = partial(client.ok, "POST", f"/api/run/{client.run(chain(wait()))['id']}/vars")
    edit(200, json={"set": {f"v{n}": 0 for n in range(600)}})
    assert "at most 1,000" in edit(400, json={"drop": [f"w{n}" for n in range(401)]})["error"]


@pytest.mark.parametrize("asker", [wait(input="reply", outputs={}), stage("Ask")])
def test_an_answer_too_deep_for_its_event_is_refused(client, asker):
    payload = {"text": "deep", "more": []}
    for _ in range(198):
        payload["more"] = [payload["more"]]
    run_id = client.start(chain(asker))
    eventually(lambda: client.state(run_id)["requests"])
    assert client.answer(run_id, "reply", payload).status_code == 400
    assert client.control(run_id, "stop")["status"] == "stopped"


def test_a_journal_past_its_plan_stops_the_run_until_it_has_a_larger_one(server):
    client = server.client("forgetful")
    state = client.run(chain(*[spend(reserve=1)] * 40))
    assert (state["result"]["meter"], state["result"]["limit"]) == ("journal_bytes", 2000)
    assert not state["can_continue"]
    upgraded = server.client("pro", client.tenant)
    assert upgraded.state(state["id"])["can_continue"]
    upgraded.control(state["id"], "continue")
    assert upgraded.until(state["id"], outcome="completed")["meters"]["tokens"] == 40


def test_a_suspension_logs_only_the_oldest_requests(client):
    state = client.run(each(str(list(range(30))), wait()))
    (event,) = [e for e in client.events(state["id"]) if e["type"] == "session_suspended"]
    assert (len(state["requests"]), event["payload"]["requests"]) == (30, state["requests"][:10])


def test_saved_pipelines_have_a_total(tmp_path, database_url):
    with Deployment(tmp_path, database_url, pipelines__MAX_BYTES=10_000) as deployment:
        deployment.serve()
        client, body = deployment.client(), {"pipeline": chain(put("a", repr("x" * 3000)))}
        codes = [client.put("/api/pipelines/p", json=body).status_code for _ in range(3)]
        assert codes == [201, 200, 413]
        deployment.client().ok("PUT", "/api/pipelines/p", 201, json=body)
        assert client.delete("/api/pipelines/p").status_code == 204
        client.ok("PUT", "/api/pipelines/q", 201, json=body)


def test_tenants_take_turns_at_timing_out(deployment):
    def overdue(tenant, deadline):
        state = runs.State()
        return runs.Run(runs.new_id(), tenant, "pro", state, status="waiting", deadline=deadline)

    def store(connection):
        changes = Changes(connection, ["busy", "small"])
        for run in [*backlog, late]:
            changes.add(run, runs.Source("{}", "{}"), None)
        changes.write()

    backlog, late = [overdue("busy", n + 1) for n in range(300)], overdue("small", 1000)
    deployment.records.database.write(store)
    first = deployment.records.database.read(runs.due)[:2]
    assert set(first) == {("busy", backlog[0].id), ("small", late.id)}
