"""Every route in the OpenAPI document, called by a hostile tenant beside a quiet one.

These check what is refused and what is held. `benchmarks.neighbours` measures the delays.
"""

import json
import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests.server.deployment import Client, Deployment, at_once, eventually
from tests.server.graphs import chain, each, new_texts, put, stage, wait
from tests.server.routes import (
    BODIES,
    MINE,
    OF_TENANTS,
    OPERATIONS,
    ROLES,
    SIGNED_IN,
    address,
    call,
    furnish,
)

TAKE_A_BODY = [route for route in OF_TENANTS if "requestBody" in OPERATIONS[route]]
MOST_MEGABYTES = 256
THREADED = """
import threading, time

@register_stage("Block")
class Block(BaseStage):
    def run(self):
        trace(self, "start")
        while not (HERE / self.arguments["gate"]).exists():
            time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neighbours")
    with Deployment(folder, f"sqlite:///{folder}/stageflow.db") as deployment:
        with (folder / "stages.py").open("a") as file:
            file.write(THREADED)
        deployment.serve()
        yield deployment


@pytest.fixture
def quiet(server):
    """Checks that the neighbour is served, and at the end that the process kept its size."""
    client = server.client()

    def is_served():
        assert client.ok("POST", "/api/validate", json={"pipeline": chain()})["valid"]
        assert client.run(chain(), vars={"a": "x" * 50_000})["outcome"] == "completed"

    is_served()
    is_served.client, before = client, server.server.reset_peak()
    yield is_served
    assert server.server.megabytes("VmHWM") - before < MOST_MEGABYTES
    assert "Traceback" not in server.server.output


def held(server, client):
    """The bytes on a tenant's account."""
    found = re.search(
        rf'memory_bytes\{{tenant="{client.tenant}"\}} (\S+)', server.operator().get("/metrics").text
    )
    return float(found[1]) if found else 0


def admitted(client, **body):
    """The id of a run that is large enough to have to wait for its tenant's share."""
    return eventually(lambda: client.post("/api/run", json=body).json().get("id"))


def statuses(connections):
    return {int(connection.peek(12)[9:]) for connection in connections}


def test_open_requests_are_counted_on_every_route(server, quiet):
    hostile = server.client(max_running=1, max_queued=0)
    with ExitStack() as stack:
        for _ in range(258):
            stack.enter_context(hostile.unread("POST", "/api/validate", size=10))
        eventually(lambda: held(server, hostile) == 258 * 40)
        for route in SIGNED_IN:
            refused = call(hostile, route)
            assert refused.status_code == 429 and "258 requests open" in refused.text, route
            assert call(quiet.client, route).status_code != 429
        quiet()
    eventually(lambda: hostile.get("/api/meta").status_code == 200)


def test_bodies_are_counted_on_every_route(server, quiet):
    hostile = server.client(max_memory_bytes=2_000_000)
    swelling = b'{"pipeline":[%s[]]}' % (b"[0]," * 10_000)
    for route in TAKE_A_BODY:
        method, url = route.split()[0], address(route)
        assert "max_memory_bytes" in hostile.ok(method, url, 413, content=swelling)["error"]
        with ExitStack() as stack:
            for _ in range(20):
                stack.enter_context(hostile.unread(method, url, size=90_000))
            eventually(lambda: held(server, hostile) == 5 * 360_000)
            refused = hostile.request(method, url, content=b" " * 90_000)
            assert refused.status_code == 429 and "max_memory_bytes" in refused.text
            assert refused.headers["Retry-After"] and hostile.ok("GET", "/api/meta")
            quiet()
        eventually(lambda: held(server, hostile) == 0)
    for route in OF_TENANTS:  # also those that take none
        with hostile.unread(route.split()[0], address(route), size=10_000_001) as connection:
            assert statuses([connection]) == {413}, route


def test_a_body_sent_to_a_tenants_webhook_is_on_its_account(server, quiet):
    hostile = server.client(max_memory_bytes=2_000_000)
    furnish(hostile)
    hook = urlsplit(hostile.ok("GET", f"/api/triggers/{MINE}")["url"]).path
    # A new route that takes a body and no token needs its place here.
    assert {route for route in ROLES if not ROLES[route] and not route.startswith("GET")} == {
        "POST /hooks/{token}",
        "POST /answer/{token}",
    }
    with Client(server.server.url) as nobody, nobody.unread("POST", hook, size=90_000):
        eventually(lambda: held(server, hostile) == 360_000)
        quiet()


