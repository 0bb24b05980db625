"""What one tenant can make the server keep or do at once, and which plan it is held to."""

from functools import partial

import pytest

from stageflow.server.db import runs
from stageflow.server.db.changes import Changes
from tests.server.deployment import eventually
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


def test_saved_pipelines_count_as_stored_bytes(server):
    client = server.client(max_stored_bytes=10_000)
    body = {"pipeline": chain(put("a", repr("x" * 3000)))}
    assert [client.put("/api/pipelines/p", json=body).status_code for _ in range(2)] == [201, 200]
    for method, url in (("PUT", "/api/pipelines/p"), ("POST", "/api/run")):
        assert "max_stored_bytes is 10,000" in client.ok(method, url, 413, json=body)["error"]
    server.client().ok("PUT", "/api/pipelines/p", 201, json=body)
    assert client.delete("/api/pipelines/p").status_code == 204
    client.ok("PUT", "/api/pipelines/q", 201, json=body)


def test_so_does_what_deleted_pipelines_leave_behind(one_process):
    client = one_process.client(max_stored_bytes=5_500)
    for name in "abcde":
        client.ok("PUT", f"/api/pipelines/{name}", 201, json={"pipeline": chain()})
        client.delete(f"/api/pipelines/{name}").raise_for_status()
    client.ok("PUT", "/api/pipelines/f", 413, json={"pipeline": chain()})


def large(name, *nodes, lists=10_000):
    """A graph that takes 160 bytes of memory for each of its `lists`."""
    return {**chain(*nodes), "metadata": {"name": name, "pad": [[]] * lists}}


def test_a_graph_too_large_for_the_tenants_memory_is_refused_on_every_road(one_process):
    client = one_process.client(max_memory_bytes=3_000_000)
    for route in ("POST /api/validate", "POST /api/run", "PUT /api/pipelines/p"):
        refused = client.ok(*route.split(), 413, json={"pipeline": large("a")})
        assert "this graph would take" in refused["error"]
    prose = {**chain(), "metadata": {"text": "Words with no marks " * 10_000}}
    assert client.run(prose)["outcome"] == "completed"


def test_runs_share_a_large_graph_and_take_turns_with_another(one_process):
    client, (gate, open_gate) = one_process.client(max_memory_bytes=8_000_000), one_process.gate()
    same = [client.start(large("a", spend(gate=gate))) for _ in range(2)]
    eventually(lambda: one_process.starts(*same).total() == 2)
    other = client.start(large("b", spend()))
    client.until(other, queued=True)
    assert client.run(chain())["outcome"] == "completed" and not one_process.starts(other)
    open_gate()
    client.until(other, outcome="completed")


def test_tenants_take_turns_at_timing_out(deployment):
    def overdue(tenant, deadline):
        state = runs.State()
        return runs.RunRecord(
            runs.new_id(), tenant, "pro", state, status="waiting", deadline=deadline
        )

    def store(connection):
        changes = Changes(connection, ["busy", "small"])
        for run in [*backlog, late]:
            changes.add(run, runs.Source("{}", "{}"), None)
        changes.write()

    backlog, late = [overdue("busy", n + 1) for n in range(300)], overdue("small", 1000)
    deployment.records.database.write(store)
    first = deployment.records.database.read(runs.due)[:2]
    assert set(first) == {("busy", backlog[0].id), ("small", late.id)}


def test_waiting_runs_have_a_number(server):
    client, body = server.client(max_waiting=2), {"pipeline": chain(wait())}
    first, _ = (client.run(chain(wait()))["id"] for _ in range(2))
    assert "max_waiting is 2" in client.ok("POST", "/api/run", 429, json=body)["error"]
    assert client.run(chain())["outcome"] == "completed"
    client.control(first, "stop")
    client.ok("POST", "/api/run", 201, json=body)


def test_runs_that_cost_nothing_cannot_fill_the_disk_and_deleting_one_makes_room(server):
    client = server.client(max_stored_bytes=250_000, monthly={"steps": 0})
    body = {"pipeline": chain(), "vars": {"a": "x" * 100_000}, "wait": 60}
    run_id = client.ok("POST", "/api/run", 201, json=body)["id"]
    statuses = [client.post("/api/run", json=body).status_code for _ in range(3)]
    assert statuses in ([413] * 3, [201, 413, 413])
    assert client.delete(f"/api/run/{run_id}").status_code == 204
    client.ok("GET", f"/api/run/{run_id}", 404)
    client.ok("POST", "/api/run", 201, json=body)


def test_a_run_that_fills_its_tenants_storage_is_stopped(one_process):
    client = one_process.client(max_stored_bytes=500_000)
    graph = each(str(list(range(200))), put("b", "vars.a + string(vars.item)"), mode="sequential")
    state = client.run(graph, vars={"a": "x" * 50_000})
    assert state["result"]["meter"] == "stored_bytes"
    query = "SELECT size FROM stageflow_loads WHERE tenant = :tenant"
    assert one_process.rows(query, tenant=client.tenant)[0][0] < 700_000


@pytest.mark.parametrize("last", [spend(), spend(fail=True), spend(reserve=701), wait()])
def test_a_run_that_is_over_leaves_none_of_its_values_in_memory(one_process, last):
    client, process = one_process.client("monthly"), one_process.server
    text = stage("TemplateStage", {"value": "text"}, template="\U0001f600{x:>900000}", x="")
    graph = chain(text, last)

    def run_some(count):
        for _ in range(count):
            client.ok("POST", "/api/run", 201, json={"pipeline": graph, "wait": 60})

    run_some(3)
    before = process.reset_peak()
    run_some(15)  # each holds 3.6 MB
    assert process.megabytes("VmHWM") - before < 30
