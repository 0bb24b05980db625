"""What a change to a tenant does to the runs that it already has."""

import time

from stageflow.server.service.directory import TRUSTED_SECONDS
from tests.server.deployment import eventually
from tests.server.graphs import chain, spend, wait


def change(server, client, **record):
    """Returns once every process knows."""
    server.operator().ok("PUT", f"/api/admin/tenants/{client.tenant}", json=record)
    time.sleep(2 * TRUSTED_SECONDS)


def test_a_suspended_tenants_runs_and_timers_stand_still_and_then_go_on(server):
    client, (gate, open_gate) = server.client(max_running=1), server.gate()
    timed = client.run(chain(wait(timeout=3_600, on_timeout="n2"), spend(charge=1)))["id"]
    working = client.start(chain(spend(gate=gate, charge=10), spend(charge=100)))
    queued = client.start(chain(spend(charge=1_000)))
    eventually(lambda: server.starts(working))
    change(server, client, status="suspended")
    server.change(f"UPDATE stageflow_tenant_runs SET deadline = 1 WHERE id = '{timed}'")
    open_gate()
    client.until(working, queued=True)
    neighbour = server.client()  # whose timer shows that the workers have looked
    neighbour.until(neighbour.start(chain(wait(timeout=1.5, on_timeout="end"))), status="finished")
    assert server.starts(timed, working, queued).total() == 1
    assert client.usage()["tokens"]["spent"] == 10 and client.state(timed)["node"] == "n1"

    change(server, client, status="active")
    for run_id in (working, queued):
        client.until(run_id, outcome="completed")
    assert client.usage()["tokens"]["spent"] == 1_110
    eventually(lambda: (client.state(timed)["due"] or 0) > 1)  # it has been looked at again


def test_a_lower_limit_binds_a_running_run_from_its_next_stage(server, client):
    gate, open_gate = server.gate()
    run_id = client.start(chain(spend(gate=gate, reserve=10), spend(reserve=10)))
    eventually(lambda: server.starts(run_id))
    change(server, client, overrides={"limits": {"counters": {"tokens": 15}}})
    open_gate()
    state = client.until(run_id, outcome="budget_exceeded")
    assert (state["meters"]["tokens"], server.starts(run_id).total()) == (10, 1)


def test_a_tenant_sees_its_own_plan_and_the_public_ones(one_process):
    client = one_process.client("basic")
    assert sorted(client.ok("GET", "/api/meta")["plans"]) == ["basic", "pro"]
    hidden, unknown = (client.get(f"/api/meta?plan={name}") for name in ("large", "gold"))
    assert (hidden.status_code, hidden.text) == (400, unknown.text)
