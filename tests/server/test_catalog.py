"""Plans, validation, saved pipelines and the editor's page."""

import json
import mimetypes
import re

import pytest
from starlette.testclient import TestClient

from stageflow.config import Config
from stageflow.server import create_app
from stageflow.server.api import editor
from tests.server.deployment import at_once
from tests.server.graphs import chain, each, put, spend


def test_a_plan_shows_only_what_it_allows_and_another_can_be_previewed(one_process):
    client = one_process.client("basic")
    meta = client.ok("GET", "/api/meta")
    assert (meta["api"], meta["plan"], meta["stages"]) == (1, "basic", 2)
    assert meta["node_types"] == ["entry", "stage", "terminal"]
    assert meta["limits"]["counters"] == {"seconds": 300, "steps": 20, "tokens": 100}
    assert client.ok("GET", "/api/stages")["stages"].keys() == {"Spend", "SetValueStage"}
    assert "Leak" not in client.get("/api/schema").text
    assert client.ok("GET", "/api/secrets") == {"names": [], "source": "env"}

    preview = client.ok("GET", "/api/meta?plan=pro")
    assert (preview["plan"], preview["plan_source"], preview["cycles"]) == ("pro", "query", True)
    assert "Leak" in client.ok("GET", "/api/stages?plan=pro")["stages"]
    assert meta["plans"] == ["pro", "basic"]
    private = client.ok("GET", "/api/meta?plan=large", 400)
    assert private == client.ok("GET", "/api/meta?plan=gold", 400)
    assert private["error"].endswith("the plans are pro, basic")


def test_problems_follow_the_language(one_process):
    client, russian = one_process.client("basic"), {"Accept-Language": "de, ru;q=0.9, en;q=0.8"}
    refused = {"json": {"pipeline": chain({"type": "sleep", "for": 1})}, "headers": russian}
    for method, path, status in (("POST", "/api/validate", 200), ("PUT", "/api/pipelines/a", 400)):
        (problem,) = client.ok(method, path, status, **refused)["problems"]
        assert problem["text"] == "тариф не разрешает узлы типа «Пауза»"
        assert problem["params"] == {"type": "sleep"}


def test_a_tenant_reads_of_its_plan_and_its_own_words_stay(one_process):
    graph = chain({"type": "stage", "stage": "policy"})
    (problem,) = one_process.client("basic").ok("POST", "/api/validate", json={"pipeline": graph})[
        "problems"
    ]
    assert problem["text"] == "stage 'policy' is not allowed by the plan"


def test_stage_prose_follows_the_language(one_process):
    client, russian = one_process.client(), {"Accept-Language": "ru-RU, en;q=0.8"}

    def description(query):
        stages = client.ok("GET", f"/api/stages{query}", headers=russian)["stages"]
        return stages["Spend"]["description"]

    assert (description(""), description("?locale=en")) == ("Потратить токены", "Spend tokens")


def test_validation_gives_problems_warnings_and_the_estimate(one_process):
    client, graph = one_process.client("basic"), each("[1, 2]", spend(reserve=30))
    graph["nodes"].append({"id": "lost", "type": "terminal"})
    found = client.ok("POST", "/api/validate", json={"pipeline": graph})
    assert (found["valid"], [p["node"] for p in found["problems"]]) == (False, ["n1"])
    assert [warning["node"] for warning in found["warnings"]] == ["lost"]
    assert found["estimate"]["meters"]["tokens"]["at_most"] == 60
    assert client.ok("POST", "/api/validate?plan=pro", json={"pipeline": graph})["valid"]
    broken = client.ok("POST", "/api/validate", json={"pipeline": [1]})
    assert (broken["valid"], broken["estimate"]) == (False, None)


def test_examples_are_the_readable_files_of_the_folder(one_process):
    (one_process.folder / "hello.json").write_text(json.dumps(chain()), "utf-8-sig")
    (one_process.folder / "broken.json").write_text("{")
    (one_process.folder / "vars.json").write_text("{}")
    examples = one_process.client().ok("GET", "/api/examples")["examples"]
    assert examples == [{"name": "hello", "pipeline": chain()}]


