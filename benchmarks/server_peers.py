"""The server beside Restate and DBOS, on durable runs of ten steps over HTTP.

    python -m benchmarks.server_peers [restate] [dbos]

Each engine has a step on disk before it starts the next, and each client waits for its run's end.
StageFlow also checks a token, holds a monthly quota, and writes a priced ledger and an event log.
Restate has its own storage, so it is measured once. Fetching it needs `npm`.
"""

import asyncio
import json
import os
import platform
import socket
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.environments import CACHE, HERE, RESTATE_SDK, ROOT
from benchmarks.server_harness import KINDS, STAGES, Connection, Figures, database, measure, served
from tests.server.deployment import eventually

LOADS = {"one client": (1, 0), "64 clients": (64, 0), "1,000 clients, 0.1 s steps": (1000, 0.1)}
_RESTATE_VERSION = "1.8.1"
Table = dict[str, Figures]


def stageflow(kind: str) -> Table:
    with served(kind) as server:
        return {name: server.measure(server.job(s), n) for name, (n, s) in LOADS.items()}


def dbos(kind: str) -> Table:
    (port,) = _free_ports(1)
    with database(kind) as (_, url), _running(HERE.command("engines.with_dbos", port, url)) as pid:
        return _measure_peer(port, [pid])


def restate() -> Table:
    ingress, admin, node, service = _free_ports(4)
    with (
        database("SQLite") as (folder, _),
        _running(RESTATE_SDK.command("engines.with_restate", service)) as sdk,
        _running(
            [_restate_server()],
            RESTATE_BASE_DIR=folder,
            RESTATE_DISABLE_TELEMETRY="true",
            RESTATE_DEFAULT_NUM_PARTITIONS=4,  # its default of 24 is for a larger machine
            RESTATE_LISTEN_MODE="tcp",
            RESTATE_ADVERTISED_HOST="127.0.0.1",
            RESTATE_BIND_IP="127.0.0.1",
            RESTATE_BIND_PORT=node,
            RESTATE_ADMIN__BIND_ADDRESS=f"127.0.0.1:{admin}",
            RESTATE_INGRESS__BIND_ADDRESS=f"127.0.0.1:{ingress}",
        ) as server,
    ):
        eventually(lambda: _accepts(admin, "/deployments", {"uri": f"http://127.0.0.1:{service}"}))
        return _measure_peer(ingress, [sdk, server])


def _measure_peer(port: int, pids: list[int]) -> Table:
    def job(seconds: float):
        async def run(connection: Connection, _: int) -> None:
            assert int(await connection.ask("POST", "/chain/run", b"%g" % seconds)) == STAGES

        return run

    eventually(lambda: _accepts(port, "/chain/run", 0))
    measure(job(0), port, pids, 4, 40)
    return {name: measure(job(s), port, pids, n) for name, (n, s) in LOADS.items()}


def _accepts(port: int, path: str, body: object) -> bool:
    async def post() -> None:
        async with Connection(port) as connection:
            await connection.ask("POST", path, json.dumps(body).encode())

    try:
        asyncio.run(post())
    except (OSError, EOFError):
        return False
    return True


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in taken]


@contextmanager
def _running(command: list, **settings: object) -> Iterator[int]:
    env = os.environ | {name: str(value) for name, value in settings.items()}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, env=env, **quiet) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _restate_server() -> Path:
    machine = "x64" if platform.machine() == "x86_64" else "arm64"
    program = CACHE / f"restate-{_RESTATE_VERSION}" / "package" / "bin" / "restate-server"
    if not program.exists():
        (folder := program.parents[2]).mkdir(parents=True, exist_ok=True)
        package = f"@restatedev/restate-server-{sys.platform}-{machine}@{_RESTATE_VERSION}"
        packed = subprocess.check_output(["npm", "pack", "-s", package], cwd=folder, text=True)
        with tarfile.open(folder / packed.strip()) as archive:
            archive.extractall(folder, filter="data")
    return program


def main() -> None:
    peers = sys.argv[1:] or ["restate", "dbos"]
    once = {"Restate": restate()} if "restate" in peers else {}
    for kind in KINDS:
        theirs = once | ({"DBOS": dbos(kind)} if "dbos" in peers else {})
        for load, ours in stageflow(kind).items():
            ratio = ours.rate / max(table[load].rate for table in theirs.values())
            print(f"{kind}, {load}: {ratio:.2f} times the best peer")
            print(f"  {'StageFlow':10}{ours}")
            for name, table in theirs.items():
                print(f"  {name:10}{table[load]}", flush=True)


if __name__ == "__main__":
    main()
