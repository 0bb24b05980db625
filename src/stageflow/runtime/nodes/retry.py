"""Trying a node again."""

from collections import Counter
from math import inf
from typing import Any

from stageflow import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode


class Retrying(GraphNode):
    """Stands in the graph in place of a node that has a `retry`."""

    def __init__(self, spec: document.Node, inner: GraphNode) -> None:
        super().__init__(spec, inner.graph)
        self.inner = inner
        self.is_block = inner.is_block
        self.retriers = spec.retry

    def link(self, spec: Any) -> None:
        self.inner.link(spec)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        journal = road.run.journal
        failures = Counter(journal.kept(visit, "failures") or ())
        """For each rule."""
        attempt = Visit(visit.scope, self, visit.turn, failures.total() + 1)
        running = self.inner.run(road, frame, attempt)
        while True:
            try:
                return await running
            except Exception as error:
                pause = self._pause_after(road, attempt, road.run.failure(error, attempt), failures)
            except Halt:
                journal.keep(visit, "failures", failures)
                raise
            if pause and not road.cursor.replaying:
                await road.sleep(pause, road.wait_busy)
            await road.clear_to_enter()
            attempt = Visit(visit.scope, self, visit.turn, attempt.attempt + 1)
            running = road.enter(frame, attempt, self.inner)

    def _pause_after(
        self, road: Road, visit: Visit, failure: Failure, failures: Counter[int]
    ) -> float:
        """The seconds until the next attempt. Raises `failure` if there is to be none."""
        limits = road.run.usage.limits
        matching = (i for i, rule in enumerate(self.retriers) if failure.matches(rule.error_equals))
        if (index := next(matching, None)) is None:
            raise failure from None
        failures[index] += 1
        count, rule, most = failures[index], self.retriers[index], limits.max_retries
        if count >= rule.max_attempts:
            raise failure from None
        # The plan of the time decides for good.
        is_capped = most is not None and visit.attempt >= most and not road.cursor.replaying
        if road.run.journal.fix(visit, "capped", is_capped or None):
            raise failure from None
        allowed = min(rule.max_attempts, most or inf)
        road.report("node_retry", visit, {"attempt": count, "of": allowed, **failure.summary()})
        road.cursor.count_progress()
        longest = inf if limits.max_delay_seconds is None else limits.max_delay_seconds
        return min(max(rule.pause(count), failure.retry_after), longest)
