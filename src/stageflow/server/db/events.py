"""A run's event log, stored in proportion to what changed.

The log is lines of JSON, a row for each commit. An event without a frame is the very line that
clients get. One with a frame is `[event, changed, dropped]`, where `dropped` is null if `changed`
is the whole frame. A variable is held as a *slot*: its JSON if that is short, or else `#` and the
hash under which the JSON is stored once for the run.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.runs import Run
from stageflow.server.db.tables import events, values
from stageflow.server.errors import not_found
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Additions, Insert, Statement

MAX_EVENTS: Final = 100_000
MAX_BYTES: Final = 32_000_000
_LONGEST_SLOT: Final = 200
_REMEMBERED_BYTES: Final = 8_000_000
_ROWS_PER_READ: Final = 50

_ADD_LINES = Insert(events)
_ADD_VALUES = Insert(values)
_READ_LINES = Statement(
    sa.select(events.c.last, events.c.lines)
    .where(events.c.run_id == sa.bindparam("run_id"), events.c.last >= sa.bindparam("first"))
    .order_by(events.c.last)
    .limit(_ROWS_PER_READ)
)
_OF_RUN = values.c.run_id == sa.bindparam("run_id")
_READ_VALUES = sa.select(values.c.hash, values.c.data).where(
    _OF_RUN, values.c.hash.in_(sa.bindparam("hashes", expanding=True))
)


class Batch(NamedTuple):
    """The part of a log that goes into one transaction."""

    run_id: str
    last: int
    lines: list[str]
    values: dict[str, str]


def additions(batches: Sequence[Batch]) -> Additions:
    lines = [
        {"run_id": batch.run_id, "last": batch.last, "lines": "\n".join(batch.lines)}
        for batch in batches
        if batch.lines
    ]
    long_values = [
        {"run_id": batch.run_id, "hash": slot, "data": data}
        for batch in batches
        for slot, data in batch.values.items()
    ]
    return {_ADD_LINES: lines, _ADD_VALUES: long_values}


class LogWriter:
    """Adds to the log of `run`, and keeps the run's count of it."""

    def __init__(self, run: Run, stored: Iterable[str] = ()) -> None:
        self._run = run
        self._stored = set(stored)
        self._lines: list[str] = []
        self._values: dict[str, str] = {}
        # Frozen values are shared, so identity says that a long one need not be encoded again.
        self._remembered: dict[int, tuple[Any, str]] = {}
        self._remembered_bytes = 0

    @property
    def is_behind(self) -> bool:
        return bool(self._lines)

    def add(
        self,
        event: Mapping[str, Any],
        changed: Mapping[str, Any] | None = None,
        dropped: list[str] | None = None,
    ) -> None:
        """Log an event, and how its frame differs from the last, unless the log is full."""
        run = self._run
        if run.state.log_is_full:
            return
        if run.events >= MAX_EVENTS or run.state.log_bytes >= MAX_BYTES:
            limit = f"{MAX_EVENTS} events" if run.events >= MAX_EVENTS else f"{MAX_BYTES} bytes"
            self.close_with({"type": "events_truncated", "limit": limit})
            run.state.log_is_full = True
            self._remembered.clear()
        elif changed is None:
            self._append(dump(self._stamped(event)))
        else:
            self._append(dump([self._stamped(event), self.slots(changed), dropped]))

    def close_with(self, event: Mapping[str, Any], slots: Mapping[str, str] | None = None) -> None:
        """Log an event that even a full log takes."""
        stamped = self._stamped(event)
        self._append(dump(stamped if slots is None else [stamped, slots, None]))

    def slots(self, frame: Mapping[str, Any]) -> dict[str, str]:
        return {name: self.slot(value) for name, value in frame.items()}

    def cut(self) -> Batch:
        batch = Batch(self._run.id, self._run.events - 1, self._lines, self._values)
        self._lines, self._values = [], {}
        return batch

    def _stamped(self, event: Mapping[str, Any]) -> dict[str, Any]:
        return {"index": self._run.events, "timestamp": time.time(), **event}

    def _append(self, line: str) -> None:
        self._lines.append(line)
        self._run.events += 1
        self._run.state.log_bytes += len(line)

    def slot(self, value: Any) -> str:
        if remembered := self._remembered.get(id(value)):
            return remembered[1]
        text = dump(value)
        if len(text) <= _LONGEST_SLOT:
            return text
        slot = text if self._run.state.log_is_full else self._keep(text)
        self._remembered_bytes += len(text)
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._remembered, self._remembered_bytes = {}, len(text)
        self._remembered[id(value)] = value, slot
        return slot

    def _keep(self, text: str) -> str:
        slot = "#" + blake2b(text.encode(), digest_size=16).hexdigest()
        if slot not in self._stored:
            self._stored.add(slot)
            self._values[slot] = text
            self._run.state.log_bytes += len(text)
        return slot


