"""A run's events as server-sent events."""

import asyncio
from functools import partial
from typing import Final

import sqlalchemy as sa
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stageflow.server.api.exchange import ApiCall
from stageflow.server.db import events, runs
from stageflow.server.db.database import retry_on_outage
from stageflow.server.db.events import LogReader, Unfilled
from stageflow.server.watch import LiveRun, heard

_KEEPALIVE_SECONDS: Final = 15
_PIECE_BYTES: Final = 100_000
_PIECE_EVENTS: Final = 500
_KEPT_BYTES: Final = 250_000
_HEADERS: Final = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class EventStream(Response):
    """Completes only when the log has closed, so that a client can tell an end from a cut.

    It reads no more than it is about to send, so a client that does not read holds little.
    """

    media_type = "text/event-stream"

    def __init__(self, call: ApiCall, run_id: str, first: int, as_deltas: bool) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(_HEADERS)
        self._call = call
        self._run_id = run_id
        self._reader = LogReader(first, as_deltas)
        self._live: LiveRun | None = None
        self._values: dict[str, str] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        following = self._call.account.metered(self._follow(send))
        tasks = [asyncio.create_task(following), asyncio.create_task(_hang_up(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _follow(self, send: Send) -> None:
        host = self._call.host
        if first := self._reader.first:
            find = partial(events.whole_frame_before, run_id=self._run_id, first=first)
            self._reader.position = await retry_on_outage(self._call.query, find)
        with host.watch.bell(self._run_id, for_each_page=True) as bell:
            while not host.is_closing:
                lines, end = await self._next_lines()
                await self._send(send, lines)
                self._count([])
                # Past `end`, the run has gone on meanwhile. With 0, it has been deleted.
                if end in (self._reader.position, 0):
                    await send({"type": "http.response.body"})
                    return
                if not lines and not await heard(bell, _KEEPALIVE_SECONDS):
                    await _write(send, [":\n\n"])

    async def _next_lines(self) -> tuple[list[str], int | None]:
        """With them, the length of the log if it has closed."""
        # One that has just closed here is still in memory, for this once.
        live = self._call.host.watch.live.get(self._run_id) or self._live
        self._live = live if live and not live.is_gone else None
        if live and (lines := live.lines(self._reader.position)) is not None:
            if live.is_closed and live.run.status != "running":
                return lines, live.run.events
            if lines or self._live:
                return lines, None
        return await retry_on_outage(self._call.query, self._read)

    def _read(self, connection: sa.Connection) -> tuple[list[str], int | None]:
        # In this order, so that a run seen to have closed has all its events there to read.
        end = runs.closed_at(connection, self._run_id)
        return events.read_lines(connection, self._run_id, self._reader.position), end

    async def _send(self, send: Send, lines: list[str]) -> None:
        piece, size = [], 0
        for count, line in enumerate(lines, 1):
            if event := self._reader.read(line):
                event = event if isinstance(event, str) else await self._fill(event)
                piece.append(f"id: {self._reader.position - 1}\ndata: {event}\n\n")
                size += len(event)
            del event
            if size > _PIECE_BYTES or count % _PIECE_EVENTS == 0:
                self._count(lines)
                await _write(send, piece)
                await self._call.account.give_way()
                size = 0
        self._count(lines)
        await _write(send, piece)

    def _count(self, lines: list[str]) -> None:
        held = sum(map(len, lines)) + sum(map(len, self._values.values()))
        self._call.request.keep(held + self._reader.size)

    async def _fill(self, event: Unfilled) -> str:
        if not (hashes := event.hashes):
            return event.fill({})
        at_hand = self._values | (self._live.values if self._live else {})
        values = {slot: at_hand[slot] for slot in hashes & at_hand.keys()}
        if missing := hashes - values.keys():
            read = partial(events.read_values, run_id=self._run_id, hashes=missing)
            values |= await retry_on_outage(self._call.query, read)
        self._values = values if sum(map(len, values.values())) <= _KEPT_BYTES else {}
        return event.fill(values)


async def _write(send: Send, piece: list[str]) -> None:
    """Empties `piece`, which a slow client would otherwise keep in memory twice."""
    if piece:
        body = "".join(piece).encode()
        piece.clear()
        await send({"type": "http.response.body", "body": body, "more_body": True})


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
