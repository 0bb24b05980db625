"""What a hostile tenant does to a quiet one, on a real server under default settings.

    python -m benchmarks.neighbours [ATTACK...]

The quiet tenant runs a small graph every 10 ms and follows it to its end. Its 99th percentile
should stay within 3 times what it is alone, its bill within a fifth, and the process should grow
by at most 256 MB.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic, perf_counter, sleep

from tests.server.deployment import Client, Deployment, eventually
from tests.server.graphs import chain, each, loop, put, stage

SECONDS = 10
SMALL = json.dumps({"pipeline": chain(*[put("n", "1")] * 3)}).encode()
BILLED = each(str([0] * 20), stage("SleepStage", seconds=0.01), mode="sequential")


def flood(client):
    return 200, lambda _: ("GET", "/api/runs", b"")


def large_bodies(client):
    body = json.dumps({"pipeline": chain(), "vars": {"a": "😀" + "x" * 9_900_000}}).encode()
    return 16, lambda _: ("POST", "/api/run", body)


def many_values(client):
    body = b'{"pipeline":[%s[]]}' % (b"[]," * 1_300_000)
    return 8, lambda _: ("POST", "/api/validate", body)


def slow_validations(client):
    def request(number):
        graph = chain(put("a", f"[{'vars.b + 1, ' * 7_000}{number}]"))
        return "POST", "/api/validate", json.dumps({"pipeline": graph}).encode()

    return 8, request


def large_frame(client):
    run_id = client.start(chain(), vars={"a": [[]] * 1_300_000})
    eventually(lambda: not client.ok("GET", "/api/runs?status=running")["runs"])
    return 4, lambda _: ("GET", f"/api/run/{run_id}", b"")


def busy_runs(client):
    body = json.dumps({"pipeline": loop(10**9)}).encode()
    return 8, lambda _: ("POST", "/api/run", body)


def no_token(client):
    client.token = "sf_unknown"
    return 200, lambda _: ("GET", "/api/runs", b"")


def large_graphs(client):
    def request(number):
        graph = {**chain(stage("SleepStage", seconds=5)), "metadata": {"n": number}}
        graph["metadata"]["pad"] = [[]] * 500_000
        return "POST", "/api/run", json.dumps({"pipeline": graph}).encode()

    return 2, request


ATTACKS = (
    flood,
    no_token,
    large_graphs,
    large_bodies,
    many_values,
    slow_validations,
    large_frame,
    busy_runs,
)


class Connection:
    """The least HTTP that will do, so that the clients leave the cores to the server."""

    def __init__(self, token, streams):
        self._token, (self._reader, self._writer) = token, streams

    @classmethod
    async def open(cls, client):
        url = client.base_url
        return cls(client.token, await asyncio.open_connection(url.host, url.port))

    async def call(self, method, path, body=b""):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {self._token}\r\n"
        self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        await self._writer.drain()
        head = await self._reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"content-length: (\d+)", head):
            return int(head[9:12]), await self._reader.readexactly(int(length[1]))
        return int(head[9:12]), await self._reader.readuntil(b"\r\n0\r\n\r\n")


def attack(prepare, url, token, seconds):
    """Runs in a process of its own. Never waits for `Retry-After`. Returns the statuses."""
    client, numbers, statuses = Client(url, token), count(), Counter()
    connections, request = prepare(client)

    async def keep_asking():
        connection = await Connection.open(client)
        while True:
            try:
                status, _ = await connection.call(*request(next(numbers)))
            except (ConnectionError, asyncio.IncompleteReadError):
                status, connection = "closed", await Connection.open(client)
            statuses[status] += 1

    async def main():
        tasks = [asyncio.create_task(keep_asking()) for _ in range(connections)]
        done, _ = await asyncio.wait(tasks, timeout=seconds)
        for task in done:
            task.result()

    asyncio.run(main())
    return dict(statuses)


def quiet(client):
    """The median and the 99th percentile in milliseconds, and the median bill in seconds."""
    until, times = monotonic() + SECONDS, []

    async def small_runs():
        connection = await Connection.open(client)
        while monotonic() < until:
            began = perf_counter()
            _, started = await connection.call("POST", "/api/run", SMALL)
            _, events = await connection.call("GET", f"/api/run/{json.loads(started)['id']}/events")
            times.append((perf_counter() - began) * 1000)
            assert b'"outcome":"completed"' in events
            await asyncio.sleep(0.01)

    def bills():
        while monotonic() < until:
            yield client.events(client.start(BILLED))[-1]["meters"]["seconds"]
            sleep(1)

    with ThreadPoolExecutor() as threads:
        billed = threads.submit(median, bills())
        asyncio.run(small_runs())
    return median(times), sorted(times)[int(len(times) * 0.99)], billed.result()


def measure(prepare):
    with (
        TemporaryDirectory() as folder,
        Deployment(Path(folder), f"sqlite:///{folder}/db") as served,
    ):
        served.serve()
        client, hostile = served.client(), served.client()
        alone, before = quiet(client), served.server.reset_peak()
        with ProcessPoolExecutor(1) as other:
            attacking = other.submit(attack, prepare, served.server.url, hostile.token, SECONDS)
            beside = quiet(client)
        grown = served.server.megabytes("VmHWM") - before
    figures = zip(("median", "p99", "bill"), alone, beside, strict=True)
    shown = "  ".join(f"{name} {a:.3g} -> {b:.3g} ({b / a:.1f}x)" for name, a, b in figures)
    print(f"{prepare.__name__:17}{shown}  +{grown:.0f} MB  {attacking.result()}", flush=True)


if __name__ == "__main__":
    for each_attack in ATTACKS:
        if each_attack.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure(each_attack)
