"""More processes behind one port, since one uses one core.

The first process accepts every connection, and a quiet server is that process alone. The others
are *spares*, which sleep until it is busy. It then passes them connections, between two requests,
until each has as many. They are forked before any of the host's code is loaded or any thread is
started, so they share libraries with it and nothing else.
"""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any, Final, Literal, NamedTuple

import msgspec

from stageflow.server.api.connections import BoundedConnection
from stageflow.server.db.database import logger
from stageflow.server.figures import Figures
from stageflow.server.host import Host
from stageflow.server.watch import heard

BUSY_SHARE = 0.6
"""Of a core."""
FEW_CONNECTIONS = 16
"""So many stay together, as a run is quickest to watch and steer in the process that has it."""
ENDING_SECONDS = 20.0
"""A spare that has not ended so long after it was told to is killed."""
STUCK_SECONDS = 15.0
"""After so long a silence the server is unhealthy: a blocked process keeps its runs."""
_STAYS_BUSY_SECONDS: Final = 60.0
_HEARD_SECONDS: Final = 0.3
"""A spare that has been silent for longer is passed no connection, which would wait for it."""
_LOOK_SECONDS: Final = 0.1
_LONGEST_MESSAGE: Final = 256_000
_CONNECTION: Final = b"."
"""The message that a connection comes with. Any other to a spare has the others' figures."""


class _Report(NamedTuple):
    """From a spare. The first one says that it is ready."""

    connections: int
    adopted: int
    figures: Figures


@dataclass
class _Spare:
    pid: int
    channel: socket.socket
    report: _Report = field(default_factory=lambda: _Report(0, 0, Figures()))
    state: Literal["asleep", "ready", "ended"] = "asleep"
    passed: int = 0
    heard_at: float = 0

    @property
    def connections(self) -> int:
        """With those on their way to it."""
        return self.report.connections + self.passed - self.report.adopted

    def is_silent(self, seconds: float) -> bool:
        return self.state == "ready" and time.monotonic() - self.heard_at > seconds

    def dismiss(self) -> None:
        self.state = "ended"
        self.channel.shutdown(socket.SHUT_RDWR)
        # It does not hear of that while it loads the host's code, or is stopped.
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)

    def await_end(self, deadline: float) -> None:
        with suppress(ChildProcessError):  # the host's code has waited for it
            while not os.waitpid(self.pid, os.WNOHANG)[0]:
                if time.monotonic() > deadline:
                    logger.error("process %d does not end, and is killed", self.pid)
                    self._signal(signal.SIGKILL)
                    deadline = inf
                with suppress(KeyboardInterrupt):  # it would be left behind
                    time.sleep(0.01)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


class Spares:
    """As the first process sees them."""

    def __init__(self) -> None:
        self._all: list[_Spare] = []
        self._busy_until = 0.0
        self._ended_by = inf

    def fork(self, work: Callable[["FirstProcess"], None]) -> None:
        """Add one, which calls `work` if it is ever needed."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if pid := os.fork():
            theirs.close()
            ours.setblocking(False)
            self._all.append(_Spare(pid, ours))
            return
        for channel in (ours, *(spare.channel for spare in self._all)):
            channel.close()
        self._all = []
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process gets it too, and ends this
        if not theirs.recv(_LONGEST_MESSAGE):
            os._exit(0)
        work(FirstProcess(theirs))
        raise SystemExit

    @contextmanager
    def ending_with_this(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.dismiss()
            for spare in self._all:
                spare.await_end(self._ended_by)

    def dismiss(self) -> None:
        if self._ended_by == inf:
            self._ended_by = time.monotonic() + ENDING_SECONDS
            for spare in self._all:
                spare.dismiss()

    def take(self, connection: asyncio.Transport, connections: int) -> bool:
        """Pass on one of this process's `connections`, if that evens out the load."""
        if connections <= FEW_CONNECTIONS or time.monotonic() > self._busy_until:
            return False
        ready = (s for s in self._all if s.state == "ready" and not s.is_silent(_HEARD_SECONDS))
        spare = min(ready, key=lambda spare: spare.connections, default=None)
        if spare is None or spare.connections + 1 >= connections:
            return False
        try:
            socket.send_fds(
                spare.channel, [_CONNECTION], [connection.get_extra_info("socket").fileno()]
            )
        except OSError:  # it is behind, or gone
            return False
        spare.passed += 1
        return True

    async def follow(self, host: Host, connections: Sized) -> None:
        """Wake them when this process is busy, and from then on exchange figures."""
        while self._all:
            if await _share_of_a_core() > BUSY_SHARE and len(connections) > FEW_CONNECTIONS:
                self._busy_until = time.monotonic() + _STAYS_BUSY_SECONDS
            # A signal to the whole group may end a spare first, which is no news.
            if self._busy_until and not host.is_closing:
                self._exchange(host)

    def _exchange(self, host: Host) -> None:
        alive = [spare for spare in self._all if spare.state != "ended"]
        for spare in alive:
            self._hear(spare)
        host.has_stuck_spare = any(spare.is_silent(STUCK_SECONDS) for spare in alive)
        host.figures_of_others = [spare.report.figures for spare in self._all]
        own = host.figures().in_brief()
        for spare in alive:
            others = (other.report.figures for other in self._all if other is not spare)
            _send(spare.channel, [own, *others])

    def _hear(self, spare: _Spare) -> None:
        for message, _ in _received(spare.channel):
            if message:
                spare.report, spare.state = msgspec.msgpack.decode(message, type=_Report), "ready"
                spare.heard_at = time.monotonic()
            else:
                logger.error("process %d has ended, and the server goes on without it", spare.pid)
                spare.report, spare.state = _Report(0, 0, spare.report.figures.counters()), "ended"


