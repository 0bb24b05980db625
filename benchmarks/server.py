"""The server's throughput, latency, fairness and memory, against real processes on loopback.

    python -m benchmarks.server [throughput] [latency] [fairness] [workers] [memory]

It measures on SQLite, and on Postgres too if STAGEFLOW_TEST_POSTGRES names a server.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.environments import HERE
from tests.server.deployment import Deployment
from tests.server.graphs import chain, loop, put
from tests.support.postgres import new_database

KINDS = ["SQLite", "Postgres"] if os.environ.get("STAGEFLOW_TEST_POSTGRES") else ["SQLite"]
SENDERS = 16
RUNS = 1_000
GRAPH = chain(*[put("n", "vars.n + 1")] * 8)
PLANS = """
[plans.wide]
max_running = 32
max_queued = 10_000

[plans.shared]
allow_cycles = true
limits.counters = { steps = 1_000_000_000, seconds = 240 }
max_running = 4
max_queued = 2_000
"""


class Connection:
    """The least HTTP that will do, so that the client leaves the cores to the server."""

    def __init__(self, client):
        self._url, self._token = client.base_url, client.token

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection(self._url.host, self._url.port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def _ask(self, method: str, path: str, body: bytes = b"") -> bytes:
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {self._token}\r\n"
        self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        answer = await self._reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 20"), answer
        return answer

    async def call(self, method: str, path: str, body: bytes = b""):
        head = await self._ask(method, path, body)
        length = int(head.partition(b"content-length: ")[2].split()[0])
        return json.loads(await self._reader.readexactly(length))

    async def timed_run(self, body: bytes) -> tuple[float, float]:
        """Milliseconds from the POST to the first event, and to the end of the stream."""
        began, first, text = time.perf_counter(), None, b""
        run_id = (await self.call("POST", "/api/run", body))["id"]
        await self._ask("GET", f"/api/run/{run_id}/events")
        while size := int(await self._reader.readline(), 16):
            text += await self._reader.readexactly(size + 2)
            first = first or time.perf_counter()
        await self._reader.readline()
        assert b'"outcome":"completed"' in text
        return (first - began) * 1000, (time.perf_counter() - began) * 1000


def body_of(graph) -> bytes:
    return json.dumps({"pipeline": graph, "vars": {"n": 0}}).encode()


async def start_many(client, graph, count: int) -> None:
    left, body = iter(range(count)), body_of(graph)

    async def send():
        async with Connection(client) as connection:
            for _ in left:
                await connection.call("POST", "/api/run", body)

    await asyncio.gather(*(send() for _ in range(SENDERS)))


def runs_a_second(client, count: int) -> float:
    began, steps = time.perf_counter(), client.usage().get("steps", {"spent": 0})["spent"]
    asyncio.run(start_many(client, GRAPH, count))
    while client.ok("GET", "/api/runs?status=running&limit=1")["runs"]:
        assert time.perf_counter() - began < 600
        time.sleep(0.05)
    elapsed = time.perf_counter() - began
    assert client.usage()["steps"]["spent"] == steps + 10 * count
    return count / elapsed


def one_by_one(client, count: int) -> tuple[list[float], list[float]]:
    async def measure():
        async with Connection(client) as connection:
            times = []
            for _ in range(count + 20):
                times.append(await connection.timed_run(body_of(GRAPH)))
                await asyncio.sleep(0.03)
            return times[20:]

    first, last = zip(*asyncio.run(measure()), strict=True)
    return sorted(first), sorted(last)


def p99(ordered: list[float]) -> float:
    return ordered[int(len(ordered) * 0.99) - 1]


@contextmanager
def database(kind: str):
    with TemporaryDirectory() as folder:
        fresh = new_database() if kind == "Postgres" else nullcontext(f"sqlite:///{folder}/db")
        with fresh as url:
            yield Path(folder), url


@contextmanager
def deployed(kind: str, workers: int = 0):
    """One process that does everything, or else a server and that many workers."""
    with database(kind) as (folder, url), Deployment(folder, url, plans=PLANS) as deployment:
        deployment.split(workers) if workers else deployment.serve()
        runs_a_second(deployment.client("wide"), 100)
        yield deployment


def throughput(kind: str) -> str:
    with database(kind) as (_, url):
        bare = float(HERE.run("bare_dbos", url, RUNS, SENDERS))
    with deployed(kind) as deployment:
        ours = runs_a_second(deployment.client("wide"), RUNS)
    return (
        f"{ours:.0f} runs/s of 10 nodes, {ours / bare:.2f} of bare DBOS's {bare:.0f} (target 0.6)"
    )


def latency(kind: str) -> str:
    with deployed(kind) as deployment:
        first, last = one_by_one(deployment.client("wide"), 200)
    return f"median {median(first):.1f} ms from POST to first event, {median(last):.1f} to the last"


def fairness(kind: str) -> str:
    with deployed(kind) as deployment:
        small, large = deployment.client("shared"), deployment.client("shared")
        idle = p99(one_by_one(small, 300)[1])
        asyncio.run(start_many(large, loop(10**9), 1_004))
        crowded = p99(one_by_one(small, 300)[1])
        backlog = deployment.rows(
            "SELECT count(worker), count(*) FROM stageflow_tenant_runs WHERE status = 'running'"
        )
        assert backlog == [(4, 1_004)], backlog
    return (
        f"a small tenant's p99 is {idle:.0f} ms idle, and {crowded:.0f} ms beside 4 busy loops and "
        f"1,000 queued: {crowded / idle:.1f} times (target 5)"
    )


def workers(kind: str) -> str:
    rates = []
    for count in (1, 2):
        with deployed(kind, count) as deployment:
            rates.append(runs_a_second(deployment.client("wide"), RUNS))
    return (
        f"{rates[0]:.0f} runs/s with one worker, {rates[1]:.0f} with two ({os.cpu_count()} cores)"
    )


def memory(kind: str) -> str:
    sizes = []
    with deployed(kind) as deployment:
        client, ask = (
            deployment.client("wide"),
            ["ps", "-o", "rss=", str(deployment.server.child.pid)],
        )
        for _ in range(5):
            runs_a_second(client, 2_000)
            sizes.append(f"{int(subprocess.check_output(ask)) / 1024:.0f}")
    return f"{', '.join(sizes)} MB resident after each 2,000 of 10,000 runs"


def main() -> None:
    parts = {part.__name__: part for part in (throughput, latency, fairness, workers, memory)}
    for kind in KINDS:
        for name in sys.argv[1:] or parts:
            print(f"{kind:9}{name:11}{parts[name](kind)}", flush=True)


if __name__ == "__main__":
    main()
