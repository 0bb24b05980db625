"""The server as an ASGI app, and the parts of it that need no process."""

import asyncio
import signal
import subprocess
import sys
from unittest.mock import Mock

import httpx2
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from starlette.testclient import TestClient

from stageflow import Limits, Policy
from stageflow.config import Config, Plan
from stageflow.server import create_app, graphs
from stageflow.server.db import tables
from stageflow.server.db.database import Records
from tests.server.deployment import PATIENCE
from tests.server.graphs import chain, loop, put


def test_create_app_runs_graphs_and_can_be_made_again(tmp_path):
    for started in (1, 2):
        with TestClient(create_app(Config(root=tmp_path)), "http://localhost") as client:
            run_id = client.post("/api/run", json={"pipeline": chain(put("a", "1"))}).json()["id"]
            assert '"type":"finished"' in client.get(f"/api/run/{run_id}/events").text
            assert len(client.get("/api/runs").json()["runs"]) == started


MOUNTING = """
import sys
from fastapi import FastAPI
from starlette.testclient import TestClient
from stageflow.server import create_app

flows = create_app()
app = FastAPI(lifespan=flows.lifespan if sys.argv[1] == "shared" else None)
app.mount("/my/flows", flows)
with TestClient(app, "http://localhost/my/flows") as client:
    graph = {"nodes": [{"id": "start", "type": "entry"}]}
    assert client.put("/api/pipelines/a b", json={"pipeline": graph}).status_code == 201
    run_id = client.post("/api/run", json={"name": "a b"}).json()["id"]
    assert '"type":"finished"' in client.get(f"/api/run/{run_id}/events").text
    assert client.get("/api/pipelines/a%2Fb").status_code == 400
    assert client.get("/openapi.json").json()["servers"] == [{"url": "/my/flows"}]
    assert "<html" in client.get("/").text
"""


@pytest.mark.parametrize("lifespan", ["shared", "none"])
def test_the_app_works_mounted_in_a_fastapi_app_and_lets_its_process_end(tmp_path, lifespan):
    line = [sys.executable, "-c", MOUNTING, lifespan]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


SERVING = """
import socket, uvicorn
from fastapi import FastAPI
from stageflow.server import create_app

flows = create_app()
app = FastAPI(lifespan=flows.lifespan)
app.mount("/flows", flows)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app)).run([listener])
"""


def test_an_open_event_stream_does_not_keep_the_hosts_server_from_ending(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVING], cwd=tmp_path, **pipes) as host:
        try:
            url = f"http://127.0.0.1:{int(host.stdout.readline())}/flows/api/run"
            held = {"pipeline": chain(put("a", "1")), "mode": "step"}
            run_id = httpx2.post(url, json=held, timeout=PATIENCE).json()["id"]
            with httpx2.stream("GET", f"{url}/{run_id}/events", timeout=PATIENCE):
                host.send_signal(signal.SIGTERM)
                assert "Application shutdown complete" in host.communicate(timeout=PATIENCE)[0]
        finally:
            host.kill()


def test_the_hosts_own_code_needs_no_token_and_nobody_else_gains_by_it(tmp_path):
    async def nobody(request):
        return None

    async def main():
        config = Config(root=tmp_path, plans={"any": Plan(Policy())})
        app = create_app(config, authenticate=nobody)
        outside = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://a.test")
        async with app.lifespan():
            made = await app.client().put("/api/admin/tenants/Ромашка", json={"plan": "any"})
            assert made.is_success
            start = {"pipeline": chain(put("a", "1")), "wait": 60}
            run = (await app.client("Ромашка").post("/api/run", json=start)).json()
            assert run["state"]["outcome"] == "completed"
            assert (await app.client("other").get("/api/runs")).status_code == 404
            assert (await outside.get("/api/admin/tenants")).status_code == 401
            return (await app.client().get("/api/admin/audit")).json()

    assert {entry["actor"] for entry in asyncio.run(main())["entries"]} == {"host"}


@pytest.mark.parametrize("name", ["what? now", "100%20sure", "a#b@c"])
def test_the_folders_name_is_not_read_as_a_url(tmp_path, name):
    (folder := tmp_path / name).mkdir()
    with TestClient(create_app(Config(root=folder)), "http://localhost") as client:
        run_id = client.post("/api/run", json={"pipeline": chain()}).json()["id"]
        assert '"type":"finished"' in client.get(f"/api/run/{run_id}/events").text
    assert (folder / "stageflow.db").exists() and list(tmp_path.iterdir()) == [folder]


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


@pytest.mark.empty_database
def test_the_migrations_make_the_tables_that_the_code_describes(database_url):
    def differences(connection):
        def is_ours(name, kind, _):
            return kind != "table" or name in tables.metadata.tables

        context = MigrationContext.configure(connection, opts={"include_name": is_ours})
        return compare_metadata(context, tables.metadata)

    with Records(database_url) as records:
        assert records.database.read(differences) == []
