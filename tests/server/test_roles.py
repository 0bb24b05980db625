"""Every route against every role, a suspended tenant, and another tenant."""

import pytest
from starlette.testclient import TestClient

from stageflow.config import Config
from stageflow.server import create_app
from stageflow.server.api import access
from tests.server.deployment import Client
from tests.server.graphs import chain, put, wait

READERS = {"viewer", "runner", "author"}
OPERATOR = {"operator"}
# Written out, and not read from the server's table, so that a new route fails until it is here.
ALLOWED = {
    "GET /api/caller": READERS | OPERATOR | {"approver"},
    "GET /api/meta": READERS,
    "GET /api/stages": READERS,
    "GET /api/schema": READERS,
    "GET /api/examples": READERS,
    "POST /api/validate": READERS,
    "GET /api/usage": READERS,
    "GET /api/secrets": READERS,
    "PUT /api/secrets/{name}": {"author"},
    "DELETE /api/secrets/{name}": {"author"},
    "GET /api/pipelines": READERS,
    "GET /api/pipelines/{name}": READERS,
    "GET /api/pipelines/{name}/versions": READERS,
    "PUT /api/pipelines/{name}": {"author"},
    "DELETE /api/pipelines/{name}": {"author"},
    "POST /api/run": {"runner", "author"},
    "GET /api/runs": READERS,
    "GET /api/run/{id}": READERS,
    "GET /api/run/{id}/pipeline": READERS,
    "GET /api/run/{id}/events": READERS,
    "POST /api/run/{id}/control": {"runner", "author"},
    "POST /api/run/{id}/vars": {"author"},
    "POST /api/run/{id}/input": {"approver", "runner", "author"},
    "GET /metrics": OPERATOR,
    "GET /api/admin/tenants": OPERATOR,
    "GET /api/admin/tenants/{id}": OPERATOR,
    "PUT /api/admin/tenants/{id}": OPERATOR,
    "DELETE /api/admin/tenants/{id}": OPERATOR,
    "GET /api/admin/tenants/{id}/tokens": OPERATOR,
    "POST /api/admin/tenants/{id}/tokens": OPERATOR,
    "DELETE /api/admin/tenants/{id}/tokens/{token}": OPERATOR,
    "GET /api/admin/plans": OPERATOR,
    "GET /api/admin/audit": OPERATOR,
}
TENANTS_ROUTES = [route for route, roles in ALLOWED.items() if roles != OPERATOR]
BODY = {"action": "stop", "set": {"a": 1}, "type": "approval", "payload": {"ok": True}}
BODY |= {"name": "none", "value": "a secret"}


def call(client, route, run_id="0" * 32, name="none", **options):
    method, path = route.split()
    body = {**BODY, "name": name} | ({} if route == "POST /api/run" else {"pipeline": chain()})
    url = path.format(id=run_id, name=name, token="sf_0")
    return client.request(method, url, json=body, **options)


def test_the_routes_below_are_all_there_are():
    paths = create_app(Config()).openapi()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert served == {*ALLOWED, "GET /healthz"}


def test_a_route_that_the_table_lacks_is_refused(tmp_path, monkeypatch):
    monkeypatch.delitem(access.RULES, "GET /api/meta")
    with TestClient(create_app(Config(root=tmp_path), worker=False), "http://localhost") as client:
        assert client.get("/api/meta").status_code == 403


def test_every_route_needs_a_credential(server):
    with Client(server.server.url) as nobody:
        for route in ALLOWED:
            for token in ("", "Bearer", "Bearer sf_0000000000_00", "Bearer a.b.c"):
                response = call(nobody, route, headers={"Authorization": token}, params="limit=x")
                assert response.status_code == 401, route
                assert response.json().keys() == {"error", "problems"}
        assert nobody.ok("GET", "/healthz") == {"status": "ok"}


@pytest.mark.parametrize("role", ["approver", "viewer", "runner", "author", "operator"])
def test_a_role_may_call_its_routes_and_no_others(one_process, role):
    client = one_process.operator() if role == "operator" else one_process.client(role=role)
    statuses = {route: call(client, route).status_code for route in ALLOWED}
    assert {route for route, status in statuses.items() if status != 403} == {
        route for route, roles in ALLOWED.items() if role in roles
    }
    assert max(statuses.values()) < 500


def test_an_operator_is_the_author_of_the_tenant_that_it_names(one_process):
    operator, author, other = one_process.operator(), one_process.client(), one_process.client()
    named = {"Stageflow-Tenant": one_process.client().tenant}
    for route in TENANTS_ROUTES:
        assert call(operator, route, headers=named).status_code == call(author, route).status_code
        assert call(other, route, headers=named).status_code == 403
        assert call(operator, route, headers={"Stageflow-Tenant": "nobody"}).status_code == 404


def test_a_suspended_tenant_can_only_read(one_process):
    operator, client = one_process.operator(), one_process.client()
    operator.ok("PUT", f"/api/admin/tenants/{client.tenant}", json={"status": "suspended"})
    for route in TENANTS_ROUTES:
        only_reads = route.startswith("GET") or route == "POST /api/validate"
        for response in (
            call(client, route),
            call(operator, route, headers={"Stageflow-Tenant": client.tenant}),
        ):
            is_refused = response.status_code == 403 and "suspended" in response.text
            assert is_refused != only_reads, route


def test_a_runner_starts_saved_pipelines_and_stops_runs(one_process):
    author = one_process.client()
    runner = one_process.client(tenant=author.tenant, role="runner")
    author.ok("PUT", "/api/pipelines/ask", 201, json={"pipeline": chain(wait())})
    for body in ({"pipeline": chain()}, {"name": "ask", "mode": "step"}):
        assert "saved" in runner.ok("POST", "/api/run", 403, json=body)["error"]
    run_id = runner.run(None, name="ask")["id"]
    for action in ("step", "resume", "pause", "delay", "breakpoints", "continue"):
        runner.ok("POST", f"/api/run/{run_id}/control", 403, json={"action": action})
    assert runner.control(run_id, "stop")["status"] == "stopped"


def test_an_approver_answers_and_is_shown_nothing_of_the_run(one_process):
    author = one_process.client()
    run_id = author.run(chain(wait()), vars={"salary": 1})["id"]
    approver = one_process.client(tenant=author.tenant, role="approver")
    assert approver.answer(run_id, "approval", {"ok": True}).json() == {"id": run_id}
    assert author.until(run_id, outcome="completed")["vars"]["approved"] is True


def test_what_is_another_tenants_is_unknown(server, client):
    state = client.run(chain(wait()))
    client.ok("PUT", "/api/pipelines/mine", 201, json={"pipeline": chain()})
    other = server.client()

    def answer(route, **names):
        response = call(other, route, **names)
        return response.status_code, response.text, response.headers.keys()

    for route in TENANTS_ROUTES:
        if ("{" in route and not route.startswith("PUT")) or route == "POST /api/run":
            theirs = answer(route, run_id=state["id"], name="mine")
            assert theirs == answer(route) and theirs[0] == 404, route
        elif route.startswith("GET"):
            _, text, _ = answer(route)
            assert state["id"] not in text and '"mine"' not in text and client.tenant not in text
    assert other.usage() == {}
    other.ok("PUT", "/api/pipelines/mine", 201, json={"pipeline": chain(put("a", "1"))})
    assert client.state(state["id"]) == state
    assert client.ok("GET", "/api/pipelines/mine")["pipeline"] == chain()
