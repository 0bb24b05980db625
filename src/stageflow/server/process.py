"""The server and the worker as processes: listening, logging and signals."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from mmap import mmap
from types import FrameType
from typing import Any, Final

import uvicorn

from stageflow.config import Config, ConfigError
from stageflow.server.api.app import App
from stageflow.server.api.connections import BoundedConnection
from stageflow.server.collector import pace_collections, share_one_heap
from stageflow.server.host import Host
from stageflow.server.loopback import is_loopback
from stageflow.server.spares import FirstProcess, MovableConnection, Spares
from stageflow.server.worker.worker import Worker
from stageflow.storage.backends import backend_for

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    import resource

    from uvloop import new_event_loop

_PROCESSES: Final = 2
"""More may not fit a container's memory, or the connections that Postgres allows."""


def serve(
    config: Config,
    address: str,
    port: int,
    with_worker: bool,
    processes: int | None,
    say: Callable[[str], None],
) -> None:
    """Serve until a signal says to stop. `say` gets a line or two once requests are taken."""
    spares, newest_revision = Spares(), memoryview(mmap(-1, 8)).cast("Q")

    def new_host() -> Host:
        host = Host(config)
        host.directory.newest_revision = newest_revision
        return host

    backend_for(config.database, timeout=0)  # loads the driver, for the processes to share
    for _ in range(_count_processes(processes) - 1):
        gc.freeze()  # a collection would write to the pages that the processes share
        spares.fork(partial(_serve_as_spare, new_host, with_worker))
    with spares.ending_with_this():
        host = new_host()
        open_plan = host.config.open_plan
        if open_plan and not is_loopback(address):
            raise ConfigError(
                f"an open server listens only on loopback, and not on {address!r}; "
                "to serve others, configure plans without open_plan and create tokens"
            )
        listener = _listen(address, port)
        _prepare(host)

        async def beside(server: _Server) -> None:
            _announce(host, address, listener.getsockname()[1], say)
            try:
                await spares.follow(host, server.server_state.connections)
            finally:
                spares.dismiss()

        _Server(host, with_worker, partial(MovableConnection, spares), beside).run([listener])


def _serve_as_spare(new_host: Callable[[], Host], with_worker: bool, first: FirstProcess) -> None:
    host = new_host()
    _prepare(host)

    async def beside(server: _Server) -> None:
        await first.follow(host, server.server_state.connections, server.new_connection)
        signal.raise_signal(signal.SIGTERM)

    _Server(host, with_worker, BoundedConnection, beside).run([])


def _count_processes(asked: int | None) -> int:
    if sys.platform == "linux":
        return asked or min(len(os.sched_getaffinity(0)), _PROCESSES)
    if asked not in (None, 1):
        raise ConfigError("--processes needs Linux; here, run several servers behind a proxy")
    return 1


def _announce(host: Host, address: str, port: int, say: Callable[[str], None]) -> None:
    shown = f"[{address}]" if ":" in address else address
    say(f"StageFlow is listening on http://{shown}:{port}")
    if open_plan := host.config.open_plan:
        say(f"Open: anyone on this machine may call it without a token, on plan {open_plan}")
    else:
        say("Not open: every caller needs a token (see stageflow token create)")
    say(f"Database: {host.records.database.backend.name}")


def work(config: Config, say: Callable[[str], None]) -> None:
    """Run graphs until a signal says to stop."""
    host = Host(config)
    _prepare(host)

    async def until_signalled() -> None:
        signalled, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))
        async with host.opened(), Worker(host).working():
            say(f"StageFlow worker {host.commits.worker} is taking runs")
            say(f"Database: {host.records.database.backend.name}")
            await signalled.wait()

    _run(until_signalled())


def serve_mcp(config: Config) -> None:
    """Serve an agent's tools on standard input and output, until the input ends."""
    from stageflow.server.api.mcp import stdio

    host = Host(config)
    _prepare(host)
    with suppress(KeyboardInterrupt):
        _run(stdio.serve(host))


def _run(main: Coroutine[Any, Any, None]) -> None:
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(main)
        while not task.done():
            # `sys.exit` in a task that a stage spawned leaves the loop, but ends only that task.
            with suppress(SystemExit):
                loop.run_until_complete(task)
        task.result()


class _Server(uvicorn.Server):
    """`beside` runs for as long as requests are taken."""

    def __init__(
        self,
        host: Host,
        with_worker: bool,
        connection: Any,
        beside: Callable[["_Server"], Coroutine[Any, Any, None]],
    ) -> None:
        settings = uvicorn.Config(
            App(host, with_worker),
            http=connection,
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=3,
            # Longer than clients and proxies keep an idle connection, or a request could cross
            # its end.
            timeout_keep_alive=75,
        )
        super().__init__(settings)
        self._connection = connection
        self._beside = beside

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn raises the signal again when it is done, and a clean end is not a failure.
        signal.signal(signal.SIGTERM, lambda *_: None)
        with suppress(KeyboardInterrupt):
            _run(self.serve(sockets))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        # A second Ctrl-C would cut off the stages in flight, to be billed and run again.
        self.force_exit = False

    async def main_loop(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            beside = tasks.create_task(self._beside(self))
            await super().main_loop()
            beside.cancel()

    def new_connection(self) -> asyncio.Protocol:
        protocol: asyncio.Protocol = self._connection(
            config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )
        return protocol


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigError(f"cannot listen on {address}:{port}: {cause}") from None
    # Accepted sockets inherit this; asyncio sets it only on those of its own listeners.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _prepare(host: Host) -> None:
    share_one_heap()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("stageflow.server").setLevel(logging.INFO)
    # Event streams are cut on purpose, which uvicorn would report as errors.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: "without completing response" not in str(record.msg)
    )
    # A database thread gives up the interpreter at every call, and by default a busy run would
    # keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    if sys.platform == "linux":  # each caller that waits for a run has a connection
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    host.prepare()  # here, so that a wrong database is one line and not a traceback
    pace_collections(host.watch.live)
