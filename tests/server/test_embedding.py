"""The server as an ASGI app, and the parts of it that need no process."""

import asyncio
from unittest.mock import Mock

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from starlette.testclient import TestClient

from stageflow import Limits, Policy
from stageflow.config import Config, Plan
from stageflow.server import create_app, graphs
from stageflow.server.db import tables
from stageflow.server.db.database import Records
from stageflow.server.service.fair_share import FairShare, TimeShare
from tests.server.graphs import chain, loop, put


def test_create_app_runs_graphs_and_can_be_made_again(tmp_path):
    for started in (1, 2):
        with TestClient(create_app(Config(root=tmp_path)), "http://localhost") as client:
            run_id = client.post("/api/run", json={"pipeline": chain(put("a", "1"))}).json()["id"]
            assert '"type":"finished"' in client.get(f"/api/run/{run_id}/events").text
            assert len(client.get("/api/runs").json()["runs"]) == started


def test_polling_a_run_that_can_continue_checks_its_graph_once(tmp_path, monkeypatch):
    def served(steps):
        plans = {"any": Plan(Policy(allow_cycles=True, limits=Limits(counters={"steps": steps})))}
        app = create_app(Config(root=tmp_path, plans=plans, open_plan="any"))
        return TestClient(app, "http://localhost")

    with served(steps=10) as client:
        run_id = client.post("/api/run", json={"pipeline": loop(100)}).json()["id"]
        assert "budget_exceeded" in client.get(f"/api/run/{run_id}/events").text
    monkeypatch.setattr(graphs, "valid", validate := Mock(wraps=graphs.valid))
    with served(steps=1000) as client:
        assert all(client.get(f"/api/run/{run_id}").json()["can_continue"] for _ in range(3))
    assert validate.call_count == 1


def test_the_migrations_make_the_tables_that_the_code_describes(database_url):
    def differences(connection):
        def is_ours(name, kind, _):
            return kind != "table" or name in tables.metadata.tables

        context = MigrationContext.configure(connection, opts={"include_name": is_ours})
        return compare_metadata(context, tables.metadata)

    with Records(database_url) as records:
        assert records.database.read(differences) == []


def test_busy_tenants_get_equal_turns_however_many_runs_each_has():
    async def main():
        shared, taken = FairShare(), []
        shares = {tenant: TimeShare(shared) for tenant in ("small", "large")}

        async def busy(tenant):
            while len(taken) < 2_000:
                await shares[tenant].give_way()
                taken.append(tenant)

        await asyncio.gather(busy("small"), *(busy("large") for _ in range(20)))
        return taken

    taken = asyncio.run(main())
    assert taken.count("small") > 0.4 * len(taken)
