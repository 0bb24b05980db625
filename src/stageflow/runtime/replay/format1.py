"""Reading logs of format 1.

Its entries are converted to today's. Its positions counted events too, and only the graph can say
how many. So a road that still has one translates it as it goes, and stores a position of today's in
its place as soon as it does something new.
"""

import json
from typing import Any, Final

from stageflow.runtime.core.events import RESERVED_TYPES, Record
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.replay.codec import decode, freeze_each
from stageflow.runtime.replay.cursor import Positions, ReplayCursor

_COUNTED: Final = frozenset(
    """
    entry_seeded condition_evaluated switch_evaluated session_terminated stage_started
    stage_completed stage_failed stage_timeout node_retry try_entered try_caught try_completed
    map_started map_item_started map_item_completed map_item_failed map_cancelled map_completed
    parallel_cancelled parallel_completed session_started session_completed subpipeline_completed
    waiting_started wait_completed wait_timed_out
    """.split()  # noqa: SIM905
)
"""The engine's events that took a place, each once in a visit. So did those of a pure stage."""


class Format1:
    """What the entries of that format say and today's cannot."""

    def __init__(self) -> None:
        self.trails: dict[str, int] = {}
        self.jumps: dict[tuple[str, str], int] = {}
        """Where a road stood after each outcome."""
        self._texts: dict[str, str] = {}
        self._asked: dict[str, dict[str, str]] = {}

    def convert(self, entry: dict[str, Any]) -> None:
        self.trails.update(entry.pop("trails"))
        entry["records"] = [*filter(None, (self._record(*record) for record in entry["records"]))]

    def _record(self, kind: str, *fields: Any) -> list[Any] | None:
        if kind == "outcome":
            path, part, form, self.jumps[path, part], data = fields
            return ["result", path, part, form, data] if part in ("stage", "block") else None
        if kind == "capped":
            return ["result", *fields, "capped", "value", True]
        if kind == "asked":  # each variable's JSON came as a change to its last
            id, place, graph, deadline, changes = fields
            texts = {key: self._texts.get(key, "")[:kept] + rest for key, (kept, rest) in changes}
            self._texts |= texts
            self._asked[id] = texts
            return ["request", id, place, graph, deadline, [{}, {}]]
        return [kind, *fields]

    def variables_of(self, request_id: str) -> dict[str, Any]:
        texts = self._asked.get(request_id, {})
        return freeze_each({key: json.loads(texts[key], object_hook=decode) for key in texts})  # type: ignore[no-any-return]


class Format1Positions(Positions):
    old: Format1

    def cursor(self, block: Visit | None, index: int | None, is_old: bool) -> ReplayCursor:
        cursor = _Translator(self, block, index)
        if not is_old or cursor.key in self.stored or cursor.key not in self.old.trails:
            return super().cursor(block, index, is_old)
        cursor.begin_at(self.old.trails[cursor.key])
        return cursor


class _Translator(ReplayCursor):
    """`past` is in the old count, and `position` in today's."""

    def __init__(self, positions: Format1Positions, block: Visit | None, index: int | None) -> None:
        super().__init__(positions, block, index)
        self._jumps = positions.old.jumps
        self._count = 0
        self._seen: set[tuple[str, str]] = set()

    def _count_to(self, count: float) -> None:
        self._count = int(count)
        if count >= self.past:
            self.catch_up()

    @property
    def is_past_next_node(self) -> bool:  # type: ignore[override]
        return self._count + 1 < self.past

    def emit(self, record: Record) -> None:
        if not self.replaying:
            return super().emit(record)
        type, origin = record[:2]
        # A stage now fails before it starts on arguments that it once refused itself.
        types = ("stage_started", type) if type == "stage_failed" else (type,)
        fresh = {(type, origin.path) for type in types if type in _COUNTED} - self._seen
        self._seen |= fresh
        return self._count_to(self._count + (len(fresh) if type in RESERVED_TYPES else 1))

    def count_step(self) -> None:
        self.count_progress()
        self._count_to(self._count + 1)

    def seek(self, position: int) -> None:
        self.position = position

    def has_begun_next_pass(self) -> bool:
        has_begun = self.replaying
        self._count_to(self._count + 1)
        return has_begun

    def pass_over(self, path: str, part: str) -> None:
        # A race that the old log does not know was open where it ends.
        self._count_to(self._jumps.get((path, part), self.past if part == "block" else self._count))
