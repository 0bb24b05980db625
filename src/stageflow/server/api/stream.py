"""A run's events as server-sent events."""

import asyncio
from typing import Any, Final

import sqlalchemy as sa
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stageflow.server.api.exchange import Call
from stageflow.server.db import runs
from stageflow.server.db.database import patiently
from stageflow.server.db.events import LogReader
from stageflow.server.watch import heard

_KEEPALIVE_SECONDS: Final = 15
_PIECE_BYTES: Final = 100_000
_PIECE_EVENTS: Final = 500
_HEADERS: Final = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class EventStream(Response):
    """Completes only when the log has closed, so that a client can tell an end from a cut."""

    media_type = "text/event-stream"

    def __init__(self, call: Call, run_id: str, first: int, as_deltas: bool) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(_HEADERS)
        self._host, self._account = call.host, call.account
        self._query = call.query
        self._run_id = run_id
        self._reader = LogReader(run_id, first, as_deltas)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        following = self._account.metered(self._follow(send))
        tasks = [asyncio.create_task(following), asyncio.create_task(_hang_up(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _follow(self, send: Send) -> None:
        host = self._host
        with host.watch.bell(self._run_id) as bell:
            while not host.is_closing:
                lines, end = await patiently(self._query, self._read)
                await self._send(send, lines)
                # Past `end`, the run has gone on meanwhile. With 0, it has been deleted.
                if end in (self._reader.position, 0):
                    await send({"type": "http.response.body"})
                    return
                if not self._reader.is_behind and not await heard(bell, _KEEPALIVE_SECONDS):
                    await _write(send, [":\n\n"])

    def _read(self, connection: sa.Connection) -> tuple[list[Any], int | None]:
        # In this order, so that a run seen to have closed has all its events there to read.
        end = runs.closed_at(connection, self._run_id)
        return self._reader.read(connection), end

    async def _send(self, send: Send, lines: list[Any]) -> None:
        piece, size = [], 0
        for count, (index, event) in enumerate(self._reader.render(lines), 1):
            if event:
                piece.append(f"id: {index}\ndata: {event}\n\n")
                size += len(event)
            if size > _PIECE_BYTES or count % _PIECE_EVENTS == 0:
                await _write(send, piece)
                await self._account.give_way()
                piece, size = [], 0
        await _write(send, piece)


async def _write(send: Send, piece: list[str]) -> None:
    if piece:
        await send(
            {"type": "http.response.body", "body": "".join(piece).encode(), "more_body": True}
        )


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