def test_many_of_the_largest_bodies_at_once_fit_the_default_plan(server, quiet):
    hostile = server.client()
    wide = json.dumps({"pipeline": chain(), "vars": {"a": "😀" + "x" * 9_900_000}}).encode()
    swelling = b'{"pipeline":[%s[]]}' % (b"[]," * 3_300_000)
    sent = at_once(12, lambda n: hostile.post("/api/run", content=wide if n % 2 else swelling))
    assert {response.status_code for response in sent} <= {413, 429}
    quiet()


def test_answers_that_nobody_reads_are_counted_on_every_route(server, quiet):
    hostile = server.client()
    things = furnish(hostile)
    graph = each("[1, 2, 3]", put("b", "vars.a + string(vars.item)"), mode="sequential")
    graph["metadata"] = {"pad": "x" * 7_000_000}
    hostile.ok("PUT", f"/api/pipelines/{MINE}", json={"pipeline": graph})
    things["/api/run/{id}"] = admitted(hostile, name=MINE, vars={"a": "y" * 1_900_000})
    eventually(lambda: hostile.ok("GET", "/api/runs?outcome=completed")["runs"])
    server.change_plan(hostile, max_memory_bytes=24_000_000)
    # What deletes comes last, so that the others have something large to answer with.
    for route in sorted(OF_TENANTS, key=lambda route: route.startswith(("PUT", "DELETE"))):
        method, url = route.split()[0], address(route, things)
        body = json.dumps(BODIES.get(route, {})).encode() if route in TAKE_A_BODY else b""
        if route == "POST /api/run":
            continue  # each would be a run
        with ExitStack() as stack:
            readers = [stack.enter_context(hostile.unread(method, url, body)) for _ in range(20)]
            assert 500 not in statuses(readers), route
            assert held(server, hostile) <= 24_000_000 * 7 // 6, route
            assert quiet.client.run(chain())["outcome"] == "completed"
        eventually(lambda: held(server, hostile) == 0)


def test_a_change_whose_answer_does_not_fit_says_that_it_may_be_done(server, quiet):
    hostile = server.client(max_memory_bytes=24_000_000)
    body = {"pipeline": chain(artifacts=["a"]), "vars": {"a": "y" * 3_900_000}}
    run_id = admitted(hostile, **body)
    eventually(lambda: hostile.ok("GET", "/api/runs?outcome=completed")["runs"])
    url, stop = f"/api/run/{run_id}/control", b'{"action":"stop"}'
    with ExitStack() as stack:
        readers = [stack.enter_context(hostile.unread("POST", url, size=17)) for _ in range(100)]
        eventually(lambda: held(server, hostile) == 100 * 17 * 4)
        for reader in readers:
            reader.sendall(stop)
        assert {200} < statuses(readers) <= {200, 429, 503}
        assert held(server, hostile) <= 24_000_000 * 7 // 6
        quiet()


def test_the_frame_that_each_idle_stream_keeps_is_counted(server, quiet):
    hostile = server.client(max_memory_bytes=10_000_000)
    variables = {f"v{number}": "x" * 190 for number in range(2_000)}
    run_id = admitted(hostile, pipeline=chain(), vars=variables, mode="step")
    hostile.until(run_id, waiting=True)
    with ExitStack() as stack:
        url = f"/api/run/{run_id}/events?from=1000"
        for count in (1, 2, 3):
            stack.enter_context(hostile.unread("GET", url))
            eventually(lambda: held(server, hostile) > count * 800_000)  # noqa: B023
        streams = [stack.enter_context(hostile.unread("GET", url)) for _ in range(20)]
        if statuses(streams[-1:]) != {429}:  # a refusal leaves its connection open
            streams[-1].read_to_end()
        assert held(server, hostile) <= 10_000_000 * 7 // 6
        quiet()
    hostile.control(run_id, "stop")


