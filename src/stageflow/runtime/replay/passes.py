"""What a stored run remembers of one visit's passes or branches."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from stageflow.metering.clock import Pause
from stageflow.runtime.core.journal import PassLog, Walking
from stageflow.runtime.core.signals import Failure, Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.replay.cursor import ReplayCursor
from stageflow.runtime.replay.excerpts import FailedPass

if TYPE_CHECKING:
    from stageflow.runtime.replay.journal import StoredJournal


def cursor_of(road: Walking) -> ReplayCursor:
    """Every road of a stored run follows one."""
    return cast(ReplayCursor, road.cursor)


class StoredPassLog(PassLog):
    def __init__(self, journal: "StoredJournal", parent: ReplayCursor, visit: Visit) -> None:
        self._journal = journal
        self._parent = parent
        self._visit = visit
        self._begun = journal.positions.cursor(visit, None, journal.is_restored)
        """Its position is how many have begun."""
        self._between: dict[Walking, Pause] = {}
        """The lanes that stay off the clock from an old pass until their next one."""
        self._unreached: set[int] = set()
        """The passes that the last checkpoint left open, until a lane takes them up."""
        self._failed: dict[str, FailedPass] = {}
        """By path."""
        self._passed_in_failed = 0

    def recall(self) -> Mapping[str, Any] | None:
        kept = self._journal.kept(self._visit, "passes")
        if kept is not None:
            self._parent.seek(kept["position"])
            self._unreached = set(kept["open"])
        self._journal.recall(self._parent, self._visit, "block")
        return kept

    def follow(self, lane: Walking, indexes: Iterator[int]) -> Iterator[int]:
        for index in indexes:
            self._begin(lane, index)
            yield index
            self._end(lane)
            cursor_of(lane).drop()

    def fail(self, lane: Walking, label: str | int, failure: Failure) -> None:
        cursor, path = cursor_of(lane), self._visit.inside(label).path
        excerpt = self._journal.excerpts.get(path) if cursor.replaying else None
        if excerpt is not None:
            excerpt.positions[cursor.key] = int(cursor.past)
        self._failed[path] = FailedPass(failure.sources.copy(), excerpt)
        self._journal.unreached_failures.pop(path, None)
        self._end(lane)
        self._passed_in_failed += cursor.passed

    def _begin(self, lane: Walking, index: int) -> None:
        positions, begun = self._journal.positions, self._begun
        is_old = self._parent.has_begun_next_pass() or index < begun.past
        self._unreached.discard(index)
        if index >= begun.past:
            begun.position = index + 1
            positions.moved[begun] = None
        lane.follow(cursor := positions.cursor(self._visit, index, is_old))
        cursor.excuse(lane.activity)
        if self._between and lane in self._between:
            self._between.pop(lane).release()

    def _end(self, lane: Walking) -> None:
        cursor = cursor_of(lane)
        if cursor.replaying:
            self._between[lane] = Pause(lane.activity)
        cursor.count_progress()
        cursor.catch_up()
        cursor.leave_behind()
        self._parent.passed += cursor.passed

    def decide(self, outcome: Failure | Terminated) -> None:
        if isinstance(outcome, Failure):
            outcome.sources.append(("race", self._visit.path))
        self._journal.remember(self._visit, "block", outcome)
        self._parent.pass_over(self._visit.path, "block")

    def set_aside(self, failure: Failure) -> None:
        self._journal.set_aside(failure)

    def finish(self) -> None:
        self._parent.count_progress()
        self._begun.drop()

    def keep(self, state: Mapping[str, Any]) -> None:
        self._journal.keep(self._visit, "passes", {**state, "position": self._parent.position})
        checkpoint = self._journal.checkpoint
        checkpoint.positions[self._begun.key] = state["started"]
        if self._unreached or state["started"] < self._begun.past:
            checkpoint.is_whole = False  # a retried pass waits, and later ones have begun
        self._journal.keep_failed(self._failed, self._passed_in_failed)
