"""Money and deletion when the last worker has gone, by a signal or by a crash."""

import pytest

from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, spend, stage
from tests.server.test_money import give, ledger_of

PRICES = {"tokens": "0.01", "steps": "0.1"}


@pytest.fixture
def server(tmp_path, sqlite_url):
    tuning = {"liveness__SILENCE_SECONDS": 1.5, "endings__LOOK_AGAIN_SECONDS": 0}
    with Deployment(tmp_path, sqlite_url, **tuning) as deployment:
        yield deployment


def crash_in_a_stage(server, process):
    """A tenant that had 10 of credit, and has spent 0.7 in a run whose worker is dead."""
    client = server.client(prepaid=True, prices=PRICES)
    give(server.operator(), client.tenant, "10")
    run_id = client.start(chain(spend(reserve=50, gate=server.gate()[0])))
    eventually(lambda: server.starts(run_id))
    process.kill()
    return client, run_id


def test_a_server_with_no_worker_frees_a_dead_ones_lease_and_bills_what_it_erases(server):
    client, run_id = crash_in_a_stage(server, *server.split(workers=1))
    operator = server.operator()
    client.until(run_id, queued=True)
    assert give(operator, client.tenant, "-9.6").status_code == 409
    assert give(operator, client.tenant, "-9").json() == {"balance": "1"}

    assert operator.delete(f"/api/admin/tenants/{client.tenant}").is_success
    rows = [row for row in ledger_of(operator, client.tenant) if row["cost"]]
    assert [(r["meter"], r["stage"], r["cost"], r["prepaid"]) for r in rows] == [
        ("tokens", "Spend", "0.5", True),
        ("steps", None, "0.2", True),
    ]
    closing = operator.ok("GET", "/api/admin/audit")["entries"][0]
    assert (closing["action"], closing["details"]) == ("credit.closed", {"balance": "0.3"})
    assert server.is_at_rest()


def test_a_command_deletes_a_tenant_when_every_process_is_dead(server):
    client, run_id = crash_in_a_stage(server, server.serve())
    done = server.command("tenant", "delete", client.tenant)
    assert done.returncode == 0, done.stderr
    assert server.billed(run_id)["tokens"] == 50


def test_a_command_takes_back_what_the_last_worker_to_leave_had_leased(server):
    process = server.serve()
    client = server.client(prepaid=True, prices=PRICES)
    give(server.operator(), client.tenant, "10")
    process.end()
    ((worker,),) = server.rows("SELECT id FROM stageflow_workers")
    server.change(f"""UPDATE stageflow_loads SET leases = '{{"{worker}": {{"cost": "1"}}}}'""")
    done = server.command("credit", "--key", "back", client.tenant, "--", "-10")
    assert done.stdout.startswith("Balance: 0"), done.stderr


def test_what_a_crashed_run_owes_stays_set_aside_until_it_is_stopped(server):
    (newer,), client = server.split(workers=1), server.client(prepaid=True, prices={"tokens": "1"})
    give(server.operator(), client.tenant, "100")
    crashed = client.start(chain(spend(reserve=60, gate=server.gate()[0]), stage("Newer")))
    eventually(lambda: server.starts(crashed))
    newer.kill()
    (server.folder / "older").touch()
    server.launch("worker")
    taken = "SELECT 1 FROM stageflow_tenant_runs WHERE id = :id AND stretch > 1"
    eventually(lambda: server.rows(taken, id=crashed))  # and again and again, for want of its stage
    for _ in range(3):
        assert client.run(chain(spend(reserve=60)))["outcome"] == "budget_exceeded"
    stopped = client.control(crashed, "stop")
    assert (stopped["status"], stopped["cost"]) == ("stopped", "60")
