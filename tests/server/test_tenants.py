"""Tenants' records, and what an operator does with them."""

import asyncio
import json
from urllib.parse import quote
from uuid import uuid4

import httpx
import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from stageflow.server.db import tenants, tokens
from stageflow.server.db.database import Records
from stageflow.server.service import erasing
from stageflow.storage import Schema
from tests.server.deployment import Client, at_once, eventually
from tests.server.graphs import chain, spend, wait


@pytest.fixture
def operator(server):
    return server.operator()


def url(tenant):
    return f"/api/admin/tenants/{quote(tenant, safe='')}"


def test_a_tenant_is_created_and_a_key_that_is_left_out_stays(server, operator):
    name = f"Ünï/code {uuid4().hex}"
    given = {"plan": "basic", "metadata": {"region": "eu"}, "overrides": {"max_queued": 5}}
    assert operator.ok("PUT", url(name), 201, json=given)["status"] == "active"
    changed = operator.ok("PUT", url(name), json={"plan": "single"})
    assert changed == operator.ok("GET", url(name))
    assert changed.items() >= {**given, "id": name, "plan": "single"}.items()
    assert (changed["limits"]["max_running"], changed["limits"]["max_queued"]) == (1, 5)
    meta = operator.ok("GET", "/api/meta", headers={"Stageflow-Tenant": name.encode()})
    assert (meta["tenant"], meta["plan"], meta["max_queued"]) == (name, "single", 5)


