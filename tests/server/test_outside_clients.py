"""Clients that we did not write, each installed in an environment of its own."""

import fcntl
import json
import re
import subprocess
import sys
import venv
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from stageflow.server.api.app import ROUTES
from tests.server.graphs import chain, each, put, spend, wait

TOOLS = Path.home() / ".cache" / "stageflow-tests"


def installed(requirement, program):
    """The path of a program, installed on first use."""
    folder = TOOLS / requirement.replace("==", "-")
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may be installing it
        if not (folder / "ready").exists() or not (folder / "bin" / "python").exists():
            venv.create(folder, clear=True, symlinks=True)
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
            subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
            (folder / "ready").touch()
    return folder / "bin" / program


@contextmanager
def mcp_tools(server, client):
    """Calls a tool of `stageflow-mcp`, as an agent does, over standard input and output."""
    line = [installed("stageflow-mcp==0.2.1", "stageflow-mcp"), "--no-remember"]
    line += ["--backend", server.server.url, "--token", client.token]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=server.folder, **pipes) as child:
        ids = count()

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=child.stdin, flush=True)

        def ask(method, **params):
            send(id=next(ids), method=method, params=params)
            return json.loads(child.stdout.readline())["result"]

        me = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        send(method="notifications/initialized")
        try:
            yield lambda name, **given: ask("tools/call", name=name, arguments=given)[
                "structuredContent"
            ]
        finally:
            child.kill()


def test_stageflow_mcp_validates_runs_and_stops_graphs(server):
    client = server.client("basic")
    with mcp_tools(server, client) as tool:
        graph = chain(put("twice", "vars.n * 2"), spend(reserve=5), artifacts=["twice"])
        assert tool("validate_pipeline", pipeline=graph, variables={"n": 21})["ok"]
        refused = tool("validate_pipeline", pipeline=each("[1]", wait()))
        assert (refused["ok"], len(refused["errors"])) == (False, 2)
        assert "node type 'map' is not allowed by the policy" in refused["errors"][0]
        assert "tokens" not in client.usage()

        done = tool("run_pipeline", pipeline=graph, variables={"n": 21})
        assert (done["status"], done["artifacts"]) == ("finished", {"twice": 42})
        assert (done["meters"]["tokens"], done["limits"]["tokens"]) == (5, 100)
        assert done["path"] == ["start", "n1", "n2", "end"]
        failed = tool("run_pipeline", pipeline=chain(spend(fail=True)))
        assert (failed["status"], failed["error"]) == ("failed", "RuntimeError: asked to fail")

        endless = client.start(chain(spend(gate=server.gate()[0])))
        client.until(endless, node="n1")
        assert tool("stop_run", run_id=endless)["status"] == "stopped"
    assert client.ok("GET", "/api/runs?status=running")["runs"] == []


def test_a_generated_client_has_every_route_and_works(one_process, tmp_path):
    client = one_process.client()
    (tmp_path / "openapi.json").write_text(text := client.get("/openapi.json").text)
    # Python reads these classes as Unicode, and JavaScript as ASCII.
    assert not re.findall(r'"pattern":"[^"]*\\\\[wWdDsSb]', text)
    generator = installed("openapi-python-client==0.29.1", "openapi-python-client")
    (tmp_path / "plain.yaml").write_text("post_hooks: []")
    line = [generator, "generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run([*line, "--config", "plain.yaml", "--output-path", "made"], **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(tmp_path.glob("made/api/default/[a-z]*.py"))) == len(ROUTES)
    script = (
        "from made import AuthenticatedClient\n"
        "from made.api.default import start_run\n"
        "from made.models import RunBody\n"
        f"client = AuthenticatedClient({one_process.server.url!r}, {client.token!r})\n"
        f"print(start_run.sync(client=client, body=RunBody(pipeline={chain()!r})).state.plan)"
    )
    done = subprocess.run([generator.with_name("python"), "-c", script], **options)
    assert done.stdout == "pro\n", done.stderr


def test_schemathesis_finds_no_500_and_no_answer_outside_the_contract(split_on_postgres, tmp_path):
    server = split_on_postgres  # which refuses more values than SQLite does
    client = server.client()
    # Made-up ids are all 404, so half of the time it gets those of a real run and pipeline.
    run_id = client.run(chain(wait(), wait()))["id"]
    client.ok("PUT", "/api/pipelines/saved", 201, json={"pipeline": chain()})
    (tmp_path / "schemathesis.toml").write_text(
        f'[dictionaries.ids]\nvalues = ["{run_id}"]\n'
        '[dictionaries.names]\nvalues = ["saved"]\n'
        "[parameters]\n"
        '"path.id" = { dictionary = "ids", probability = 0.5 }\n'
        '"path.name" = { dictionary = "names", probability = 0.5 }\n'
    )
    line = [installed("schemathesis==4.32.5", "schemathesis"), "run"]
    line += [f"{server.server.url}/openapi.json", "--header", f"Authorization: {client.token}"]
    line += ["--checks", "not_a_server_error,response_schema_conformance,ignored_auth"]
    line += ["--phases", "examples,coverage,fuzzing", "--max-examples", "10", "--seed", "1"]
    line += ["--suppress-health-check", "all", "--request-timeout", "60", "--no-color"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(ROUTES)}" in done.stdout
