"""What a connection can make the server hold or wait for, with a token or without."""

import json
from contextlib import ExitStack, suppress

import pytest

from tests.server.deployment import Deployment, RawConnection, eventually
from tests.server.graphs import chain

HEAD = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"POST /api/validate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"


def reply_to(server, sent):
    with RawConnection(server.server.url) as connection:
        with suppress(ConnectionError):
            connection.sendall(sent)
        return connection.read_to_end()


@pytest.mark.parametrize(
    "sent",
    [
        HEAD + b"X: " + b"x" * 1_000_000,
        HEAD + b"X:\r\n" * 300,
        b"GET /" + b"x" * 1_000_000,
        CHUNKED + b"\r\n0\r\n" + b"X:\r\n" * 300,
    ],
    ids=["a long header", "many headers", "a long URL", "many trailers"],
)
def test_a_head_has_a_size(one_process, sent):
    head, _, body = reply_to(one_process, sent).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 431") and "200 headers" in json.loads(body)["error"]


def test_a_head_within_it_is_served(one_process):
    sent = HEAD + b"Connection: close\r\nCookie: " + b"x" * 47_000 + b"\r\n\r\n"
    assert reply_to(one_process, sent).startswith(b"HTTP/1.1 200")


def test_a_few_requests_may_stand_in_line_on_one_connection(one_process):
    last = HEAD + b"Connection: close\r\n\r\n"
    assert reply_to(one_process, (HEAD + b"\r\n") * 20 + last).count(b"200 OK") == 21
    assert reply_to(one_process, (HEAD + b"\r\n") * 5_000 + last).count(b"200 OK") < 100
    assert "Traceback" not in one_process.server.output


def test_a_body_may_come_in_chunks_but_not_byte_by_byte(one_process):
    client = one_process.client()
    body = json.dumps({"pipeline": chain()}).encode().ljust(2_000_000)
    pieces = (body[start : start + 1_000] for start in range(0, len(body), 1_000))
    assert client.ok("POST", "/api/validate", content=pieces)["valid"]
    head = CHUNKED + f"Authorization: {client.token}\r\n\r\n".encode()
    assert b"too many small chunks" in reply_to(one_process, head + b"1\r\n \r\n" * 50_000)


def test_a_body_that_is_refused_is_not_read_for_ever(one_process):
    with RawConnection(one_process.server.url) as connection, pytest.raises(ConnectionError):
        connection.sendall(CHUNKED + b"\r\n")
        for _ in range(200):
            connection.sendall(b"f4240\r\n" + bytes(1_000_000) + b"\r\n")


def test_a_slow_upload_does_not_outlast_its_callers_standing(one_process):
    operator, body = one_process.operator(), json.dumps({"pipeline": chain()}).encode()
    for method, change, status in [
        ("PUT", "", b"403"),
        ("DELETE", "/tokens/{token}", b"401"),
        ("DELETE", "", b"401"),
    ]:
        client = one_process.client()
        with client.unread("PUT", "/api/pipelines/late", size=len(body)) as connection:
            eventually(lambda: f'"{client.tenant}"' in operator.get("/metrics").text)  # noqa: B023
            url = f"/api/admin/tenants/{client.tenant}{change.format(token=client.token)}"
            operator.request(method, url, json={"status": "suspended"}).raise_for_status()
            connection.sendall(body)
            assert connection.peek(12)[9:] == status
    assert not one_process.rows("SELECT 1 FROM stageflow_pipelines WHERE name = 'late'")


def test_a_connection_that_stands_still_is_closed(tmp_path, sqlite_url):
    tuning = {"connections__STANDSTILL_SECONDS": 0.5, "bodies__UPLOAD_SECONDS": 0.2}
    with Deployment(tmp_path, sqlite_url, **tuning) as deployment:
        deployment.serve()
        client, operator = deployment.client(), deployment.operator()
        client.headers["Connection"] = operator.headers["Connection"] = "close"
        graph = {**chain(), "metadata": {"pad": "x" * 9_000_000}}
        with deployment.client(tenant=client.tenant).unread("POST", "/api/run", size=9) as upload:
            assert upload.read_to_end().startswith(b"HTTP/1.1 408")
        assert reply_to(deployment, b"") == reply_to(deployment, HEAD) == b""
        run_id = client.start(chain(), mode="step")
        deployment.change(
            f"INSERT INTO stageflow_pipelines (tenant, name, version, updated, document)"
            f" VALUES ('{client.tenant}', 'p', 1, 0, '{json.dumps(graph)}')"
        )
        with client.unread("GET", f"/api/run/{run_id}/events") as idle:
            with client.unread("GET", "/api/pipelines/p") as unread:
                assert unread.peek(12) == b"HTTP/1.1 200"
                eventually(lambda: "e+06" not in operator.get("/metrics").text)
                assert len(unread.read_to_end()) < 9_000_000
            client.control(run_id, "resume")
            assert b'"type":"finished"' in idle.read_to_end()


def test_of_many_unfinished_heads_the_oldest_is_given_up(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, connections__MOST_UNFINISHED_HEADS=3) as deployment:
        deployment.serve("--no-worker")
        client = deployment.client()
        with ExitStack() as stack:
            slow = [stack.enter_context(RawConnection(deployment.server.url)) for _ in range(4)]
            for connection in slow:
                connection.sendall(HEAD)
                client.ok("GET", "/api/meta")
            assert slow[0].read_to_end().startswith(b"HTTP/1.1 408")
            slow[1].sendall(b"\r\n")
            assert slow[1].peek(12) == b"HTTP/1.1 200"