def test_overrides_are_merged_key_by_key_and_bind_runs(server, operator):
    client = server.client("basic")
    graph = chain(spend(reserve=150))
    assert client.run(graph)["outcome"] == "budget_exceeded"
    overrides = {"limits": {"counters": {"tokens": 200}}}
    operator.ok("PUT", url(client.tenant), json={"overrides": overrides})
    state = client.run(graph)
    assert (state["outcome"], state["limits"]["steps"]) == ("completed", 20)
    assert server.client("basic").run(graph)["outcome"] == "budget_exceeded"
    shown = operator.ok("GET", url(client.tenant))
    assert (shown["spent"]["tokens"], shown["total"]) == (150, "0.0003")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"plan": "gold"}, 400, "no plan 'gold'"),
        ({"plan": None}, 400, "$.plan"),
        ({"status": "deleted"}, 400, "$.status"),
        ({"state": "suspended"}, 400, "unknown field `state`"),
        ({"metadata": []}, 400, "$.metadata"),
        ({"metadata": {"a": "x" * 64_000}}, 413, "64,000"),
        ({"overrides": {"max_runing": 1}}, 400, "did you mean 'max_running'"),
        ({"overrides": {"max_running": 0}}, 400, "overrides.max_running"),
        ({"overrides": {"max_running": 10**30}}, 400, "at most"),
        ({"overrides": {"monthly": {"tokens": -1}}}, 400, "overrides.monthly.tokens"),
        ({"overrides": {"monthly": {"token": 1}}}, 400, "did you mean 'tokens'"),
        ({"overrides": {"limits": {"counters": {"steps": "9"}}}}, 400, "must be a number"),
        ({"overrides": {"extends": "pro"}, "status": "suspended"}, 400, "overrides.extends"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(one_process, body, status, cause):
    operator, path = one_process.operator(), url(one_process.client().tenant)
    before = operator.ok("GET", path)
    assert cause in operator.ok("PUT", path, status, json=body)["error"]
    assert operator.ok("GET", path) == before


def test_a_new_tenant_needs_a_plan_and_a_proper_id(operator):
    assert "needs one of" in operator.ok("PUT", url("new"), 400, json={})["error"]
    for name in ("(open)", " a", "a\0", "a" * 101):
        operator.ok("PUT", url(name), 400, json={"plan": "pro"})
        operator.ok("GET", url(name), 404)
    operator.ok("POST", f"{url('new')}/tokens", 404, json={})


def test_of_racing_creations_one_is_new_and_no_change_is_lost(operator):
    path = url(uuid4().hex)
    changes = [{"metadata": {"a": 1}}, {"status": "suspended"}, {"overrides": {"max_queued": 1}}]
    made = at_once(3, lambda n: operator.put(path, json={"plan": "pro", **changes[n]}).status_code)
    assert sorted(made) == [200, 200, 201]
    assert all(operator.ok("GET", path).items() >= change.items() for change in changes)


def test_tenants_are_listed_in_pages(server, operator):
    made, listed, query = {server.client().tenant for _ in range(3)}, [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = operator.ok("GET", "/api/admin/tenants", params=query)
        listed += [tenant["id"] for tenant in page["tenants"]]
        query["cursor"] = page["next"]
    assert made <= set(listed) and len(listed) == len(set(listed))


def test_a_change_and_a_revocation_reach_another_server(deployment):
    deployment.serve("--no-worker")
    second = deployment.launch("serve", "--port", "0", "--no-worker").ready()
    operator = deployment.operator()
    operator.ok("PUT", url("acme"), 201, json={"plan": "basic"})
    made = operator.ok("POST", f"{url('acme')}/tokens", 201, json={"role": "viewer"})
    with Client(second.url, made["token"]) as client:
        assert client.ok("GET", "/api/meta")["role"] == "viewer"
        operator.ok("PUT", url("acme"), json={"plan": "pro"})
        eventually(lambda: client.ok("GET", "/api/meta")["plan"] == "pro")
        operator.ok("DELETE", f"{url(deployment.client().tenant)}/tokens/{made['id']}", 404)
        assert operator.delete(f"{url('acme')}/tokens/{made['id']}").status_code == 204
        client.ok("GET", "/api/meta", 401)
    (token,) = operator.ok("GET", f"{url('acme')}/tokens")["tokens"]
    assert token["id"] == made["id"] and token["revoked"]
    assert made["token"] not in str(deployment.every_row())


def test_a_stream_ends_when_its_token_is_revoked(server, operator, client):
    run_id = client.start(chain(), mode="step")
    events = client.follow(run_id)
    next(events)
    operator.delete(f"{url(client.tenant)}/tokens/{client.token}").raise_for_status()
    with pytest.raises(httpx.RemoteProtocolError):
        list(events)
    server.client(tenant=client.tenant).control(run_id, "stop")


def test_deleting_a_tenant_erases_all_but_its_ledger(deployment):
    deployment.serve()
    operator, client, other = deployment.operator(), deployment.client(), deployment.client()
    mark, (gate, open_gate) = "personal-data", deployment.gate()
    operator.ok("PUT", url(client.tenant), json={"metadata": {"who": mark}})
    client.ok("PUT", "/api/pipelines/p", 201, json={"pipeline": chain(wait(input=mark))})
    paid = client.run(chain(spend(charge=7), wait()), vars={"who": mark})["id"]
    working = client.start(chain(spend(gate=gate), spend()), vars={"who": mark})
    kept = other.run(chain(wait()))
    eventually(lambda: deployment.starts(working))

    assert operator.delete(url(client.tenant)).status_code == 204
    open_gate()
    client.ok("GET", "/api/meta", 401)
    operator.ok("GET", url(client.tenant), 404)
    operator.ok("DELETE", url(client.tenant), 404)
    assert other.state(kept["id"]) == kept
    assert other.run(chain(spend()))["outcome"] == "completed"
    assert mark not in str(deployment.every_row())
    assert deployment.billed(paid)["tokens"] == 7
    assert deployment.starts(working).total() == 1

    assert operator.ok("PUT", url(client.tenant), 201, json={"plan": "pro"})["metadata"] == {}
    client.ok("GET", "/api/meta", 401)
    again = deployment.client(tenant=client.tenant)
    assert again.ok("GET", "/api/runs")["runs"] == []
    again.ok("POST", "/api/run", 404, json={"name": "p"})
    new = again.run(chain(wait()))
    asyncio.run(erasing.erase_runs(deployment.records, client.tenant))  # a slower call to delete
    assert again.state(new["id"]) == new
    assert "Traceback" not in deployment.server.output


def test_each_change_is_in_the_audit_log(server, operator):
    name = uuid4().hex
    operator.ok("PUT", url(name), 201, json={"plan": "pro", "metadata": {"a": "private"}})
    operator.ok("PUT", url(name), 400, json={"plan": "gold"})
    token = operator.ok("POST", f"{url(name)}/tokens", 201, json={})["id"]
    as_tenant = {"headers": {"Stageflow-Tenant": name}, "json": {"pipeline": chain()}}
    operator.ok("PUT", "/api/pipelines/p", 201, **as_tenant)
    operator.ok("GET", "/api/pipelines/p", **as_tenant)
    server.command("tenant", "suspend", name)
    log = operator.ok("GET", "/api/admin/audit", params={"tenant": name, "limit": 3})
    rest = operator.ok("GET", "/api/admin/audit", params={"tenant": name, "cursor": log["next"]})
    me = operator.token.rpartition("_")[0]
    assert [(e["actor"], e["action"], e["details"]) for e in log["entries"] + rest["entries"]] == [
        ("command line", "tenant.changed", {"status": "suspended"}),
        (me, "called", {"call": {"route": "PUT /api/pipelines/{name}", "name": "p"}}),
        (me, "token.created", {"token": token, "role": "author"}),
        (me, "tenant.created", {"plan": "pro", "metadata": "changed"}),
    ]


def test_metrics_count_runs_spend_and_refusals(deployment):
    deployment.serve()
    client = deployment.client("single")
    client.run(chain(spend(charge=7)))
    client.run(chain(spend(fail=True)))
    client.until(client.start(chain(spend(gate=deployment.gate()[0]))), queued=False)
    client.start(chain())
    client.ok("GET", "/metrics", 403)
    response = deployment.operator().get("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain")
    found = {
        (sample.name.removeprefix("stageflow_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }
    assert (found["runs", "failed"], found["month_spent", "tokens"]) == (1, 7)
    assert (found["queue_depth",], found["refusals_total", "403"]) == (1, 1)
    assert found["queue_age_seconds",] > 0 and ("loop_lag_seconds",) in found


def test_the_command_line_does_what_the_api_does(one_process):
    name = uuid4().hex

    def tenant(*words):
        done = one_process.command("tenant", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    tenant("set", name, "--plan", "basic", "--overrides", '{"max_queued": 9}')
    token = one_process.command("token", "create", "--tenant", name, "--role", "runner").stdout
    with Client(one_process.server.url, token.strip()) as client:
        meta = client.ok("GET", "/api/meta")
        assert (meta["plan"], meta["max_queued"], meta["role"]) == ("basic", 9, "runner")
        tenant("suspend", name)
        client.ok("POST", "/api/run", 403, json={"name": "p"})
        (listed,) = (row for row in json.loads(tenant("list", "--json")) if row["id"] == name)
        assert (listed["status"], listed["overrides"]) == ("suspended", {"max_queued": 9})
        tenant("resume", name)
        one_process.command("token", "create", "--tenant", name, "--plan", "pro")
        meta = client.ok("GET", "/api/meta")
        assert (meta["plan"], meta["status"]) == ("pro", "active")
        tenant("delete", name)
        client.ok("GET", "/api/meta", 401)
    token = one_process.command("token", "create", "--operator").stdout
    with Client(one_process.server.url, token.strip()) as operator:
        operator.ok("GET", url(name), 404)


@pytest.mark.empty_database
def test_migrating_gives_a_tenant_the_plan_of_its_newest_valid_token(database_url, tmp_path):
    *stores, server = Records.schemas
    (first,) = server.migrations.glob("0001_*.py")
    (tmp_path / "released").mkdir()
    (tmp_path / "released" / first.name).write_text(first.read_text())

    class Released(Records):
        schemas = (*stores, Schema(server.version_table, tmp_path / "released"))

    old = [
        ("moved", "basic", None),
        ("moved", "pro", None),
        ("moved", "large", 9),
        ("gone", "a", 9),
    ]
    keys = ("id", "hash", "tenant", "plan", "created", "revoked")
    rows = [
        dict(zip(keys, (f"sf_{n}", tokens.hash_of(f"sf_{n}_x"), t, p, n, revoked), strict=True))
        for n, (t, p, revoked) in enumerate(old)
    ]
    with Released(database_url) as records:
        table = sa.table("stageflow_tokens", *map(sa.column, keys))
        records.database.write(lambda connection: connection.execute(table.insert(), rows))
    with Records(database_url) as records:
        found = records.database.read(lambda c: tenants.changed_since(c, 0))
        assert {row.id: (row.plan, row.status) for row in found} == {
            "moved": ("pro", "active"),
            "gone": ("a", "suspended"),
        }
        kept = records.database.read(lambda c: tokens.changed_since(c, 0))
        assert sorted((t.hash, t.tenant, t.role, t.revoked) for t in kept) == sorted(
            (row["hash"], row["tenant"], "author", row["revoked"]) for row in rows
        )
