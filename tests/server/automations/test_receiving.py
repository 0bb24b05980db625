"""Webhooks, and the host's events."""

from base64 import b64encode
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from stageflow.config import Config
from stageflow.server import create_app
from tests.server.automations.host import firings, hook, put, run_ids, save
from tests.server.deployment import at_once, eventually
from tests.server.graphs import chain, spend

FORM, JSON = "application/x-www-form-urlencoded", "application/json"
MULTIPART = "multipart/form-data; boundary=b"
HOOK_KEY = "whsec_" + b64encode(b"the sender's key").decode()
once = pytest.mark.parametrize("server", ["one_process"], indirect=True)


def part(disposition, value):
    return (
        f"--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + value + b"\r\n"
    )


def send(stranger, path, content, kind):
    return stranger.post(path, content=content, headers={"Content-Type": kind} if kind else {})


@once
@pytest.mark.parametrize(
    ("content", "kind", "data"),
    [
        (b'{"a": [1, "\\u0000"], "nodes": 1}', JSON, {"a": [1, "\0"], "nodes": 1}),
        (b'\xef\xbb\xbf"x"', "application/cloudevents+JSON; charset=UTF-8", "x"),
        (b'{"a": 1}', FORM, {"a": 1}),
        (b"[1]", None, [1]),
        (b"a=1&b=%D1%8F+x&a=2&c=", FORM, {"a": ["1", "2"], "b": "я x", "c": ""}),
        (b"a=%FF", f"{FORM}; charset=windows-1251", {"a": "я"}),
        (b"<a/>", "text/xml", "<a/>"),
        (b"", JSON, None),
        (
            part('name="имя"', b"1\r\n\r\n2") + part('name="f"; filename="a"', b"\xff") + b"--b--",
            MULTIPART,
            {"имя": "1\r\n\r\n2", "f": {"filename": "a", "type": "text/plain", "base64": "/w=="}},
        ),
    ],
)
def test_a_webhooks_body_becomes_its_runs_data(client, stranger, content, kind, data):
    accepted = send(stranger, hook(client), content, kind)
    assert accepted.status_code == 202, accepted.text
    state = client.settled(accepted.json()["id"])
    assert state["vars"]["trigger"]["data"] == data
    assert (state["trigger"], state["outcome"]) == ("it", "completed")


@once
@pytest.mark.parametrize(
    ("content", "kind", "status", "words"),
    [
        (b'{"a": ', JSON, 400, "line 1"),
        (b"\xff", JSON, 400, "not UTF-8 text (byte 0)"),
        (b"a=%FF", FORM, 400, "not UTF-8"),
        (b"a", "text/plain; charset=punycode", 415, "unknown charset"),
        (b"a", "text/plain; charset*=utf-8''utf-16%00", 415, "unknown charset"),
        (b"a", "text/plain; charset*0=a; charset*=b", 400, "parameter"),
        (part("name*=idna''%ff", b"") + b"--b--", MULTIPART, 400, "parameter"),
        (b"[" * 300 + b"]" * 300, JSON, 400, "nest"),
        (b"a&" * 1000, FORM, 413, "1,000 fields"),
        (part('name="a"', b"") * 1001 + b"--b--", MULTIPART, 413, "1,000 fields"),
        (part('name="a"', b"1"), MULTIPART, 400, "must end with its boundary"),
        (b"x" * 4_000_001, "text/plain", 413, "frame_bytes"),
        (b"x" * 10_000_001, "text/plain", 413, "over 10 MB"),
    ],
    ids=lambda value: repr(value[:12]) if isinstance(value, bytes) else None,
)
def test_a_bad_body_is_refused_and_makes_no_run(client, stranger, content, kind, status, words):
    refused = send(stranger, hook(client), content, kind)
    assert refused.status_code == status and words in refused.json()["error"]
    assert run_ids(client) == []


@pytest.mark.parametrize("header", ["Idempotency-Key", "webhook-id"])
def test_one_key_gives_one_run(client, stranger, header):
    path, other = hook(client), hook(client, name="other")
    sent = at_once(8, lambda n: stranger.ok("POST", path, 202, json=n, headers={header: "k"}))
    assert [{"id": id} for id in run_ids(client)] * 8 == sent
    assert len(firings(client)) == 1
    assert stranger.ok("POST", other, 202, headers={header: "k"}) not in sent


@once
def test_a_webhook_with_a_secret_takes_only_what_is_signed(client, stranger):
    path, body = hook(client, webhook={"secret": "HOOK_KEY"}), b'{"a": 1}'

    def signed(id="1", key=HOOK_KEY, minutes_ago=0, sent=body, **more):
        moment = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        headers = {"webhook-id": id, "webhook-timestamp": str(int(moment.timestamp()))}
        headers["webhook-signature"] = Webhook(key).sign(id, moment, body)
        return stranger.post(path, content=sent, headers=headers | more)

    assert "HOOK_KEY is not set" in signed().json()["error"]
    client.put("/api/secrets/HOOK_KEY", json={"value": HOOK_KEY}).raise_for_status()
    accepted = signed()
    assert accepted.status_code == 202
    assert signed(**{"Idempotency-Key": "overheard"}).json() == accepted.json()
    forged = [signed(key="whsec_YWJj"), signed("2", minutes_ago=6), signed("3", sent=b"{}")]
    forged += [stranger.post(path, content=body) for _ in range(20)]
    assert {response.status_code for response in forged} == {401}
    assert run_ids(client) == [accepted.json()["id"]]
    assert "not signed" in firings(client)[-1]["reason"]
    assert signed("4").status_code == 202


