"""Every route in the OpenAPI document, called by a hostile tenant beside a quiet one.

These check what is refused and what is held. `benchmarks.neighbours` measures the delays.
"""

import json
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from stageflow.config import Config
from stageflow.server import create_app
from tests.server.deployment import PATIENCE, Deployment, at_once, eventually
from tests.server.graphs import chain, each, put, wait

OPERATIONS = {
    (method.upper(), path): operation
    for path, operations in create_app(Config()).openapi()["paths"].items()
    for method, operation in operations.items()
    if "security" in operation
}
TAKE_A_BODY = [route for route, operation in OPERATIONS.items() if "requestBody" in operation]
TENANTS_OWN = [
    route for route in OPERATIONS if OPERATIONS[route]["description"] != "Roles: operator."
]
MOST_MEGABYTES = 256


@pytest.fixture
def server(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as deployment:
        deployment.serve()
        yield deployment
        assert "Traceback" not in deployment.server.output


@pytest.fixture
def quiet(server):
    """Checks that the neighbour is served."""
    client = server.client()

    def is_served():
        assert client.ok("POST", "/api/validate", json={"pipeline": chain()})["valid"]
        assert client.run(chain(), vars={"a": "x" * 50_000})["outcome"] == "completed"

    is_served()
    is_served.client = client
    return is_served


def address(path, run_id="0" * 32):
    return re.sub(r"\{\w+\}", "saved", path.replace("{id}", run_id))


def unfinished(stack, client, method, url, size=0):
    """A connection that asks, sends none of the body that it announces, and reads nothing."""
    connection = stack.enter_context(socket.socket())
    connection.settimeout(PATIENCE)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((client.base_url.host, client.base_url.port))
    head = f"{method} {url} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {client.token}\r\n"
    connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
    return connection


def held(server, client):
    """The bytes on a tenant's account."""
    found = re.search(rf'tenant="{client.tenant}"\}} (\S+)', server.operator().get("/metrics").text)
    return float(found[1]) if found else 0


def megabytes(server, key):
    status = Path(f"/proc/{server.server.child.pid}/status").read_text()
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1000


def change(server, client, **overrides):
    server.operator().ok(
        "PUT", f"/api/admin/tenants/{client.tenant}", json={"overrides": overrides}
    )


def test_open_requests_are_counted_on_every_route(server, quiet):
    hostile = server.client()
    change(server, hostile, max_running=1, max_queued=0)
    with ExitStack() as stack:
        for _ in range(258):
            unfinished(stack, hostile, "POST", "/api/validate", 10)
        eventually(lambda: held(server, hostile) == 258 * 40)
        for method, path in OPERATIONS:
            error = hostile.ok(method, address(path), 429)["error"]
            assert "258 requests open" in error
            assert quiet.client.request(method, address(path)).status_code != 429
        quiet()
    eventually(lambda: hostile.get("/api/meta").status_code == 200)


def test_bodies_are_counted_on_every_route(server, quiet):
    hostile, before = server.client(), megabytes(server, "VmRSS")
    swelling = b'{"pipeline":[%s[]]}' % (b"[]," * 3_300_000)
    for method, path in (route for route in TAKE_A_BODY if route in TENANTS_OWN):
        url = address(path)
        assert "10 MB" in hostile.ok(method, url, 413, content=b" " * 10_000_001)["error"]
        assert "max_memory_bytes" in hostile.ok(method, url, 413, content=swelling)["error"]
        with ExitStack() as stack:
            for _ in range(20):
                unfinished(stack, hostile, method, url, 9_000_000)
            eventually(lambda: held(server, hostile) == 5 * 36_000_000)
            refused = hostile.request(method, url, content=b" " * 9_000_000)
            assert refused.status_code == 429 and "max_memory_bytes" in refused.text
            assert refused.headers["Retry-After"] and hostile.ok("GET", "/api/meta")
            quiet()
        eventually(lambda: held(server, hostile) == 0)
    assert megabytes(server, "VmHWM") - before < MOST_MEGABYTES


def test_an_upload_that_never_finishes_is_given_up(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as deployment, ExitStack() as stack:
        with (tmp_path / "tuning.py").open("a") as tuning:
            tuning.write("\nfrom stageflow.server.api import bodies\nbodies.UPLOAD_SECONDS = 0.2")
        deployment.serve("--no-worker")
        connection = unfinished(stack, deployment.client(), "POST", "/api/run", 1000)
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_answers_that_nobody_reads_are_counted_on_every_route(server, quiet):
    hostile = server.client()
    graph = each("[1, 2, 3, 4, 5, 6]", put("b", "vars.a + string(vars.item)"), mode="sequential")
    graph["metadata"] = {"pad": "x" * 7_000_000}
    hostile.ok("PUT", "/api/pipelines/saved", 201, json={"pipeline": graph})
    started = eventually(
        lambda: (
            hostile.post("/api/run", json={"name": "saved", "vars": {"a": "y" * 1_900_000}})
            .json()
            .get("id")
        )
    )
    (ended,) = eventually(lambda: hostile.ok("GET", "/api/runs?status=finished")["runs"])
    assert ended["outcome"] == "completed"
    before = megabytes(server, "VmRSS")
    for path in (path for method, path in TENANTS_OWN if method == "GET"):
        with ExitStack() as stack:
            readers = [unfinished(stack, hostile, "GET", address(path, started)) for _ in range(60)]
            statuses = {reader.recv(12, socket.MSG_PEEK)[9:] for reader in readers}
            assert statuses <= {b"200", b"429"}, path
            quiet()
            assert megabytes(server, "VmRSS") - before < MOST_MEGABYTES, path
        eventually(lambda: held(server, hostile) == 0)


@pytest.mark.parametrize(
    ("method", "url"),
    [("POST", "/api/validate"), ("POST", "/api/run"), ("PUT", "/api/pipelines/slow")],
)
def test_a_tenant_that_keeps_stalling_the_process_is_refused(server, quiet, method, url):
    hostile = server.client()
    quiet.client.until(quiet.client.start(chain(wait()), mode="step"), waiting=True)

    def send(number):
        # Never valid, and never the same, so that nothing is kept from one to the next.
        graph = chain(
            put("a", f"[{'a.b + 1, ' * 5_000}{number}]"), {"type": "stage", "stage": "No"}
        )
        return hostile.request(method, url, content=json.dumps({"pipeline": graph}))

    (refused, *_) = eventually(lambda: [r for r in at_once(8, send) if r.status_code == 429])
    assert "share of processor time" in refused.text and int(refused.headers["Retry-After"]) > 1
    assert hostile.ok("GET", "/api/meta")
    quiet()