def test_each_save_is_a_version_that_can_be_run(client):
    url = "/api/pipelines/Мой граф"
    for version in (1, 2, 3):
        body = {"pipeline": chain(put("version", str(version)))}
        response = client.put(url, json=body, headers={"If-Match": f'"{version - 1}"'})
        assert response.status_code == (201 if version == 1 else 200)
        assert response.headers["ETag"] == f'"{version}"'
    client.ok("PUT", url, 400, json={"pipeline": chain(put("a", "1 +"))})
    assert client.ok("GET", url)["version"] == 3
    assert client.ok("GET", f"{url}?version=1")["pipeline"] == chain(put("version", "1"))
    client.ok("GET", f"{url}?version=4", 404)
    page = client.ok("GET", f"{url}/versions?limit=2")
    rest = client.ok("GET", f"{url}/versions?cursor={page['next']}")
    assert [saved["version"] for saved in page["versions"] + rest["versions"]] == [3, 2, 1]

    state = client.run(None, name="Мой граф", version=2)
    assert (state["vars"], state["name"], state["version"]) == ({"version": 2}, "Мой граф", 2)
    assert client.run(None, name="Мой граф")["vars"] == {"version": 3}
    client.ok("DELETE", url, 409, headers={"If-Match": '"2"'})
    assert client.delete(url).status_code == 204
    client.ok("GET", url, 404)
    assert client.ok("GET", "/api/pipelines")["pipelines"] == []
    client.ok("PUT", url, 409, json=body, headers={"If-Match": "*"})
    assert client.ok("PUT", url, 201, json=body, headers={"If-Match": '"0"'})["version"] == 4
    assert client.ok("PUT", url, json=body, headers={"If-Match": "*"})["version"] == 5
    client.ok("GET", f"{url}?version=3", 404)


def test_if_none_match_does_not_overwrite(client):
    def save(graph, status):
        options = {"json": {"pipeline": graph}, "headers": {"If-None-Match": "*"}}
        client.ok("PUT", "/api/pipelines/once", status, **options)

    save(chain(), 201)
    save(chain(put("a", "1")), 412)
    assert client.ok("GET", "/api/pipelines/once")["pipeline"] == chain()


def test_of_racing_saves_from_one_version_one_wins(client):
    def save(_):
        options = {"json": {"pipeline": chain()}, "headers": {"If-Match": '"0"'}}
        return client.put("/api/pipelines/shared", **options).status_code

    assert sorted(at_once(8, save)) == [201] + [409] * 7


def test_pipelines_are_listed_by_name_in_pages(client):
    for name in "cabb":
        client.put(f"/api/pipelines/{name}", json={"pipeline": chain()})
    first = client.ok("GET", "/api/pipelines?limit=2")
    second = client.ok("GET", f"/api/pipelines?limit=2&cursor={first['next']}")
    listed = [
        (saved["name"], saved["version"]) for saved in first["pipelines"] + second["pipelines"]
    ]
    assert (listed, second["next"]) == ([("a", 1), ("b", 2), ("c", 1)], None)


def test_a_saved_graph_is_checked_again_under_the_plan_that_runs_it(server):
    pro = server.client()
    pro.ok("PUT", "/api/pipelines/batch", 201, json={"pipeline": each("[1]", spend())})
    server.client("basic", pro.tenant).ok("POST", "/api/run", 400, json={"name": "batch"})


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setattr(editor, "STATIC", tmp_path)
    with TestClient(create_app(Config(root=tmp_path), worker=False), "http://localhost") as client:
        yield client


def test_the_page_gets_a_new_nonce_each_time(tmp_path, browser):
    (tmp_path / "index.html").write_text('<meta nonce="__CSP_NONCE__">')
    first, second = browser.get("/"), browser.get("/")
    nonce = re.fullmatch('<meta nonce="(.{20,})">', first.text)[1]
    policy = first.headers["Content-Security-Policy"]
    assert f"'nonce-{nonce}'" in policy and "script-src 'self';" in policy
    assert nonce not in second.text


def test_a_script_is_javascript_whatever_the_system_says(tmp_path, browser, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "index.js").write_text("")
    assert browser.get("/assets/index.js").headers["Content-Type"].startswith("text/javascript")
    for path in ("..%2Fstageflow.db", "%2Fetc%2Fhostname", "%00"):
        assert browser.get(f"/assets/{path}").status_code == 404


def test_without_a_bundle_the_page_says_what_to_do(browser):
    assert "npm run build" in browser.get("/").text
    assert browser.get("/assets/index.js").status_code == 404
