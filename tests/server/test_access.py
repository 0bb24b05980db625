"""Tokens, and servers that are open."""

import pytest

from tests.server.deployment import Client, Deployment, Process
from tests.server.graphs import chain, put


def test_the_word_bearer_is_optional(client):
    for header in (client.token, f"bearer  {client.token}"):
        meta = client.ok("GET", "/api/meta", headers={"Authorization": header})
        assert (meta["tenant"], meta["plan_source"]) == (client.tenant, "token")


def test_a_token_for_a_plan_that_is_gone_is_refused(one_process):
    assert "'legacy'" in one_process.client("legacy").ok("GET", "/api/meta", 403)["error"]


def test_cors_is_off_unless_configured(client):
    response = client.get("/api/meta", headers={"Origin": "https://elsewhere.test"})
    assert "access-control-allow-origin" not in response.headers


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    settings = 'open_plan = "basic"\nallow_origins = ["https://editor.test"]'
    with Deployment(folder, f"sqlite:///{folder}/stageflow.db", settings) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture
def anyone(open_server):
    with Client(open_server.server.url) as client:
        yield client


def test_an_open_server_serves_callers_without_a_token(open_server, anyone):
    assert "without a token, on plan basic" in open_server.server.output
    meta = anyone.ok("GET", "/api/meta", headers={"Origin": open_server.server.url})
    assert (meta["plan"], meta["plan_source"]) == ("basic", "open")
    run_id = anyone.run(chain())["id"]
    open_server.client().ok("GET", f"/api/run/{run_id}", 404)
    anyone.ok("GET", "/api/meta", 401, headers={"Authorization": "mistyped"})
    for host in ("localhost:1", "[::1]:1", "127.0.0.1"):
        anyone.ok("GET", "/api/meta", headers={"Host": host})


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.test"},
        {"Host": "127.0.0.1.elsewhere.test"},
        {"Host": "localhost:1@elsewhere.test"},
        {"Origin": "https://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "203.0.113.9"},
    ],
)
def test_an_open_server_refuses_what_is_foreign(anyone, headers):
    for path in ("/api/meta", "/"):
        assert "foreign" in anyone.ok("GET", path, 403, headers=headers)["error"]


def test_a_listed_origin_may_call(anyone):
    origin = {"Origin": "https://editor.test"}
    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "if-match"}
    for response in (
        anyone.options("/api/pipelines/a", headers={**origin, **asking}),
        anyone.get("/api/meta", headers=origin),
    ):
        assert response.status_code == 200
        assert response.headers["access-control-allow-origin"] == "https://editor.test"


def test_an_open_server_refuses_to_listen_beyond_loopback(open_server):
    refused = open_server.command("serve", "--host", "0.0.0.0", "--port", "0")
    assert refused.returncode == 2 and "only on loopback" in refused.stderr


def test_with_no_configuration_the_built_in_stages_are_open_and_bounded(tmp_path):
    process = Process(tmp_path, "serve", "--port", "0")
    try:
        with Client(process.ready().url) as client:
            assert "SetValueStage" in client.ok("GET", "/api/stages")["stages"]
            state = client.run(chain(put("a", "1")))
            assert (state["vars"], state["limits"]["seconds"]) == ({"a": 1}, 300)
        assert (tmp_path / "stageflow.db").exists()
        assert process.end() == 0
        assert len(process.output.splitlines()) == 3, process.output
    finally:
        process.kill()
