"""The secrets that each tenant supplies for itself."""

from hashlib import sha256

import pytest

from tests.server.deployment import Deployment
from tests.server.graphs import chain, stage

OLD_KEY, NEW_KEY = "o" * 32, "n" * 32
VALUE = "crm-5e1f/ключ"
STAGES = '''
from hashlib import sha256

@register_stage("Crm")
class Crm(BaseStage):
    """
    secrets: [CRM_TOKEN]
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
def deployment(tmp_path, database_url, monkeypatch):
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


def test_a_secret_copied_into_another_tenants_row_is_useless(deployment):
    deployment.serve()
    deployment.client(tenant="acme").put(URL, json={"value": VALUE}).raise_for_status()
    deployment.client(tenant="thief")
    deployment.change(
        "UPDATE stageflow_tenants"
        " SET secrets = (SELECT secrets FROM stageflow_tenants WHERE id = 'acme')"
    )
    assert "no key in" in deployment.client(tenant="thief").run(GRAPH)["error"]
