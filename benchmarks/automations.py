"""What idle schedules and sleeping runs cost, and the speed of ticks, webhooks and notices.

    python -m benchmarks.automations [idle] [due] [webhooks] [notices]

It measures one `stageflow serve` with `[notify]`, on SQLite, and on Postgres too if
STAGEFLOW_TEST_POSTGRES names a server. The rows of one real tenant, schedule and sleeping run are
copied to make the rest.
"""

import asyncio
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.neighbours import Connection
from benchmarks.server_harness import KINDS, database
from benchmarks.timing import process_clock
from stageflow.server.db import runs, tables, tenants
from tests.server.automations.host import automated, hook, put, save
from tests.server.deployment import eventually
from tests.server.graphs import chain
from tests.server.graphs import put as assign

TENANTS, SCHEDULES, SLEEPERS, DUE = 1_000, 10_000, 100_000, 1_000
IDLE_SECONDS = 20
RUNS = 960
GRAPH = chain(*[assign("n", "1")] * 3)


@contextmanager
def deployed(kind, types):
    with database(kind) as (folder, url), automated(folder, url, types) as deployment:
        deployment.serve()
        yield deployment


def fill(deployment, sleepers):
    """The first tenant has `DUE` schedules, and the others share the rest."""
    client = deployment.client(max_triggers=DUE)
    save(client, graph=GRAPH)
    put(client, {"cron": "0 9 1 7 *", "timezone": "Europe/Paris"}, "0")
    client.run(chain({"type": "sleep", "for": "3d"}))
    deployment.server.end()
    others = [f"tenant-{number}" for number in range(1, TENANTS)]

    def work(connection):
        def copy(table, changes):
            row = connection.execute(table.select()).mappings().first()
            if rows := [{**row, **change} for change in changes]:
                connection.execute(table.insert(), rows)

        def tenant(number):
            return others[number % len(others)]

        copy(tenants.tenants, ({"id": name} for name in others))
        copy(tables.pipelines, ({"tenant": name} for name in others))
        copy(tables.loads, ({"tenant": name} for name in others))
        copy(tables.triggers, ({"name": str(n)} for n in range(1, DUE)))
        shared = range(SCHEDULES - DUE)
        copy(
            tables.triggers, ({"tenant": tenant(n), "name": str(n // len(others))} for n in shared)
        )
        copy(tables.runs, ({"id": runs.new_id(), "tenant": tenant(n)} for n in range(1, sleepers)))

    deployment.records.database.write(work)
    deployment.change("ANALYZE")
    return client


def idle(deployment):
    fill(deployment, SLEEPERS)
    # The command itself, since a deployment's processes are forks with other modules in memory.
    command = [sys.executable, "-m", "stageflow", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=deployment.folder, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        time.sleep(3)
        before = process_clock(server.pid)()
        time.sleep(IDLE_SECONDS)
        share = (process_clock(server.pid)() - before) / IDLE_SECONDS
        size = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
        server.terminate()
    yield f"{share:.1%} of a core and {int(size) / 1000:.0f} MB"


def due(deployment):
    client = fill(deployment, SLEEPERS)
    pid = deployment.serve().child.pid
    done = "SELECT count(*), max(updated) FROM stageflow_tenant_runs WHERE id > :since"
    done += " AND outcome = 'completed'"
    for label, which in (("1,000 tenants", "name = '0'"), ("one", f"tenant = '{client.tenant}'")):
        tick, since = int(time.time()) + 2, runs.new_id()
        before = process_clock(pid)()
        deployment.change(f"UPDATE stageflow_triggers SET due = {tick} WHERE {which}")
        while (found := deployment.rows(done, since=since)[0])[0] < DUE:
            assert time.time() < tick + 120, found
            time.sleep(0.25)
        used = process_clock(pid)() - before
        yield f"of {label}: all ended {found[1] - tick:.1f} s after the tick ({used:.1f} s of CPU)"


async def send(client, target, body, count):
    connection = await Connection.open(client)
    for _ in range(count):
        status, text = await connection.call("POST", target, body)
        assert status in (201, 202), text


async def crowd(client, target, body):
    await asyncio.gather(*(send(client, target, body, RUNS // 16) for _ in range(16)))


def webhooks(deployment):
    client = deployment.client(max_queued=10_000)
    path = hook(client, GRAPH)
    for label, target in (("webhooks", path), ("POST /api/run", "/api/run")):
        eventually(deployment.is_at_rest)
        began = time.perf_counter()
        asyncio.run(crowd(client, target, b'{"name":"job"}'))
        eventually(deployment.is_at_rest)
        yield f"16 senders, {label}: {RUNS / (time.perf_counter() - began):.0f} runs a second"


def notices(deployment):
    client, receiver = deployment.client(max_queued=10_000), deployment.receiver
    save(client, graph=GRAPH)
    for label in ("answers", "is down"):
        began = time.perf_counter()
        asyncio.run(crowd(client, "/api/run", b'{"name":"job"}'))
        eventually(deployment.is_at_rest)
        yield f"the receiver {label}: {RUNS / (time.perf_counter() - began):.0f} runs a second"
        if label == "answers":
            receiver.awaited(client, "run.completed", RUNS)
            yield f"all told: {RUNS / (time.perf_counter() - began):.0f} notices a second"
            receiver.stop()


def main():
    for measure in (idle, due, webhooks, notices):
        types = None if measure is notices else ["run.failed"]
        for kind in KINDS if measure.__name__ in (sys.argv[1:] or [measure.__name__]) else ():
            with deployed(kind, types) as deployment:
                for line in measure(deployment):
                    print(f"{measure.__name__}, {kind}: {line}", flush=True)


if __name__ == "__main__":
    main()
