"""Where hosts put the server. Each place works, or is refused in one line with cause and cure."""

import json
import mimetypes
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

import pytest
import sqlalchemy as sa
from starlette.testclient import TestClient

from stageflow.config import Config, load_config
from stageflow.exceptions import CheckpointError
from stageflow.server import create_app
from stageflow.server.api import editor
from tests.server.deployment import PATIENCE, Deployment, at_once, eventually
from tests.server.graphs import chain, spend, wait
from tests.support.forking import run_python


def rendered(url, **changes):
    return sa.make_url(url).set(**changes).render_as_string(hide_password=False)


def execute(url, *statements):
    options = {"isolation_level": "AUTOCOMMIT", "poolclass": sa.NullPool}
    with sa.create_engine(rendered(url, drivername="postgresql+psycopg"), **options).connect() as c:
        for statement in statements:
            c.exec_driver_sql(statement)


def refusal(folder, database, *words):
    """What a command says as it refuses to start."""
    with Deployment(folder, f"sqlite:///{folder}/unused.db") as deployment:
        config = folder / "stageflow.toml"
        rest = config.read_text().partition("\n")[2]
        config.write_text(f"database = {json.dumps(database)}\n{rest}")
        done = deployment.command(*words or ("serve", "--port", "0"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


def works(deployment):
    deployment.serve()
    return deployment.client().run(chain(spend(charge=1)))["outcome"] == "completed"


@contextmanager
def pooled(folder, url):
    """The URL of a PgBouncer in transaction mode, which keeps nothing from one to the next."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("needs pgbouncer")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    real = sa.make_url(url)
    target = f"host={real.host} port={real.port or 5432} user={real.username}"
    target += f" password={real.password}" if real.password else ""
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{real.database} = {target}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 6\n"
        "server_round_robin = 1\nserver_reset_query_always = 1\n"
    )
    as_nobody = ["-u", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    log = folder / "pgbouncer.log"
    line = [program, *as_nobody, folder / "pgbouncer.ini"]
    with log.open("w") as errors, subprocess.Popen(line, stderr=errors) as process:
        try:
            eventually(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield rendered(url, host="127.0.0.1", port=port)
        finally:
            process.kill()


@pytest.mark.empty_database
def test_everything_works_behind_pgbouncer_in_transaction_mode(tmp_path, postgres_url):
    with (
        pooled(tmp_path, postgres_url) as url,
        Deployment(tmp_path, url, liveness__SILENCE_SECONDS=3) as deployment,
    ):
        workers = deployment.split()  # all three set up the empty database at once
        client = deployment.client("large")
        client.ok(
            "PUT", "/api/pipelines/p", 201, json={"pipeline": chain(spend(reserve=3), wait())}
        )

        def ask_and_answer(_):
            run_id = client.run(None, name="p")["id"]
            assert client.answer(run_id, "approval", {"ok": True}).status_code == 200
            client.until(run_id, outcome="completed")
            assert client.events(run_id)[-1]["type"] == "finished"
            return {client.get(f"/api/{read}").status_code for read in ("runs", "usage") * 5}

        assert at_once(12, ask_and_answer) == [{200}] * 12
        gate, open_gate = deployment.gate()
        run_id = client.start(chain(spend(reserve=5, gate=gate)))
        ((*_, pid),) = eventually(lambda: deployment.trace("start", run_id))
        next(worker for worker in workers if worker.child.pid == pid).kill()
        open_gate()
        client.until(run_id, outcome="completed")
        eventually(lambda: client.usage()["tokens"]["spent"] == 12 * 3 + 2 * 5)
        for process in deployment.processes:
            assert "Traceback" not in process.output and "cannot use" not in process.output


@pytest.mark.empty_database
def test_a_role_with_no_create_is_told_what_to_grant_and_then_works(tmp_path, postgres_url):
    role = f"role_{uuid4().hex}"
    url = rendered(postgres_url, username=role, password="secret-word")
    execute(
        postgres_url,
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret-word'",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
    )
    try:
        said = refusal(tmp_path, url)
        assert "GRANT CREATE ON SCHEMA public" in said and "secret-word" not in said
        execute(postgres_url, f"GRANT CREATE ON SCHEMA public TO {role}")
        assert "CREATE SCHEMA dbos AUTHORIZATION" in refusal(tmp_path, url, "worker")
        execute(postgres_url, f"CREATE SCHEMA dbos AUTHORIZATION {role}")
        with Deployment(tmp_path, url) as deployment:
            assert works(deployment)
    finally:
        execute(postgres_url, f"DROP OWNED BY {role} CASCADE", f"DROP ROLE {role}")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_cannot_hold_any_text_is_refused(tmp_path, postgres_url, encoding):
    name = f"stageflow_test_{uuid4().hex}"
    options = f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"
    execute(postgres_url, f"CREATE DATABASE {name} {options}")
    try:
        said = refusal(tmp_path, rendered(postgres_url, database=name))
        assert encoding in said and "ENCODING 'UTF8'" in said
    finally:
        execute(postgres_url, f"DROP DATABASE {name} WITH (FORCE)")


def test_a_url_with_no_database_is_refused_before_anything_is_made(tmp_path, postgres_url):
    # Postgres would take the role's name for the database's, and this role has neither.
    url = rendered(postgres_url, username="nobody_at_all").rpartition("/")[0]
    for words in (("serve", "--port", "0"), ("worker",)):
        assert "end it with /NAME" in refusal(tmp_path, url, *words)


def test_several_hosts_work_in_the_form_that_the_refusal_gives(tmp_path, postgres_url):
    real = sa.make_url(postgres_url)
    host, user = f"{real.host}:{real.port or 5432}", postgres_url.rpartition("@")[0]
    for hosts in (f"{host},{host}", f"{real.host},{real.host}"):
        assert "?host=one:5432&host=two:5432" in refusal(tmp_path, f"{user}@{hosts}/name")
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))  # ours, and it takes no connection
        url = f"{user}@/{real.database}?host=127.0.0.1:{down.getsockname()[1]}&host={host}"
        with Deployment(tmp_path, url) as deployment:
            assert works(deployment)


def test_an_sqlite_that_is_too_old_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CheckpointError, match=r"needs 3\.35; install a newer one, or use Postgres"):
        create_app(Config(root=tmp_path))


def test_a_hosts_own_dbos_is_left_alone(tmp_path):
    script = """
from dbos import DBOS
from starlette.testclient import TestClient
from stageflow.config import ConfigError
from stageflow.server import create_app

DBOS(config={"name": "shop", "system_database_url": "sqlite:///shop.db", "log_level": "ERROR"})

@DBOS.workflow()
def pay():
    return "paid"

DBOS.launch()
try:
    with TestClient(create_app()):
        pass
except ConfigError as error:
    print(error)
with TestClient(create_app(worker=False), "http://localhost") as client:
    graph = {"nodes": [{"id": "start", "type": "entry"}]}
    print(client.post("/api/run", json={"pipeline": graph}).status_code)
print(pay())
DBOS.destroy()
"""
    done = run_python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    refused, started, paid = done.stdout.splitlines()
    assert "configured DBOS already" in refused and "create_app(worker=False)" in refused
    assert (started, paid) == ("201", "paid")


def test_a_worker_needs_nothing_that_windows_lacks(tmp_path):
    script = """
import asyncio, os, signal, sys
import dbos, psycopg, uvicorn
import stageflow.server.host, stageflow.server.api.app
from stageflow.config import Config

del asyncio.SelectorEventLoop.add_signal_handler, signal.SIGHUP
sys.modules["uvloop"] = sys.modules["resource"] = None
real, sys.platform = sys.platform, "win32"
from stageflow.server import process

def say(line):
    print(line)
    os.kill(os.getpid(), signal.SIGINT)

process.sys = type(sys)("sys")
vars(process.sys).update(vars(sys))
sys.platform = real
process.work(Config(), say)
"""
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and "is taking runs" in done.stdout, done.stderr


def test_scripts_are_served_as_such_whatever_the_system_calls_them(tmp_path, monkeypatch):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "app.js").write_text("")
    monkeypatch.setattr(editor, "STATIC", tmp_path)
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("a.js")[0] == "text/plain"
    with TestClient(create_app(Config(root=tmp_path), worker=False), "http://localhost") as client:
        assert client.get("/assets/app.js").headers["Content-Type"].startswith("text/javascript")


def test_a_stream_that_has_ended_answers_204_to_a_reconnect(client):
    run_id = client.start(chain())
    last, url = client.events(run_id)[-1]["index"], f"/api/run/{run_id}/events"
    assert client.get(url, headers={"Last-Event-ID": str(last)}).status_code == 204
    assert len(client.events(run_id, headers={"Last-Event-ID": str(last - 1)})) == 1


def test_of_saves_with_if_none_match_only_the_first_is_kept(client):
    def save(number):
        body = {"pipeline": {**chain(), "metadata": {"by": number}}}
        return client.put("/api/pipelines/p", json=body, headers={"If-None-Match": "*"}).status_code

    statuses = at_once(4, save)
    assert sorted(statuses) == [201, 412, 412, 412]
    assert client.ok("GET", "/api/pipelines/p")["pipeline"]["metadata"]["by"] == statuses.index(201)


def test_stageflow_runs_lists_a_servers_runs_however_they_ended(server, client):
    stopped = client.run(chain(wait()))["id"]
    client.control(stopped, "stop")
    graphs = {"completed": chain(), "failed": chain(spend(fail=True)), "waiting": chain(wait())}
    made = {client.run(graph)["id"]: status for status, graph in graphs.items()}
    store = load_config(server.folder / "stageflow.toml").database

    def listed(*words):
        found = json.loads(server.command("runs", "--store", store, "--json", *words).stdout)
        return [(run["id"], run["status"]) for run in found if run["id"] in (*made, stopped)]

    assert listed() == [*reversed(made.items()), (stopped, "stopped")]
    assert [status for _, status in listed("--status", "failed")] == ["failed"]
