"""The `sleep` node."""

from datetime import UTC, datetime, timedelta

from stageflow import document
from stageflow.document.durations import MAX_WAIT_SECONDS
from stageflow.exceptions import PolicyViolationError, TypeCheckError
from stageflow.metering.futures import wake
from stageflow.metering.meters import is_number
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.suspensions import Suspension
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode
from stageflow.values import type_name


class SleepNode(GraphNode):
    def link(self, spec: document.SleepNode) -> None:
        self.seconds = spec.seconds()
        self.is_until = spec.until is not None
        source = spec.until or spec.for_expression
        self.time = source and self.formula("until" if self.is_until else "for", source)
        self.next = self.graph.node(spec.next)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run = road.run
        now = run.usage.clock.unix_time()
        began, seconds = run.journal.fix(visit, "sleep", None) or run.journal.fix(
            visit, "sleep", (now, self._length(road, frame, visit, now))
        )
        timer = Suspension(visit, began + seconds)
        road.emit(("sleep_started", visit, {"deadline": timer.deadline}, run.now()))
        road.cursor.count_progress()
        if (left := began + seconds - now) > 0 and not road.cursor.replaying:
            timer.waiter = run.loop.create_future()
            alarm = run.loop.call_later(left, wake, timer.waiter)
            try:
                if seconds < run.share.shortest_sleep:
                    await road.wait_busy(timer.waiter)
                else:
                    await run.lanes.suspend(road, timer, timer.waiter)
            finally:
                alarm.cancel()
        await self.commit(road, frame, {})
        road.emit(("sleep_completed", visit, {"deadline": timer.deadline}, run.now()))
        return self.next

    def _length(self, road: Road, frame: Frame, visit: Visit, now: float) -> float:
        seconds = self.seconds or 0
        if self.time:
            value = self.time.value(road.run, visit, {"vars": frame})
            if self.is_until and isinstance(value, datetime):
                seconds = value.replace(tzinfo=value.tzinfo or UTC).timestamp() - now
            elif not self.is_until and isinstance(value, timedelta):
                seconds = value.total_seconds()
            elif not self.is_until and is_number(value):
                seconds = value
            else:
                wanted = "a timestamp" if self.is_until else "seconds or a duration"
                raise TypeCheckError(f"{self.time.where}: must be {wanted}, got {type_name(value)}")
            if not seconds <= MAX_WAIT_SECONDS:  # NaN too
                raise TypeCheckError(f"{self.time.where}: must be a time within 100 years")
        if refusal := road.run.usage.limits.sleep_refusal(seconds):
            road.run.end(PolicyViolationError(f"{self.name}: {refusal}"), visit)
            raise Halt
        return max(seconds, 0)