@once
def test_an_address_cannot_be_guessed_and_dies_with_its_trigger(server, client, stranger):
    path = hook(client)
    viewer = server.client(tenant=client.tenant, role="viewer")
    assert viewer.ok("GET", "/api/triggers/it")["url"] is None
    flipped = path[:10] + ("A" if path[10] != "A" else "B") + path[11:]
    for forged in (flipped, path[:-1], path + "A", path + "=", "/hooks/я", "/hooks/A"):
        assert stranger.post(forged).status_code == 404
    assert stranger.get(path.replace("hooks", "answer")).status_code == 404
    assert stranger.get(path).status_code == 405
    client.delete("/api/triggers/it")
    assert hook(client) != path and stranger.post(path).status_code == 404
    with stranger.unread("POST", path, size=10) as connection:  # it is on no tenant's account now
        assert b" 404 " in connection.recv(100)
    assert run_ids(client) == []


@once
def test_a_flood_on_a_webhook_is_on_its_tenants_account_alone(server, stranger):
    flooded, quiet = server.client(max_running=1, max_queued=1), server.client()
    gate, open_gate = server.gate()
    path, other = hook(flooded, chain(spend(gate=gate))), hook(quiet)
    sent = at_once(30, lambda _: stranger.post(path))
    assert sorted(response.status_code for response in sent) == [202] * 2 + [429] * 28
    assert "queue is full" in firings(flooded)[-1]["reason"]
    with ExitStack() as stack:
        for _ in range(259):
            stack.enter_context(stranger.unread("POST", path, size=10))
        eventually(lambda: "259 requests open" in flooded.get("/api/meta").text)
        assert quiet.settled(stranger.ok("POST", other, 202)["id"])["outcome"] == "completed"
    open_gate()
    eventually(lambda: stranger.post(path).status_code == 202)


def test_with_no_public_url_an_address_is_where_the_app_is_mounted(tmp_path):
    app = create_app(Config(root=tmp_path), worker=False)
    product = Starlette(routes=[Mount("/flows", app)], lifespan=app.lifespan)
    with TestClient(product, "http://localhost:81/flows") as client:
        save(client)
        made = client.put("/api/triggers/it", json={"pipeline": "job", "on": {"webhook": {}}})
        assert made.json()["url"].startswith("http://localhost:81/flows/hooks/")
        assert client.post(made.json()["url"]).status_code == 202


def event(client, data, status=200, type="ticket.created", key=None):
    headers = {"Idempotency-Key": key} if key else {}
    body = {"type": type, "data": data}
    return client.ok("POST", "/api/events", status, json=body, headers=headers)


def test_an_event_starts_the_triggers_whose_conditions_it_meets(server, client):
    save(client)
    put(client, {"event": "ticket.created"}, "all")
    put(client, {"event": "ticket.created"}, "off", enabled=False)
    put(client, {"event": "ticket.created", "when": "data.priority == 'high'"})

    def started(*given, **more):
        return sorted(client.state(id)["trigger"] for id in event(client, *given, **more)["runs"])

    assert started({"priority": "high"}) == ["all", "it"]
    assert started({"priority": "low"}) == started({}) == ["all"]
    assert started({}, type="other") == event(server.client(), {})["runs"] == []
    fired, failed = firings(client)
    assert client.state(fired["run"])["vars"]["trigger"]["data"] == {"priority": "high"}
    assert failed["status"] == "refused" and "priority" in failed["reason"]
    sent = at_once(6, lambda _: event(client, {"priority": "high"}, key="k"))
    assert sent == sent[:1] * 6 and len(run_ids(client)) == 6
    assert "another body" in event(client, {}, 409, key="k")["error"]


@once
def test_a_condition_is_bounded_and_must_give_a_bool(client):
    save(client)
    put(client, {"event": "a", "when": "data.all(x, data.all(y, x + y >= 0))"}, "dear")
    put(client, {"event": "a", "when": "data"})
    assert event(client, list(range(2000)), type="a") == {"runs": []}
    assert "expression_cost" in firings(client, "dear")[0]["reason"]
    assert "must give a bool" in firings(client)[0]["reason"]


def test_an_event_with_no_room_for_all_its_runs_starts_none(server):
    client, (gate, open_gate) = server.client(max_running=1, max_queued=1), server.gate()
    save(client)
    for name in ("it", "other"):
        put(client, {"event": "ticket.created"}, name)
    blocker = client.start(chain(spend(gate=gate)))
    assert "queue is full" in event(client, 1, 429, key="k")["error"]
    assert run_ids(client) == [blocker]
    open_gate()
    client.settled(blocker)
    assert len(event(client, 1, key="k")["runs"]) == 2


@once
def test_the_hosts_declared_events_are_listed(client):
    example = {"priority": "high", "on": "2027-01-04"}
    assert client.ok("GET", "/api/events")["events"] == [
        {"type": "ticket.created", "description": "A customer wrote", "example": example}
    ]
