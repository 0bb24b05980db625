"""Every route against every role, a suspended tenant, and another tenant."""

import pytest
from starlette.testclient import TestClient

from stageflow.config import Config
from stageflow.server import create_app
from stageflow.server.api import access
from tests.server.deployment import Client
from tests.server.graphs import chain, wait
from tests.server.routes import (
    MINE,
    OF_TENANTS,
    ONLY_READ,
    OPERATIONS,
    ROLES,
    SIGNED_IN,
    call,
    furnish,
)


def test_every_route_is_known_to_the_tests_and_to_the_table():
    assert OPERATIONS.keys() == ROLES.keys() == access.RULES.keys()
    assert {route for route in OPERATIONS if "security" in OPERATIONS[route]} == set(SIGNED_IN)


def test_a_route_that_the_table_lacks_is_refused(tmp_path, monkeypatch):
    monkeypatch.delitem(access.RULES, "GET /api/meta")
    with TestClient(create_app(Config(root=tmp_path), worker=False), "http://localhost") as client:
        assert client.get("/api/meta").status_code == 403


def test_every_route_needs_a_credential(server):
    with Client(server.server.url) as nobody:
        for route in SIGNED_IN:
            for token in ("", "Bearer", "Bearer sf_0000000000_00", "Bearer a.b.c"):
                response = call(nobody, route, headers={"Authorization": token}, params="limit=x")
                assert response.status_code == 401, route
                assert response.json().keys() == {"error", "problems"}
        assert nobody.ok("GET", "/healthz") == {"status": "ok"}


@pytest.mark.parametrize("role", ["approver", "viewer", "runner", "author", "operator"])
def test_a_role_may_call_its_routes_and_no_others(one_process, role):
    client = one_process.operator() if role == "operator" else one_process.client(role=role)
    statuses = {route: call(client, route).status_code for route in SIGNED_IN}
    assert {route for route, status in statuses.items() if status != 403} == {
        route for route, roles in ROLES.items() if role in roles
    }
    assert max(statuses.values()) < 500


def test_an_operator_is_the_author_of_the_tenant_that_it_names(one_process):
    operator, author, other = one_process.operator(), one_process.client(), one_process.client()
    named = {"Stageflow-Tenant": one_process.client().tenant}
    for route in OF_TENANTS:
        assert call(operator, route, headers=named).status_code == call(author, route).status_code
        assert call(other, route, headers=named).status_code == 403
        assert call(operator, route, headers={"Stageflow-Tenant": "nobody"}).status_code == 404


def test_a_suspended_tenant_can_only_read(one_process):
    operator, client = one_process.operator(), one_process.client()
    operator.ok("PUT", f"/api/admin/tenants/{client.tenant}", json={"status": "suspended"})
    for route in OF_TENANTS:
        only_reads = route.startswith("GET") or route in ONLY_READ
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
    things, other = furnish(client), server.client()
    reads = [route for route in OF_TENANTS if route.startswith("GET")]

    def seen_by_its_owner():
        return {route: call(client, route, things).text for route in reads}

    before = seen_by_its_owner()
    # What creates comes last, or the other tenant would have such a thing of its own.
    for route in sorted(OF_TENANTS, key=lambda route: route.startswith("PUT")):
        theirs = call(other, route, things)
        assert theirs.status_code < 500 and client.tenant not in theirs.text, route
        if "{" in route and not route.startswith("PUT"):
            nobodys = call(other, route)
            assert theirs.status_code == nobodys.status_code == 404, route
            assert theirs.headers.keys() == nobodys.headers.keys(), route
            assert theirs.text == nobodys.text or "secret" in route, route
        elif route in reads:
            assert things["/api/run/{id}"] not in theirs.text, route
            assert f'"{MINE}"' not in theirs.text, route
    assert other.usage() == {}
    assert seen_by_its_owner() == before
