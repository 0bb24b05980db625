"""What a hostile tenant does to a quiet one, on one server process under default settings.

    python -m benchmarks.neighbours [--seconds 18] [--processes 1] [LOAD...]

The quiet tenant starts a small run every 10 ms and follows it to its end. It keeps to that
schedule whether or not the run before has ended, so a stall counts against every run that falls
in it. Its 99th percentile should stay within 3 times what it is alone, its bill within a fifth,
and the process should grow by at most 256 MB.
"""

import argparse
import asyncio
import json
import os
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import monotonic

from tests.server.deployment import Client, Deployment, eventually
from tests.server.graphs import chain, each, loop, new_texts, put, stage

INTERVAL = 0.01
WARMING_SECONDS, ALONE_SECONDS = 0.5, 7


def body(graph, **variables):
    return json.dumps({"pipeline": graph, "vars": variables}, separators=(",", ":")).encode()


def numbered(path, content):
    """Never the same twice, so that no cache helps, and encoded once, to spare the cores."""
    return lambda number: ("POST", path, content.replace(b"NUMBER", b"%d" % number))


SMALL = body(chain(*[put("n", "1")] * 3))
BILLED = body(each(str([0] * 20), stage("SleepStage", seconds=0.01), mode="sequential"))

# Each load gives its number of connections, and the request that has a given number.


def flood(client):
    return 200, lambda _: ("GET", "/api/runs", b"")


def no_token(client):
    client.token = "sf_unknown"
    return flood(client)


def large_bodies(client):
    content = body(chain(), a="😀" + "x" * 9_900_000)
    return 16, lambda _: ("POST", "/api/run", content)


def many_values(client):
    content = body([[]] * 1_300_000)
    return 8, lambda _: ("POST", "/api/validate", content)


def slow_validations(client):
    return 8, numbered("/api/validate", body(chain(put("a", f"[{'vars.b + 1, ' * 7_000}NUMBER]"))))


def large_graphs(client):
    metadata = {"n": "NUMBER", "pad": [[]] * 500_000}
    graph = {**chain(stage("SleepStage", seconds=5)), "metadata": metadata}
    return 2, numbered("/api/run", body(graph))


def large_frame(client):
    run_id = client.start(chain(), vars={"a": [[]] * 1_300_000})
    eventually(lambda: not client.ok("GET", "/api/runs?status=running")["runs"])
    return 4, lambda _: ("GET", f"/api/run/{run_id}", b"")


def busy_runs(client):
    content = body(loop(10**9))
    return 8, lambda _: ("POST", "/api/run", content)


def large_runs(client):
    """Small requests, whose runs make a new text of 1 MB at each step."""
    content = body(new_texts(1_000))
    return 2, lambda _: ("POST", "/api/run", content)


ALONE = (
    flood,
    no_token,
    large_bodies,
    many_values,
    slow_validations,
    large_graphs,
    large_frame,
    busy_runs,
    large_runs,
)
LOADS = {load.__name__: [load] for load in ALONE} | {"together": ALONE}


class Connection:
    """The least HTTP that will do, so that the clients leave the cores to the server."""

    def __init__(self, token, streams):
        self._token, (self._reader, self._writer) = token, streams

    @classmethod
    async def open(cls, client):
        url = client.base_url
        return cls(client.token, await asyncio.open_connection(url.host, url.port, limit=2**26))

    async def call(self, method, path, content=b""):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {self._token}\r\n"
        self._writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        await self._writer.drain()
        head = await self._reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"content-length: (\d+)", head):
            return int(head[9:12]), await self._reader.readexactly(int(length[1]))
        return int(head[9:12]), await self._reader.readuntil(b"\r\n0\r\n\r\n")

    async def run(self, content):
        """The last event of a run that is started and followed."""
        _, started = await self.call("POST", "/api/run", content)
        _, events = await self.call("GET", f"/api/run/{json.loads(started)['id']}/events")
        last = json.loads(events.rpartition(b"data: ")[2].partition(b"\n")[0])
        assert last["outcome"] == "completed", last
        return last


_prepared = []


def prepare(name, url, token):
    """This and `press` run in a process of their own, which has the cores last."""
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    for load in sorted(LOADS[name], key=lambda load: load is not large_frame):
        client = Client(url, token)
        _prepared.append((client, *load(client)))


def press(seconds):
    """Never waits for `Retry-After`. Returns the statuses."""
    numbers, statuses = count(), Counter()

    async def keep_asking(client, request):
        connection = await Connection.open(client)
        while True:
            try:
                status, _ = await connection.call(*request(next(numbers)))
            except (ConnectionError, asyncio.IncompleteReadError):
                status, connection = "closed", await Connection.open(client)
            statuses[status] += 1

    async def main():
        tasks = [
            asyncio.create_task(keep_asking(client, request))
            for client, connections, request in _prepared
            for _ in range(connections)
        ]
        done, _ = await asyncio.wait(tasks, timeout=seconds)
        for task in done:
            task.result()

    asyncio.run(main())
    return dict(statuses)


async def quiet(client, seconds):
    """Elapsed milliseconds, and the median bill in seconds."""
    idle, times, bills, began = [], [], [], monotonic()

    async def run(content):
        connection = idle.pop() if idle else await Connection.open(client)
        last = await connection.run(content)
        idle.append(connection)
        return last

    async def timed():
        sent = monotonic()
        await run(SMALL)
        times.append((monotonic() - sent) * 1000)

    async def billed():
        bills.append((await run(BILLED))["meters"]["seconds"])

    async with asyncio.TaskGroup() as tasks:
        for number in range(int(seconds / INTERVAL)):
            await asyncio.sleep(began + number * INTERVAL - monotonic())
            tasks.create_task(timed() if number % 100 else billed())
    p99 = quantiles(times, n=100)[-1]
    return {"median": median(times), "p99": p99, "longest": max(times), "bill": median(bills)}


def measure(name, seconds, processes):
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1) as other,
        Deployment(Path(folder), f"sqlite:///{folder}/db") as served,
    ):
        server = served.serve("--processes", processes)
        client, hostile = served.client(), served.client()
        asyncio.run(quiet(client, WARMING_SECONDS))
        alone, before = asyncio.run(quiet(client, ALONE_SECONDS)), server.reset_peak()
        other.submit(prepare, name, server.url, hostile.token).result()
        pressing = other.submit(press, seconds)
        beside = asyncio.run(quiet(client, seconds))
        grown, statuses = server.megabytes("VmHWM") - before, pressing.result()
    shown = (f"{k} {a:.3g} -> {beside[k]:.3g} ({beside[k] / a:.1f}x)" for k, a in alone.items())
    print(f"{name:16}", *shown, f"+{grown:.0f} MB", statuses, sep="  ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=18, help="beside the hostile tenant")
    parser.add_argument("--processes", default="1", help="memory is that of the first")
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    options = parser.parse_args()
    for each_name in options.loads or LOADS:
        measure(each_name, options.seconds, options.processes)