def test_branches_that_each_extend_a_large_text_are_stopped(server, quiet):
    hostile = server.client()
    graph = chain(
        stage("TemplateStage", {"value": "t"}, template="😀{x:>3900000}", x=""),
        {"type": "parallel", "branches": [f"a{n}" for n in range(60)]},
    )
    for n in range(60):
        extend = stage("TemplateStage", {"value": "t"}, template="{t}x")
        extend["arguments"]["vars"] = ["t"]
        graph["nodes"].append({"id": f"a{n}", **extend, "next": f"z{n}"})
        graph["nodes"].append({"id": f"z{n}", **stage("SleepStage", seconds=29)})
    run_id = hostile.start(graph)
    eventually(lambda: hostile.ok("GET", "/api/runs?outcome=budget_exceeded")["runs"])
    quiet()
    state = eventually(lambda: hostile.get(f"/api/run/{run_id}").json().get("result"))
    assert state["meter"] in ("memory_bytes", "frame_bytes")


def test_many_questions_with_a_large_schema_are_stored_once(server, quiet):
    hostile = server.client()
    outputs = {f"f{n}" + "x" * 190: f"v{n}" for n in range(500)}
    run_id = admitted(hostile, pipeline=each(str([0] * 500), wait(outputs=outputs)))
    eventually(lambda: not hostile.ok("GET", "/api/runs?status=running")["runs"])
    ((size,),) = server.rows("SELECT size FROM stageflow_tenant_runs WHERE id = :id", id=run_id)
    assert size < 5_000_000  # a copy for each would be 50 MB
    quiet()
    eventually(lambda: hostile.post(f"/api/run/{run_id}/control", json={"action": "stop"}))
    eventually(lambda: not hostile.ok("GET", "/api/runs?status=waiting")["runs"])


def test_stopping_a_threaded_stage_does_not_free_its_thread(server, quiet):
    hostile = server.client(max_running=2, limits={"gauges": {"concurrency": 2}})
    gate, open_gate = server.gate()
    graph, started = each("[1, 2]", stage("Block", gate=gate)), []
    for _ in range(4):
        started.append(hostile.start(graph))
        eventually(lambda: server.starts(*started).total() >= 2)
        hostile.until(started[-1], node="body")
        hostile.control(started[-1], "stop")
    theirs = quiet.client.start(graph)
    eventually(lambda: server.starts(theirs).total() == 2)
    assert server.starts(*started).total() == 2
    open_gate()
    assert hostile.run(graph)["outcome"] == "completed"


def test_runs_keep_neither_their_old_texts_nor_their_log_in_memory(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as alone:
        process, client = alone.serve(), alone.client()
        before = process.reset_peak()
        at_once(8, lambda _: client.start(new_texts(16)))
        eventually(lambda: len(client.ok("GET", "/api/runs?outcome=completed")["runs"]) == 8)
        assert process.megabytes("VmHWM") - before < 80  # either would be 128


@pytest.fixture
def beside_a_neighbour(quiet):
    quiet.client.until(paused := quiet.client.start(chain(wait()), mode="step"), waiting=True)
    yield
    quiet()
    quiet.client.control(paused, "stop")


@pytest.mark.usefixtures("beside_a_neighbour")
@pytest.mark.parametrize("route", ["POST /api/validate", "POST /api/run", "PUT /api/pipelines/p"])
def test_a_large_body_is_served_and_a_stream_of_them_is_refused(server, route):
    hostile = server.client()

    def send(pad):
        graph = {**chain(), "metadata": {"pad": pad}}
        return hostile.request(*route.split(), content=json.dumps({"pipeline": graph}))

    assert send("x" * 5_000_000).is_success
    refused = eventually(lambda: (r := send("\n" * 4_000_000)).status_code == 429 and r)
    assert "share of processor time" in refused.text and int(refused.headers["Retry-After"]) > 1
    assert send("x" * 50_000).is_success


@pytest.mark.usefixtures("beside_a_neighbour")
def test_runs_that_keep_stalling_the_process_wait_and_can_be_stopped(server):
    hostile = server.client()
    started = [hostile.start(new_texts(1_000)) for _ in range(3)]
    large = json.dumps({"pipeline": chain(), "pad": "x" * 300_000})

    def seconds_to_wait():
        return int(hostile.post("/api/validate", content=large).headers.get("Retry-After", 0))

    eventually(lambda: seconds_to_wait() >= 45)
    for run_id in started:
        hostile.control(run_id, "stop")
    eventually(lambda: len(hostile.ok("GET", "/api/runs?outcome=stopped")["runs"]) == 3, 20)
