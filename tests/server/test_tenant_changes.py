"""What a change to a tenant does to the runs that it already has."""

import time

from stageflow.server.service.directory import TRUSTED_SECONDS
from tests.server.deployment import eventually
from tests.server.graphs import chain, spend, wait
from tests.server.test_money import give, ledger_of
from tests.server.test_quotas import ONE_AT_A_TIME, ask_beside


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


def behind_a_hold(server, client):
    """A run whose stage waits for what another holds, and a function that ends the other."""
    gate, open_gate = server.gate()
    holder = client.start(chain(spend(reserve=80, charge=10, gate=gate)))
    eventually(lambda: server.starts(holder))
    behind = client.start(chain(spend(reserve=50)))
    client.until(behind, node="n1")
    return behind, open_gate


def test_a_stage_that_waits_for_a_quota_does_not_start_once_its_tenant_is_suspended(server):
    client = server.client(monthly={"tokens": 100})
    behind, let_go = behind_a_hold(server, client)
    change(server, client, status="suspended")
    let_go()
    eventually(lambda: server.starts(behind) or client.state(behind)["queued"])
    assert not server.starts(behind)
    change(server, client, status="active")
    assert client.until(behind, outcome="completed")["meters"]["tokens"] == 50


def test_nor_does_one_that_has_its_quota_and_waits_for_a_slot(one_process):
    server = one_process
    client = server.client(monthly={"tokens": 100}, limits=ONE_AT_A_TIME)
    (holding, let_go), (in_the_slot, free_the_slot) = server.gate(), server.gate()
    holder = client.start(chain(spend(reserve=80, charge=10, gate=holding)))
    eventually(lambda: server.starts(holder))
    run_id = client.start(ask_beside(spend(reserve=50), spend(gate=in_the_slot)))
    eventually(lambda: server.starts(run_id))
    let_go()
    client.until(holder, outcome="completed")
    eventually(lambda: client.usage()["tokens"]["held"] == 50)
    change(server, client, status="suspended")
    free_the_slot()
    eventually(lambda: client.usage()["tokens"]["held"] == 0)
    assert (server.starts(run_id).total(), client.usage()["tokens"]["spent"]) == (1, 10)

    change(server, client, status="active")
    eventually(lambda: server.starts(run_id).total() == 2)  # though the person has not answered
    assert client.answer(run_id, "reply", {"text": "go"}).status_code == 200
    assert client.until(run_id, outcome="completed")["meters"]["tokens"] == 50


def test_a_run_goes_on_after_a_suspension_beside_a_stage_that_waits_for_a_person(one_process):
    client = one_process.client(monthly={"tokens": 100})
    gate, let_go = one_process.gate()
    holder = client.start(chain(spend(reserve=80, charge=10, gate=gate)))
    eventually(lambda: one_process.starts(holder))
    run_id = client.start(ask_beside(spend(reserve=50)))
    eventually(lambda: client.state(run_id)["requests"])
    change(one_process, client, status="suspended")
    let_go()
    eventually(lambda: client.usage()["tokens"]["held"] == 0)
    assert not one_process.starts(run_id)
    change(one_process, client, status="active")
    eventually(lambda: one_process.starts(run_id))
    client.control(run_id, "stop")


def test_a_stage_that_waits_for_a_quota_starts_on_the_new_terms(server):
    client = server.client(monthly={"tokens": 100}, prices={"tokens": "1"})
    behind, let_go = behind_a_hold(server, client)
    change(server, client, overrides={"prices": {"tokens": "2"}})
    assert client.until(behind, outcome="completed")["cost"] == "100"
    let_go()


def test_a_deleted_tenants_last_stages_come_out_of_its_credit(server):
    client, gate = server.client(prepaid=True, prices={"tokens": "0.01"}), server.gate()[0]
    operator, path = server.operator(), f"/api/admin/tenants/{client.tenant}"
    give(operator, client.tenant, "1")
    ids = [client.start(chain(spend(reserve=10, gate=gate, lingers=n))) for n in (0, 0.3)]
    eventually(lambda: len(server.starts(*ids)) == 2)
    assert operator.delete(path).is_success
    rows = [row for row in ledger_of(operator, client.tenant) if row["cost"]]
    assert [(row["cost"], row["prepaid"]) for row in rows] == [("0.1", True)] * 2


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


def test_a_new_tenant_with_a_deleted_ones_id_has_neither_its_credit_nor_its_keys(server):
    client, operator = server.client(), server.operator()
    give(operator, client.tenant, "2", key="goodwill")  # an adjustment
    server.client("pro", client.tenant, prepaid=True)
    give(operator, client.tenant, "5", key="welcome")
    path = f"/api/admin/tenants/{client.tenant}"
    assert operator.delete(path).is_success
    operator.ok("PUT", path, 201, json={"plan": "pro", "overrides": {"prepaid": True}})
    assert give(operator, client.tenant, "1", key="welcome").json() == {"balance": "1"}
    assert give(operator, client.tenant, "2", key="goodwill").json() == {"balance": "3"}
    assert [row["cost"] for row in ledger_of(operator, client.tenant)] == ["-2"]
