"""A run's event log, stored in proportion to what changed.

The log is lines of JSON, in compressed rows. An event without a frame is the very line that clients
get. One with a frame is `[event, changed, dropped]`, where `dropped` is null if `changed` is the
whole frame, and may have a fourth item with more of the event's keys. A tenant's value is held as
a *slot*: its JSON if that is short, or else `#` and the hash under which the JSON is stored once
for the run.
"""

import json
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.runs import RunRecord
from stageflow.server.db.tables import events, values
from stageflow.server.errors import not_found
from stageflow.server.jsontext import dump, join, quoted
from stageflow.storage.statements import Statement, among_ids

MAX_EVENTS: Final = 100_000
MAX_BYTES: Final = 32_000_000
_LONGEST_SLOT: Final = 200
_REMEMBERED_BYTES: Final = 1_000_000
_VARIABLE_BYTES: Final = 2 * _LONGEST_SLOT
_ROWS_PER_READ: Final = 50
_BYTES_PER_READ: Final = 200_000

_READ_LINES = Statement(
    sa.select(events.c.lines)
    .where(events.c.run_id == sa.bindparam("run_id"), events.c.last >= sa.bindparam("first"))
    .add_columns(events.c.last)
    .order_by(events.c.last)
    .limit(_ROWS_PER_READ)
)
_READ_BACK = Statement(
    sa.select(events.c.lines, events.c.last)
    .where(events.c.run_id == sa.bindparam("run_id"), events.c.last <= sa.bindparam("first"))
    .order_by(events.c.last.desc())
    .limit(_ROWS_PER_READ)
)
_OF_RUN = values.c.run_id == sa.bindparam("run_id")
_READ_VALUES = Statement(
    sa.select(values.c.hash, values.c.data).where(_OF_RUN, among_ids(values.c.hash))
)
_HASHES = Statement(sa.select(values.c.hash).where(_OF_RUN))


class LogWriter:
    """Adds to the log of `run`, and keeps the run's count of it."""

    def __init__(self, run: RunRecord, stored: Iterable[str] = ()) -> None:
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

    def has_room(self) -> bool:
        """Whether the log takes another event. The first refusal leaves a marker in it."""
        run = self._run
        if run.events < MAX_EVENTS and run.state.log_bytes < MAX_BYTES:
            return not run.state.log_is_full
        if not run.state.log_is_full:
            limit = f"{MAX_EVENTS} events" if run.events >= MAX_EVENTS else f"{MAX_BYTES} bytes"
            self.add_event({"type": "events_truncated", "limit": limit})
            run.state.log_is_full = True
        return False

    def add(self, members: str, frame: str | None = None) -> None:
        """Log an event, given as the inside of a JSON object. `frame` is the items after it."""
        run = self._run
        line = f'{{"index":{run.events},"timestamp":{time.time():.6f},{members}}}'
        if frame is not None:
            line = f"[{line},{frame}]"
        self._lines.append(line)
        run.events += 1
        run.state.log_bytes += len(line)

    def add_event(self, event: Mapping[str, Any], *frame: Any) -> None:
        self.add(dump(event)[1:-1], dump(frame)[1:-1] if frame else None)

    def cut(self) -> tuple[str, dict[str, str]]:
        """The lines and the long values that were added since the last cut."""
        taken = "\n".join(self._lines), self._values
        self._lines, self._values = [], {}
        return taken

    def slots(self, frame: Mapping[str, Any], *, keep: bool = True) -> dict[str, str]:
        return {name: self.slot(value, keep=keep) for name, value in frame.items()}

    def slot(self, value: Any, *, keep: bool = True) -> str:
        """Without `keep`, nothing is added to the log, and a long value may be its own slot."""
        if remembered := self._remembered.get(id(value)):
            return remembered[1]
        text = dump(value)
        if len(text) <= _LONGEST_SLOT or not keep:
            return text
        slot = self.slot_of_json(text)
        self._remembered_bytes += len(text)
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._remembered, self._remembered_bytes = {}, len(text)
        self._remembered[id(value)] = value, slot
        return slot

    def slot_of_json(self, text: str) -> str:
        if len(text) <= _LONGEST_SLOT:
            return text
        slot = "#" + blake2b(text.encode(), digest_size=16).hexdigest()
        if slot not in self._stored:
            self._stored.add(slot)
            self._values[slot] = text
            self._run.state.log_bytes += len(text)
        return slot