class MovableConnection(BoundedConnection):
    """Offers itself to the spares whenever this process holds no part of a request or answer."""

    _is_between_requests = True

    def __init__(self, spares: Spares, **settings: Any) -> None:
        super().__init__(**settings)
        self._spares = spares

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._offer()

    def on_message_begin(self) -> None:
        self._is_between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._is_between_requests and self.cycle.response_complete:
            self._offer()

    def _offer(self) -> None:
        transport = self.transport
        is_idle = not (transport.is_closing() or transport.get_write_buffer_size())
        if is_idle and self._spares.take(transport, len(self.connections)):
            self.connections.discard(self)
            transport.close()  # only this process's handle on it


class FirstProcess:
    """As a spare sees it."""

    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self._channel = channel
        self._adopted = 0

    async def follow(
        self, host: Host, connections: Sized, protocol: Callable[[], asyncio.Protocol]
    ) -> None:
        """Serve the connections that it passes on, until it ends."""
        loop, has_ended = asyncio.get_running_loop(), asyncio.Event()
        adopting: set[asyncio.Task[object]] = set()

        def hear() -> None:
            for message, descriptors in _received(self._channel):
                if not message:
                    has_ended.set()
                elif message != _CONNECTION:
                    host.figures_of_others = msgspec.msgpack.decode(message, type=list[Figures])
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                    connection = socket.socket(fileno=descriptor)
                    task = loop.create_task(loop.connect_accepted_socket(protocol, connection))
                    adopting.add(task)
                    task.add_done_callback(adopting.discard)
                self._adopted += message == _CONNECTION

        loop.add_reader(self._channel, hear)
        try:
            while not await heard(has_ended, _LOOK_SECONDS):
                count = len(connections) + len(adopting)
                _send(self._channel, _Report(count, self._adopted, host.figures().in_brief()))
        finally:
            loop.remove_reader(self._channel)
            self._channel.close()  # if this one alone is ending, it must be passed no more


async def _share_of_a_core() -> float:
    used, began = time.process_time(), time.monotonic()
    await asyncio.sleep(_LOOK_SECONDS)
    return (time.process_time() - used) / (time.monotonic() - began)


def _send(channel: socket.socket, message: object) -> None:
    with suppress(OSError):  # it is behind or gone, and each message replaces the one before
        channel.send(msgspec.msgpack.encode(message))


def _received(channel: socket.socket) -> Iterator[tuple[bytes, list[int]]]:
    """The messages that wait, with their descriptors. The other side's end is an empty one."""
    while True:
        try:
            message, descriptors, *_ = socket.recv_fds(channel, _LONGEST_MESSAGE, 1)
        except BlockingIOError:
            return
        except ConnectionResetError:  # it ended with messages unread
            message, descriptors = b"", []
        yield message, descriptors
        if not message:
            return