class LogReader:
    """Turns a stored log into what one client is sent, from index `first`."""

    def __init__(self, run_id: str, first: int, as_deltas: bool) -> None:
        self._run_id = run_id
        self._first = first
        self._as_deltas = as_deltas
        self.position = 0
        """The next index to read. Frames are rebuilt from the start of the log."""
        self.is_behind = False
        """Whether the last `read` may have left some of the log unread."""
        self._frame: dict[str, str] = {}
        self._replaced: dict[str, str | None] = {}
        """The slot that the client has, if any, for each variable that has changed since."""
        self._has_sent = False
        self._members: dict[str, str] = {}
        """The frame that the client has, as the pieces of its JSON."""
        self._values: dict[str, str] = {}

    def read(self, connection: sa.Connection) -> list[Any]:
        """Some of the lines from `position` on, for `render`."""
        found = _READ_LINES.execute(connection, run_id=self._run_id, first=self.position).fetchall()
        self.is_behind = len(found) == _ROWS_PER_READ
        lines = (line for _, text in found for line in text.split("\n"))
        parsed = [json.loads(line) if line[0] == "[" else line for line in lines]
        slots = {slot for line in parsed if type(line) is list for slot in line[1].values()}
        self._values.update(read_values(connection, self._run_id, slots - self._values.keys()))
        return parsed

    def render(self, lines: list[Any]) -> Iterator[tuple[int, str | None]]:
        """Each event's index, and its JSON if the client is to get it."""
        for line in lines:
            index = self.position
            self.position += 1
            if type(line) is list:
                self._apply(*line[1:])
            if index < self._first:
                yield index, None
            else:
                yield index, self._with_frame(line[0]) if type(line) is list else line

    def _apply(self, changed: dict[str, str], dropped: list[str] | None) -> None:
        frame, replaced = self._frame, self._replaced
        for name in list(frame) if dropped is None else dropped:
            replaced.setdefault(name, frame.pop(name))
        for name, slot in changed.items():
            replaced.setdefault(name, frame.get(name))
            frame[name] = slot

    def _with_frame(self, event: dict[str, Any]) -> str:
        head = dump(event)[:-1]
        if event["type"] == "finished":
            return f'{head},"vars":{frame_json(self._frame, self._values)}}}'
        is_delta, self._has_sent = self._as_deltas and self._has_sent, True
        members, dropped = self._news()
        if is_delta:
            return f'{head},"set":{{{",".join(members.values())}}},"drop":{dump(dropped)}}}'
        self._members |= members
        for name in dropped:
            del self._members[name]
        return f'{head},"vars":{{{",".join(self._members.values())}}}}}'

    def _news(self) -> tuple[dict[str, str], list[str]]:
        """What was set, as pieces of JSON, and what was dropped, since the last frame sent."""
        frame, replaced, self._replaced = self._frame, self._replaced, {}
        moved = [name for name, slot in replaced.items() if frame.get(name) != slot]
        members = {n: _member(n, frame[n], self._values) for n in moved if n in frame}
        return members, [name for name in moved if name not in frame]


def _member(name: str, slot: str, stored: Mapping[str, str]) -> str:
    return f"{dump(name)}:{stored.get(slot, slot)}"


def frame_json(slots: Mapping[str, str], stored: Mapping[str, str]) -> str:
    return f"{{{','.join(_member(name, slot, stored) for name, slot in slots.items())}}}"


def read_values(connection: sa.Connection, run_id: str, slots: Iterable[str]) -> dict[str, str]:
    """The JSON behind those of `slots` that are hashes."""
    hashes = list({slot for slot in slots if slot[0] == "#"})
    found: dict[str, str] = {}
    for start in range(0, len(hashes), 1000):
        wanted = {"run_id": run_id, "hashes": hashes[start : start + 1000]}
        found.update((row.hash, row.data) for row in connection.execute(_READ_VALUES, wanted))
    if len(found) < len(hashes):  # it has just been deleted
        raise not_found("run")
    return found


def stored_hashes(connection: sa.Connection, run: Run) -> list[str]:
    if not run.claim:
        return []
    return list(connection.scalars(sa.select(values.c.hash).where(_OF_RUN), {"run_id": run.id}))
