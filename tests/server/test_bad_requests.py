"""A bad request gets a 4xx that names the cause."""

import json

import pytest

from tests.server.graphs import chain, wait

GRAPH = json.dumps(chain())


def run_with(more):
    return f'{{"pipeline": {GRAPH}, {more}}}'


BODIES = {
    "empty": ("", "line 1, column 1"),
    "cut short": ('{"pipeline":\n [', "line 2"),
    "not UTF-8": (b'{"pipeline": "\xff"}', "not UTF-8"),
    "a list": ("[]", "Expected `object`"),
    "no graph": ("{}", "either a pipeline or the name"),
    "bare graph": (GRAPH, '{"pipeline": ...}'),
    "wrong type": (
        json.dumps({"pipeline": {**chain(), "variables": {"a": "int"}}, "vars": {"a": "x"}}),
        "vars.a: expected int",
    ),
    "two graphs": (run_with('"name": "a", "version": 1'), "picks a saved pipeline"),
    "not a graph": ('{"pipeline": 5}', "PipelineDefinitionError: "),
    "repeated key": (run_with('"vars": {"a": 1, "a": 2}'), "repeated"),
    "NaN": (run_with('"vars": {"a": NaN}'), "NaN"),
    "overflow": (run_with('"vars": {"a": 1e999}'), "too large"),
    "long number": (run_with(f'"vars": {{"a": {"9" * 5000}}}'), "digits"),
    "deep": (run_with(f'"vars": {{"a": {"[" * 300}{"]" * 300}}}'), "200 levels"),
    "deeper": ("[" * 100_000, "200 levels"),
    "mode": (run_with('"mode": "fly"'), "$.mode"),
    "half a pair": (run_with(r'"mode": "\ud800"'), "the body"),
    "delay": (run_with('"delay": -1'), "$.delay"),
    "huge delay": (run_with(f'"delay": {"9" * 400}'), "$.delay"),
    "vars": (run_with('"vars": [1]'), "$.vars"),
    "many variables": (
        run_with(f'"vars": {json.dumps({f"v{n}": 0 for n in range(20_001)})}'),
        "at most 20,000",
    ),
    "name": (r'{"name": "a\u0000"}', "name: a pipeline's name is"),
    "version": ('{"name": "a", "version": 99999999999999999999}', "$.version"),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_bad_body(one_process, case):
    body, cause = BODIES[case]
    assert cause in one_process.client().ok("POST", "/api/run", 400, content=body)["error"]


@pytest.mark.parametrize(("over", "outcome"), [(0, "completed"), (1, "budget_exceeded")])
def test_a_starting_frame_meets_its_limit_as_any_other_does(one_process, over, outcome):
    text = "x" * (4_000_000 - len('{"a":""}') + over)
    assert one_process.client().run(chain(), vars={"a": text})["outcome"] == outcome


def test_a_body_as_an_editor_on_windows_saves_it(one_process):
    body = json.dumps({"pipeline": chain()}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    one_process.client().ok("POST", "/api/run", 201, content=body)


def test_a_body_over_ten_megabytes_declared_or_not(one_process):
    client, piece = one_process.client(), b" " * 1_000_000
    for content in (piece * 11, iter([piece] * 11)):
        assert "10 MB" in client.ok("POST", "/api/run", 413, content=content)["error"]


def test_bad_parameters_and_commands(client):
    run = f"/api/run/{client.run(chain(wait()))['id']}"
    for url, cause in {
        "/api/runs?limit=0": "limit",
        "/api/runs?limit=201": "limit",
        "/api/runs?cursor=%00": "cursor",
        "/api/runs?status=lost": "status",
        "/api/usage?month=2027-13": "month",
        "/api/pipelines?cursor=%00": "cursor",
        "/api/pipelines/%00": "name",
        "/api/pipelines/a%0A": "name",
        f"/api/pipelines/{'a' * 101}": "name",
        f"/api/pipelines/a?version={10**30}": "version",
        f"{run}/events?from=-1": "from",
        f"{run}/events?frames=none": "frames",
    }.items():
        assert client.ok("GET", url, 400)["error"].startswith(cause), url
    for route, body, cause in [
        ("control", {"action": "fly"}, "$.action"),
        ("control", {"action": "step", "count": 0}, "$.count"),
        ("control", {"action": "delay", "delay": 11}, "$.delay"),
        ("vars", {"drop": "a"}, "$.drop"),
        ("vars", {"drop": ["a"] * 1001}, "length <= 1000"),
        ("vars", {"set": {f"v{n}": 0 for n in range(1000)}, "drop": ["a"]}, "at most 1,000"),
        ("input", {"payload": {}}, "`type`"),
        ("input", {"type": "approval", "payload": 5}, "PayloadValidationError"),
    ]:
        assert cause in client.ok("POST", f"{run}/{route}", 400, json=body)["error"]
    client.ok("DELETE", "/api/pipelines/a", 400, headers={"If-Match": "soon"})
    client.ok("POST", "/api/run", 400, json={}, headers={"Idempotency-Key": "k" * 201})
    for url in ("/api/run/%00", "/api/nothing"):
        assert client.ok("GET", url, 404)["problems"] == []