class Unfilled(NamedTuple):
    """An event whose JSON lacks only the long values."""

    head: str
    more: dict[str, str]
    key: str
    slots: dict[str, str]

    @property
    def hashes(self) -> set[str]:
        return hashes_among([*self.slots.values(), *self.more.values()])

    def fill(self, stored: Mapping[str, str]) -> str:
        more = "".join(f',"{key}":{stored.get(slot, slot)}' for key, slot in self.more.items())
        return f'{self.head}{more},"{self.key}":{frame_json(self.slots, stored)}}}'


class LogReader:
    """Turns a log, line by line from `position`, into what one client is sent from index `first`.

    It must begin at the log's start, or at a whole frame.
    """

    def __init__(self, first: int, as_deltas: bool) -> None:
        self.first = first
        self._as_deltas = as_deltas
        self.position = 0
        self.size = 0
        """About how many bytes of memory it holds."""
        self._frame: dict[str, str] = {}
        self._replaced: dict[str, str | None] = {}
        """The slot that the client has, if any, for each variable that has changed since."""
        self._has_sent = False

    def read(self, line: str) -> str | Unfilled | None:
        """The event, if the client is to get it."""
        self.position += 1
        if line[0] == "{":
            return line if self.position > self.first else None
        event, changed, dropped, *more = json.loads(line)
        self._apply(changed, dropped)
        if self.position <= self.first:
            return None
        head = dump(event)[:-1]
        if event["type"] == "finished":
            return Unfilled(head, more[0] if more else {}, "vars", self._frame)
        frame, replaced, self._replaced = self._frame, self._replaced, {}
        self.size -= sum(len(name) + _VARIABLE_BYTES for name in replaced if name not in frame)
        is_delta, self._has_sent = self._as_deltas and self._has_sent, True
        if not is_delta:
            return Unfilled(head, {}, "vars", frame)
        moved = [name for name, slot in replaced.items() if frame.get(name) != slot]
        gone = dump([name for name in moved if name not in frame])
        return Unfilled(head, {"drop": gone}, "set", {n: frame[n] for n in moved if n in frame})

    def _apply(self, changed: dict[str, str], dropped: list[str] | None) -> None:
        frame, replaced = self._frame, self._replaced
        for name in list(frame) if dropped is None else dropped:
            replaced.setdefault(name, frame.pop(name))
        for name, slot in changed.items():
            if name not in frame and name not in replaced:
                self.size += len(name) + _VARIABLE_BYTES
            replaced.setdefault(name, frame.get(name))
            frame[name] = slot


def frame_json(slots: Mapping[str, str], stored: Mapping[str, str]) -> str:
    return join(f"{quoted(name)}:{stored.get(slot, slot)}" for name, slot in slots.items())


def hashes_among(slots: Iterable[str]) -> set[str]:
    return {slot for slot in slots if slot[0] == "#"}


def pack(lines: str) -> bytes:
    # Events repeat their near neighbours, and most of zlib's time would go to clearing its tables.
    packer = zlib.compressobj(1, wbits=12, memLevel=4)
    return packer.compress(lines.encode()) + packer.flush()


def _unpack(
    statement: Statement, connection: sa.Connection, run_id: str, first: int
) -> Iterator[tuple[list[str], int]]:
    """Each row's lines and the index of its last, for as many bytes as one read may take."""
    size = 0
    for packed, last in statement.execute(connection, run_id=run_id, first=first).fetchall():
        text = zlib.decompress(packed).decode()
        yield text.split("\n"), last
        if (size := size + len(text)) > _BYTES_PER_READ:
            return


def read_lines(connection: sa.Connection, run_id: str, first: int) -> list[str]:
    """Some of the lines from index `first` on. None, only if there are no more."""
    found: list[str] = []
    for lines, last in _unpack(_READ_LINES, connection, run_id, first):
        found += lines[first + len(found) - last - 1 :]
    return found


def whole_frame_before(connection: sa.Connection, run_id: str, first: int) -> int:
    """The index of one that is shortly before `first`, or else 0. Each segment logs one."""
    for lines, last in _unpack(_READ_BACK, connection, run_id, first):
        for back, line in enumerate(reversed(lines)):
            if line[0] == "[" and json.loads(line)[2] is None:
                return last - back
    return 0


def read_values(connection: sa.Connection, run_id: str, hashes: Iterable[str]) -> dict[str, str]:
    wanted = list(hashes)
    found: dict[str, str] = dict(_READ_VALUES.rows_for(connection, wanted, run_id=run_id))
    if len(found) < len(wanted):  # it has just been deleted
        raise not_found("run")
    return found


def stored_hashes(connection: sa.Connection, run: RunRecord) -> list[str]:
    rows = _HASHES.execute(connection, run_id=run.id).fetchall() if run.events else ()
    return [slot for (slot,) in rows]
