"""The secrets that each tenant supplies for itself."""

import json
from hashlib import sha256

import pytest

from tests.server.deployment import CANARY, Deployment, eventually
from tests.server.graphs import chain, stage, wait

OLD_KEY, NEW_KEY = "o" * 32, "n" * 32
VALUE = "crm-5e1f/ключ"
STAGES = '''
from hashlib import sha256

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

import stageflow.otel

provider = TracerProvider()
spans = ConsoleSpanExporter(
    out=(HERE / "spans").open("a"), formatter=lambda span: span.to_json(indent=None) + "\\n"
)
provider.add_span_processor(SimpleSpanProcessor(spans))
stageflow.otel.instrument(provider)

@register_stage("Whose")
class Whose(BaseStage):
    async def run(self):
        self.set_outputs({"tenant": [self.tenant.id, self.tenant.plan, self.tenant.metadata]})

@register_stage("Crm")
class Crm(BaseStage):
    """
    secrets: [CRM_TOKEN]
    reserve: {crm_calls: 1}
    """

    async def run(self):
        token = self.secret("CRM_TOKEN")
        self.emit("calling", {"url": f"https://crm.test/?key={token}"})
        if self.arguments.get("fail"):
            raise ConnectionError(f"refused {token}")
        self.set_outputs({"digest": sha256(token.encode()).hexdigest()})
'''
GRAPH = chain(stage("Crm", {"digest": "digest"}))
URL = "/api/secrets/CRM_TOKEN"


@pytest.fixture
def deployment(request, tmp_path, monkeypatch):
    database_url = request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")
    monkeypatch.setenv("STAGEFLOW_SECRET_KEY", OLD_KEY)
    monkeypatch.setenv("CRM_TOKEN", "the host's")
    with Deployment(tmp_path, database_url, 'tenant_secrets = ["CRM_TOKEN"]') as deployment:
        with (tmp_path / "stages.py").open("a") as file:
            file.write(STAGES)
        yield deployment


def reads(client, value):
    return client.run(GRAPH)["vars"].get("digest") == sha256(value.encode()).hexdigest()


def warnings(client):
    found = client.ok("POST", "/api/validate", json={"pipeline": GRAPH})["warnings"]
    assert client.put("/api/pipelines/p", json={"pipeline": GRAPH}).json()["warnings"] == found
    return [(warning["code"], warning["node"]) for warning in found]


@pytest.mark.parametrize("deployment", ["sqlite", "postgres"], indirect=True)
def test_a_stage_reads_its_own_tenants_secret_and_nobody_else_sees_it(deployment):
    deployment.split(workers=1)
    client, other = deployment.client(), deployment.client()
    assert warnings(client) == [("missing_secret", "n1")]
    assert client.put(URL, json={"value": VALUE}).status_code == 204
    assert reads(client, VALUE) and warnings(client) == []
    assert client.ok("GET", "/api/secrets")["names"] == ["CRM_TOKEN"]
    assert other.ok("GET", "/api/secrets")["missing"] == ["CRM_TOKEN"]
    assert "no secret 'CRM_TOKEN'" in other.run(GRAPH)["error"]

    failed = client.run(chain(stage("Crm", fail=True)))
    assert failed["error"] == "ConnectionError: refused ***"
    operator = deployment.operator()
    seen = [client.events(failed["id"]), deployment.every_row(), client.get(URL).text]
    seen += [operator.get(f"/api/admin/{what}").text for what in ("tenants", "audit")]
    seen += [client.get(f"/api/run/{failed['id']}{part}").text for part in ("", "/pipeline")]
    seen += [client.put(URL, content=f'{{"value": "{VALUE}", oops}}').text]
    # The processes' logs, their spans, and SQLite's files.
    assert "ConnectionError" in (deployment.folder / "spans").read_text()
    assert any("refused ***" in process.output for process in deployment.processes)
    seen += [file.read_bytes() for file in deployment.folder.iterdir() if file.is_file()]
    assert "crm-5e1f" not in str(seen)

    for body in ({"value": ""}, {"value": 5}, {"value": "x" * 16_001}):
        client.ok("PUT", URL, 400, json=body)
    assert "CRM_TOKEN" in client.ok("PUT", "/api/secrets/CANARY", 404, json={"value": "x"})["error"]
    assert reads(client, VALUE)
    assert [client.delete(URL).status_code for _ in range(2)] == [204, 404]
    assert client.run(GRAPH)["outcome"] == "failed"


