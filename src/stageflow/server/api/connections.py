"""Bounds on a connection, for what uvicorn would hold or parse before any route sees a request."""

import asyncio
from typing import Any, ClassVar, Final

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from stageflow.server.api.bodies import MOST_DROPPED_BYTES
from stageflow.server.jsontext import dump

STANDSTILL_SECONDS = 75.0
"""A connection that neither finishes a request's head nor reads its answer is closed after
between once and twice this time."""
MOST_UNFINISHED_HEADS = 500

_MOST_HEAD_BYTES: Final = 64_000
_MOST_HEADERS: Final = 200
_MOST_PIPELINED: Final = 32
_SLICE_BYTES: Final = 16_000
_SPARE_CHUNKS: Final = 1_000
_BYTES_FOR_EACH_CHUNK: Final = 256
_DROPPED_BYTES_PER_SECOND: Final = 30_000_000
"""For the whole process: reading what nobody wants must leave it the time for the rest."""


class BoundedConnection(HttpToolsProtocol):
    _unfinished: ClassVar[dict["BoundedConnection", None]] = {}
    """Those that hold part of a head, oldest first."""
    _dropping_until: ClassVar[float] = 0

    _head_bytes = _body_bytes = _chunks = _progress = 0
    _served: RequestResponseCycle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._unfinished.pop(self, None)
        self._disconnect()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # In slices, since one read can hold thousands of requests, headers or chunks.
        for start in range(0, len(data), _SLICE_BYTES):
            piece = data[start : start + _SLICE_BYTES]
            self._head_bytes += len(piece)
            self._chunks = max(self._chunks - 1, 0)  # the first is the network's doing
            super().data_received(piece)
            if self.transport.is_closing():
                return
            if excess := self._excess():
                self._refuse(*excess)
                return
        self._note_unfinished_head()
        if len(data) > _SLICE_BYTES and not (self._is_serving or self._head_bytes):
            self._pause_dropping(len(data))

    def on_headers_complete(self) -> None:
        self._head_bytes = self._body_bytes = self._chunks = 0
        self._progress += 1
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        self._chunks += 1
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._progress += 1
        if self.cycle.response_complete:
            self.cycle.body.clear()  # what the route left unread
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def _excess(self) -> tuple[int, str] | None:
        if self._head_bytes > _MOST_HEAD_BYTES or len(self.headers or ()) > _MOST_HEADERS:
            return 431, f"a request has at most {_MOST_HEADERS} headers, of 48 KB with its URL"
        if len(self.pipeline) > _MOST_PIPELINED:
            return 429, f"a connection has at most {_MOST_PIPELINED} requests in line"
        if self._chunks > _SPARE_CHUNKS + self._body_bytes // _BYTES_FOR_EACH_CHUNK:
            return 400, "the body comes in too many small chunks; send it with Content-Length"
        if self._body_bytes > MOST_DROPPED_BYTES:
            return 413, "the body is too large"
        return None

    def _pause_dropping(self, size: int) -> None:
        until = max(self._dropping_until, self.loop.time()) + size / _DROPPED_BYTES_PER_SECOND
        BoundedConnection._dropping_until = until
        self.flow.pause_reading()
        self.loop.call_at(until, self._resume_dropping)

    def _resume_dropping(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _note_unfinished_head(self) -> None:
        unfinished = self._unfinished
        if not self._head_bytes or self._is_serving:
            unfinished.pop(self, None)
            return
        unfinished[self] = None
        if len(unfinished) > MOST_UNFINISHED_HEADS:
            next(iter(unfinished))._refuse(408, "the request's headers did not arrive in time")

    def _refuse(self, status: int, reason: str) -> None:
        self._unfinished.pop(self, None)
        if not (self.pipeline or (self._is_serving and self.cycle.response_started)):
            body = dump({"error": reason, "problems": []}).encode()
            head = b"content-type: application/json\r\ncontent-length: %d\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + b"connection: close\r\n\r\n" + body)
        self._cut()

    def _watch(self, seen: tuple[int, int] | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if seen == (self._progress, unsent) and (unsent or not self._is_serving):
            self._cut()
        now = self._progress, unsent
        self._timer: asyncio.TimerHandle = self.loop.call_later(
            STANDSTILL_SECONDS, self._watch, now
        )

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._served = cycle
        super()._start_asgi_task(cycle, app)

    def _cut(self) -> None:
        self._disconnect()
        self.transport.abort()

    def _disconnect(self) -> None:
        """With requests in line, uvicorn would tell the last, and not the one being served."""
        if self._served:
            self._served.disconnected = True
            self._served.message_event.set()

    @property
    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete
