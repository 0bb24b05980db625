"""The server under loads that no peer is compared on, against real processes on loopback.

    python -m benchmarks.server [loads] [workers] [flight] [memory]

It measures on SQLite, and on Postgres too if STAGEFLOW_TEST_POSTGRES names a server.
"""

import random
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.server_harness import KINDS, served

CLIENTS = 64
Lines = Iterator[tuple[str, object]]


def loads(kind: str) -> Lines:
    text = random.Random(0).randbytes(50_000).hex()
    cases = {
        "one tenant": {},
        "200 tenants": {"tenants": 200},
        "100 KB frames": {"text": text},
        "a watcher on every run": {"is_watched": True},
    }
    with served(kind) as server:
        for name, case in cases.items():
            yield name, server.measure(server.job(**case), CLIENTS)


def workers(kind: str) -> Lines:
    for count in (1, 2):
        with served(kind, count) as server:
            job = server.job()
            yield f"{count} separate workers", server.measure(job, CLIENTS)
            yield "  the same, one client", server.measure(job, 1)


def flight(kind: str) -> Lines:
    with served(kind) as server, ThreadPoolExecutor() as threads:
        job = server.job(seconds=0.5)
        sizes = [server.megabytes()]
        running = threads.submit(server.measure, job, 1_000, 3_000)
        while wait([running], timeout=0.2).not_done:
            sizes.append(server.megabytes())
        running.result()
        yield "1,000 runs in flight", f"{max(sizes):.0f} MB, from {sizes[0]:.0f} idle"


def memory(kind: str) -> Lines:
    with served(kind) as server:
        job = server.job()
        for stored in range(0, 100_000, 10_000):
            figures = server.measure(job, CLIENTS, 10_000)
            yield f"{stored:,} runs stored", f"{figures}, then {server.megabytes():.0f} MB"
        yield "100,000 runs stored", server.measure(job, CLIENTS)


def main() -> None:
    parts = {part.__name__: part for part in (loads, workers, flight, memory)}
    for kind in KINDS:
        for name in sys.argv[1:] or parts:
            for load, figures in parts[name](kind):
                print(f"{kind:9}{load:24}{figures}", flush=True)


if __name__ == "__main__":
    main()
