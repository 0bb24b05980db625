"""What the server's benchmarks share: a deployment, a light HTTP client, and a closed loop."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from tests.server.deployment import Deployment, Process
from tests.server.graphs import chain
from tests.support.postgres import new_database

KINDS = ["SQLite", "Postgres"] if os.environ.get("STAGEFLOW_TEST_POSTGRES") else ["SQLite"]
SECONDS = float(os.environ.get("STAGEFLOW_BENCHMARK_SECONDS", 8))
STAGES = 10
ENGINES = Path(__file__).with_name("engines")
_CALL = {"type": "stage", "stage": "CallModel", "arguments": {"vars": ["count", "seconds"]}}
GRAPH = chain(*[_CALL | {"outputs": {"count": "count"}}] * STAGES, artifacts=["count"])
_PLANS = """
[plans.wide]
max_running = 1_000
max_queued = 10_000
max_stored_bytes = 100_000_000_000
limits.counters = { tokens = 10_000 }
monthly = { tokens = 1_000_000_000_000 }

[prices]
tokens = "0.000002"
"""


class Connection:
    """The least HTTP that will do, so that the client leaves the cores to the server."""

    def __init__(self, port: int) -> None:
        self._port = port

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def ask(self, method: str, path: str, body: bytes = b"", token: str = "") -> bytes:
        """The body of the answer, which must be a success."""
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        head += f"Authorization: {token}\r\n" if token else ""
        self._writer.write(f"{head}Content-Type: application/json\r\n\r\n".encode() + body)
        answer = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        if length := answer.partition(b"content-length: ")[2]:
            text = await self._reader.readexactly(int(length.split()[0]))
        else:
            text = b"".join([chunk async for chunk in self._chunks()])
        if not answer.startswith(b"http/1.1 20"):
            raise ConnectionError(answer + text)
        return text

    async def _chunks(self):
        while size := int(await self._reader.readline(), 16):
            yield (await self._reader.readexactly(size + 2))[:-2]
        await self._reader.readline()


Job = Callable[[Connection, int], Awaitable[None]]
"""Does the run with a given number, and checks its result."""


class Figures(NamedTuple):
    rate: float
    milliseconds: list[float]
    """Of each run, in order of size."""
    cpu: float
    """Milliseconds for each run, in all the server's processes but not in Postgres."""

    def __str__(self) -> str:
        latency = median(self.milliseconds)
        return f"{self.rate:5.0f} runs/s, median {latency:6.1f} ms, {self.cpu:5.2f} ms of CPU"


def measure(
    job: Job, port: int, pids: Iterable[int], clients: int, runs: int | None = None
) -> Figures:
    """Each client does one job after another: `runs` in all, or as many as start in `SECONDS`."""
    times, processes = [], [psutil.Process(pid) for pid in pids]
    numbers = count() if runs is None else iter(range(runs))

    async def client() -> None:
        async with Connection(port) as connection:
            for number in numbers:
                if (start := time.perf_counter()) > began + SECONDS and runs is None:
                    return
                await job(connection, number)
                times.append((time.perf_counter() - start) * 1000)

    async def all_clients() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    def cpu() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    used, began = cpu(), time.perf_counter()
    asyncio.run(all_clients())
    rate = len(times) / (time.perf_counter() - began)
    return Figures(rate, sorted(times), (cpu() - used) * 1000 / len(times))


@contextmanager
def database(kind: str) -> Iterator[tuple[Path, str]]:
    """A folder, and the URL of an empty database."""
    with TemporaryDirectory() as folder:
        fresh = new_database() if kind == "Postgres" else nullcontext(f"sqlite:///{folder}/db")
        with fresh as url:
            yield Path(folder), url


class _Command(Process):
    """Started as users start it. A test's fork would share memory with the process it came from."""

    def __init__(self, folder: Path, log: Path, *words: str) -> None:
        self.log = log
        with log.open("a") as output:
            command = [sys.executable, "-m", "stageflow", *words]
            self.child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)


class Server:
    """A deployment in which each tenant has `GRAPH` saved."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.port = int(deployment.server.url.rpartition(":")[2])
        started = [psutil.Process(process.child.pid) for process in deployment.processes]
        self._processes = [*started, *(spare for each in started for spare in each.children())]

    def megabytes(self) -> float:
        """Of all its processes. A page that several have counts once."""
        return sum(process.memory_full_info().pss for process in self._processes) / 1e6

    def tenant(self) -> str:
        """The token of a new one."""
        client = self.deployment.client("wide")
        client.ok("PUT", "/api/pipelines/job", 201, json={"pipeline": GRAPH})
        return client.token

    def job(self, seconds=0.0, tenants=1, is_watched=False, **variables) -> Job:
        tokens = [self.tenant() for _ in range(tenants)]
        asked = {"name": "job", "vars": {"count": 0, "seconds": seconds, **variables}}
        body = json.dumps(asked | {"wait": 0 if is_watched else 60}).encode()

        async def run(connection: Connection, number: int) -> None:
            token = tokens[number % tenants]
            ending = json.loads(await connection.ask("POST", "/api/run", body, token))["state"]
            if ending["outcome"] is None:
                path = f"/api/run/{ending['id']}/events?frames=delta"
                stream = await connection.ask("GET", path, token=token)
                ending = json.loads(stream.rpartition(b"data: ")[2])
            assert (ending["artifacts"]["count"], ending["meters"]["tokens"]) == (STAGES, 200)

        return run

    def measure(self, job: Job, clients: int, runs: int | None = None) -> Figures:
        return measure(job, self.port, [each.pid for each in self._processes], clients, runs)


@contextmanager
def served(kind: str, workers: int = 0) -> Iterator[Server]:
    """A warm server as it is by default, or one that leaves its runs to that many workers."""
    with database(kind) as (folder, url), Deployment(folder, url) as deployment:
        stages = json.dumps(str(ENGINES / "paid_stage.py"))
        settings = f"database = {json.dumps(url)}\nstages = [{stages}]\n{_PLANS}"
        (folder / "stageflow.toml").write_text(settings)
        serving = ["serve", "--port", "0", "--no-worker" if workers else "--worker"]
        for number, words in enumerate([*[["worker"]] * workers, serving]):
            deployment.processes.append(_Command(folder, folder / f"{number}.log", *words).ready())
        deployment.server = deployment.processes[-1]
        server = Server(deployment)
        server.measure(server.job(), 4, 40)
        yield server
        deployment.server.end()  # and with it its spare
