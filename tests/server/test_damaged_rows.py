"""A row of a tenant's that cannot be read harms nobody else."""

from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, spend, wait


def test_a_damaged_record_shuts_out_its_own_tenant_until_an_operator_mends_it(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as server:
        first = server.serve()
        hurt, neighbour = server.client(monthly={"tokens": 1}), server.client()
        first.kill()
        server.change(f"UPDATE stageflow_tenants SET overrides = '[' WHERE id = '{hurt.tenant}'")
        server.serve()
        assert neighbour.run(chain(spend()))["outcome"] == "completed"
        hurt.ok("GET", "/api/runs", 403)
        shown = server.operator().ok("GET", f"/api/admin/tenants/{hurt.tenant}")
        assert (shown["overrides"], shown["limits"]) == ({"damaged": ["overrides"]}, None)
        server.change_plan(hurt)
        assert hurt.run(chain(spend()))["outcome"] == "completed"


def test_damaged_sums_and_leases_keep_no_run_of_a_dead_worker_from_going_on(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, liveness__SILENCE_SECONDS=1.5) as server:
        first, (gate, open_gate) = server.serve(), server.gate()
        hurt, neighbour = server.client("large"), server.client()
        asked = hurt.run(chain(spend(charge=100), wait()))["id"]
        started = {c: c.start(chain(spend(charge=10), spend(gate=gate))) for c in (hurt, neighbour)}
        eventually(lambda: len(server.starts(*started.values())) == 4)
        first.kill()
        own = f"WHERE tenant = '{hurt.tenant}'"
        server.change(f"UPDATE stageflow_sums SET data = '[' {own}")
        server.change(f"UPDATE stageflow_loads SET leases = '[', held = '[' {own}")
        open_gate()
        server.serve()
        for client, run_id in started.items():
            client.until(run_id, outcome="completed")
        hurt.answer(asked, "approval", {"ok": True})
        hurt.until(asked, outcome="completed")
        assert hurt.usage()["tokens"]["spent"] == 110
        for by in ("day", "pipeline"):
            assert hurt.ok("GET", "/api/usage", params={"by": by})["total"] == "0.00022"
