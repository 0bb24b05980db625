"""Trying a node again."""

from collections import Counter
from math import inf
from typing import Any

from stageflow.graph import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import Node


class Retrying(Node):
    """Stands in the graph in place of a node that has a `retry`."""

    def __init__(self, spec: document.Node, inner: Node) -> None:
        super().__init__(spec, inner.routine)
        self.inner = inner
        self.retriers = spec.retry

    def link(self, spec: Any) -> None:
        self.inner.link(spec)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        failures: Counter[int] = Counter()
        while True:
            try:
                return await self.inner.run(road, frame, visit)
            except Exception as error:
                failure = road.run.failure(error, visit)
            index = self._first_match(failure)
            if index is None:
                raise failure
            failures[index] += 1
            retrier = self.retriers[index]
            if failures[index] >= retrier.max_attempts or self._is_capped(road, visit):
                raise failure
            allowed = min(retrier.max_attempts, road.run.limits.max_retries or inf)
            road.report(
                "node_retry",
                visit,
                {"attempt": failures[index], "of": allowed, **failure.summary()},
            )
            del failure  # its text and its traceback may hold a frame's worth each
            await self._pause(road, retrier.pause(failures[index]))
            visit = Visit(visit.scope, self, visit.turn, visit.attempt + 1)
            road.enter(visit)

    def _first_match(self, failure: Failure) -> int | None:
        matching = (i for i, r in enumerate(self.retriers) if failure.matches(r.error_equals))
        return next(matching, None)

    @staticmethod
    def _is_capped(road: Road, visit: Visit) -> bool:
        most = road.run.limits.max_retries
        capped = most is not None and visit.attempt >= most
        return capped if road.run.journal is None else road.run.journal.capped(road, visit, capped)

    @staticmethod
    async def _pause(road: Road, seconds: float) -> None:
        longest = road.run.limits.max_delay_seconds
        seconds = seconds if longest is None else min(seconds, longest)
        if seconds and not road.replaying:
            await road.sleep(seconds, road.park)
        await road.attend()