def test_keys_rotate_and_a_wrong_one_stops_the_server_from_starting(deployment, monkeypatch):
    deployment.serve()
    client = deployment.client()
    client.put(URL, json={"value": VALUE}).raise_for_status()
    deployment.server.kill()
    for key, cause in {"": "needs a random key", "short": "32 char", NEW_KEY: "no key in"}.items():
        monkeypatch.setenv("STAGEFLOW_SECRET_KEY", key)
        done = deployment.command("serve", "--port", "0")
        assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
    monkeypatch.setenv("STAGEFLOW_SECRET_KEY", f"{NEW_KEY},{OLD_KEY}")
    assert "1 secret " in deployment.command("tenant", "rekey").stderr
    monkeypatch.setenv("STAGEFLOW_SECRET_KEY", NEW_KEY)
    deployment.serve()
    assert reads(client, VALUE)

    deployment.server.kill()
    monkeypatch.setenv("STAGEFLOW_SECRET_KEY", OLD_KEY)
    assert "--drop-unreadable" in deployment.command("tenant", "rekey").stderr
    assert "dropped 1" in deployment.command("tenant", "rekey", "--drop-unreadable").stderr
    deployment.serve()
    assert client.ok("GET", "/api/secrets")["missing"] == ["CRM_TOKEN"]


def test_a_run_whose_worker_lacked_the_key_can_be_retried(deployment, monkeypatch):
    worker = deployment.launch("worker").ready()
    monkeypatch.setenv("STAGEFLOW_SECRET_KEY", f"{NEW_KEY},{OLD_KEY}")
    deployment.serve("--no-worker")
    client = deployment.client()
    client.put(URL, json={"value": VALUE}).raise_for_status()
    run_id = (failed := client.run(GRAPH))["id"]
    assert "no key in" in failed["error"]
    worker.end()
    client.control(run_id, "retry")
    deployment.launch("worker")
    assert client.settled(run_id)["outcome"] == "completed"


def test_a_stage_whose_secret_is_unset_costs_nothing_and_is_retried_once_it_is_set(deployment):
    deployment.serve()
    client = deployment.client()
    failed = client.run(GRAPH)
    assert "no secret 'CRM_TOKEN'" in failed["error"] and "crm_calls" not in failed["meters"]
    client.put(URL, json={"value": VALUE})
    client.ok("POST", f"/api/run/{failed['id']}/control", json={"action": "retry"})
    state = client.settled(failed["id"])
    assert (state["outcome"], state["meters"]["crm_calls"]) == ("completed", 1)


def test_a_key_is_taken_without_the_space_around_it(deployment):
    deployment.serve()
    client = deployment.client()
    client.put(URL, json={"value": f" {VALUE}\r\n"})
    client.ok("PUT", URL, 400, json={"value": " \n"})
    assert reads(client, VALUE)


def test_a_tenant_cannot_choose_a_secret_that_uncovers_the_hosts(deployment):
    deployment.serve()
    client = deployment.client()
    for guess in ("Z", CANARY[0], CANARY[:5]):
        client.put(URL, json={"value": f"refused the key {guess}"}).raise_for_status()
        assert client.run(chain(stage("Leak")))["error"] == "ConnectionError: refused the key ***"


def test_setting_a_secret_again_and_again_cannot_fill_the_audit_log(deployment):
    deployment.serve("--no-worker")
    client = deployment.client(max_stored_bytes=1_200)
    assert [client.put(URL, json={"value": VALUE}).status_code for _ in range(3)] == [204, 204, 413]
    assert client.delete(URL).status_code == 204


def test_stages_logs_and_spans_know_the_tenant_and_a_trace_crosses_the_queue(deployment):
    (worker,), client = deployment.split(workers=1), deployment.client()
    url, metadata = f"/api/admin/tenants/{client.tenant}", {"region": "eu"}
    deployment.operator().ok("PUT", url, json={"metadata": metadata})
    trace, parent = "ab" * 16, "cd" * 8
    client.headers["traceparent"] = f"00-{trace}-{parent}-01"
    graph = chain(wait(), stage("Whose", {"tenant": "whose"}), stage("Crm"))
    run_id = client.run(graph, vars={"tenant": "another"})["id"]
    client.answer(run_id, "approval", {"ok": True})
    assert client.until(run_id, outcome="failed")["vars"]["whose"] == [
        client.tenant,
        "pro",
        metadata,
    ]
    eventually(lambda: f"of tenant '{client.tenant}' failed" in worker.output)
    spans = list(map(json.loads, (deployment.folder / "spans").read_text().splitlines()))
    assert {span["context"]["trace_id"] for span in spans} == {f"0x{trace}"}
    segments = [span for span in spans if span["name"] == "stageflow.run"]
    assert [(s["parent_id"], s["attributes"]["stageflow.tenant.id"]) for s in segments] == [
        (f"0x{parent}", client.tenant)
    ] * 2
    client.headers["traceparent"] = "nonsense"
    assert client.run(chain())["outcome"] == "completed"


def test_a_secret_copied_into_another_tenants_row_is_useless(deployment):
    deployment.serve()
    deployment.client(tenant="acme").put(URL, json={"value": VALUE}).raise_for_status()
    deployment.client(tenant="thief")
    deployment.change(
        "UPDATE stageflow_tenants"
        " SET secrets = (SELECT secrets FROM stageflow_tenants WHERE id = 'acme')"
    )
    assert "no key in" in deployment.client(tenant="thief").run(GRAPH)["error"]
