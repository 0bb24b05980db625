"""The state that all the roads of one run share."""

from asyncio import AbstractEventLoop, Future, Task, current_task
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from threading import get_ident
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from stageflow import cel
from stageflow.metering.budget import Budget
from stageflow.metering.clock import BusyClock
from stageflow.metering.memory import Scale
from stageflow.metering.meters import Amount
from stageflow.metering.slicer import Pace, wake
from stageflow.policy import Limits
from stageflow.runtime.core.events import EMPTY, EventLog, Origin
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.lanes import Lanes
from stageflow.runtime.core.questions import Questions
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.secrets import Secrets
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import RUN, Place, Visit
from stageflow.runtime.observe.tracing import Tracer
from stageflow.runtime.tasks.movable import hand_over

if TYPE_CHECKING:
    from stageflow.runtime.calls.attempt import Attempt
    from stageflow.runtime.nodes.base import Kind
    from stageflow.runtime.observe.observer import Observer
    from stageflow.runtime.replay.journal import Journal
    from stageflow.runtime.session import Session


Ending: TypeAlias = BaseException | Literal["stopped", "waiting", "interrupted", "over"]
"""Why a run's roads were halted: a budget stop, an error that no graph may catch, or the host."""


class Run:
    __slots__ = (
        "_announcements",
        "_resumes",
        "allowance",
        "budget",
        "clock",
        "ended_at",
        "ending",
        "events",
        "frame",
        "id",
        "journal",
        "lanes",
        "limits",
        "loop",
        "now",
        "observer",
        "pace",
        "paused",
        "peak_depth",
        "questions",
        "refusals",
        "road",
        "scale",
        "secrets",
        "session",
        "size_limit",
        "skip_requested",
        "stragglers",
        "suspended_attempts",
        "thread",
        "tracer",
    )

    loop: AbstractEventLoop

    def __init__(
        self,
        session: "Session",
        limits: Limits,
        refusals: Mapping["Kind", str],
        secrets: Secrets,
        events: EventLog,
    ) -> None:
        self.thread: int | None = None
        """The loop's thread, once the run has begun."""
        self.ending: Ending | None = None
        """The first reason to end. Nothing can change or hide it."""
        self.ended_at: Visit | Place | None = None
        self.paused = self.skip_requested = False
        self.peak_depth = 0
        self.journal: Journal | None = None
        self.observer: Observer | None = None
        self.tracer: Tracer | None = None
        gauges = limits.gauges
        self.id = session.id
        self.session = session
        self.limits = limits
        self.refusals = refusals
        self.secrets = secrets
        self.events = events
        self.budget = Budget(limits.counters, gauges.get("concurrency"))
        self.clock = BusyClock(limits.counters.get("seconds", inf), self.end)
        self.now = self.clock.now
        self.pace = Pace(self.clock, session.give_way)
        self.size_limit = gauges.get("frame_bytes", inf)
        self.scale = None if self.size_limit == inf else Scale(self.size_limit, self.heed_deadline)
        self.allowance = cel.Allowance(
            gauges.get("expression_cost", cel.DEFAULT_LIMIT), self._interrupt_evaluation
        )
        self.questions = Questions(self)
        self.lanes = Lanes(self)
        self.frame: Frame | None = None
        self.road = Road(self, None)
        self.suspended_attempts: dict[Attempt, None] = {}
        """The unsettled attempts whose stages have awaited something."""
        self.stragglers: dict[Attempt, Task[None]] = {}
        """Those of them that their roads have left behind, and the task that each kept."""
        self._resumes: list[Future[None]] = []
        self._announcements: list[tuple[str, Origin, Mapping[str, Any]]] = []

    def bind(self, loop: AbstractEventLoop, unix_time: float) -> None:
        self.loop = loop
        self.thread = get_ident()
        self.clock.bind(loop)
        self.now = self.clock.now
        self.events.epoch = unix_time - self.now()

    def meters(self) -> dict[str, Amount]:
        meters = self.budget.counters()
        meters["seconds"] = int(self.clock.seconds * 1e6) / 1e6 or 0
        gauges = self.limits.gauges
        if "concurrency" in gauges:
            meters["peak_concurrency"] = self.budget.peak_running
        if "depth" in gauges or self.peak_depth:
            meters["peak_depth"] = self.peak_depth
        if self.scale is not None:
            meters["peak_frame_bytes"] = self.scale.peak
        if "expression_cost" in gauges:
            meters["peak_expression_cost"] = self.allowance.peak
        return meters

    def restore_meters(self, meters: Mapping[str, Any]) -> None:
        """Take up the engine's own meters where an earlier stretch of the run left them."""
        self.budget.steps = meters.get("steps", 0)
        self.budget.record({"iterations": meters.get("iterations", 0)})
        self.clock.banked = meters.get("seconds", 0)
        self.budget.peak_running = meters.get("peak_concurrency", 0)
        self.allowance.peak = meters.get("peak_expression_cost", 0)
        self.peak_depth = meters.get("peak_depth", 0)
        if self.scale is not None:  # a frame under the peak is not checked again
            self.scale.peak = min(meters.get("peak_frame_bytes", 0), int(self.size_limit))

    def unix_time(self) -> float:
        return self.events.epoch + self.now()

    # Ending.

    def end(self, reason: Ending, at: Visit | Place | None = None) -> None:
        """Halt every road. Only the first reason counts."""
        if self.ending is None:
            self.ending, self.ended_at = reason, at
            self.pace.ring(True)
            self.road.halt()

    def close(self) -> None:
        """Every road is over."""
        if self.ending is None:
            self.ending = "over"
        self.clock.close()

    def suspend(self) -> None:
        self.clock.check()
        self.end("waiting")

    def blame(self, visit: Visit) -> None:
        """Take the first node that an ending from outside cut short as the place of that ending."""
        if self.ending is not None and self.ended_at is None:
            self.ended_at = visit

    def heed_deadline(self) -> None:
        """Leave off work that cannot await. Other endings let a stage that returned complete."""
        if self.clock.seconds >= self.clock.limit:
            self.clock.check()
            raise Halt

    def _interrupt_evaluation(self) -> None:
        self.clock.check()
        if self.ending is not None:
            raise Halt

    def failure(self, error: BaseException, visit: Visit | Place) -> Failure:
        if isinstance(error, Failure):
            return error
        try:
            text = str(error)
        except Exception:
            text = f"<unprintable {type(error).__name__}>"
        return Failure(error, visit, self.secrets.mask(text))

    # Pausing.

    def set_paused(self, paused: bool) -> None:
        if paused == self.paused or self.ending is not None:
            return
        self.paused = paused
        self.pace.ring(paused)
        for resume in self._resumes:
            wake(resume)
        self._resumes.clear()
        self.announce("session_paused" if paused else "session_resumed", RUN, EMPTY)

    def next_resume(self) -> Future[None]:
        self._resumes.append(self.loop.create_future())
        return self._resumes[-1]

    # Stages.

    def billed(self, origin: Visit | Place, stage: str, cost: Mapping[str, Amount]) -> None:
        if any(cost.values()):
            self.events.emit(("stage_charged", origin, {"stage": stage, **cost}, self.now()))
            if self.tracer is not None:
                self.tracer.settled(stage, cost)

    async def straggle(self, attempt: "Attempt", rest: Coroutine[Any, Any, None]) -> None:
        self.clock.work()
        task = current_task()
        assert task is not None
        self.stragglers[attempt] = task
        await hand_over(rest)

    def forget(self, attempt: "Attempt") -> None:
        del self.suspended_attempts[attempt]
        if self.stragglers.pop(attempt, None) is not None:
            self.clock.rest()

    @contextmanager
    def pinning(self, size: int) -> Iterator[None]:
        """Count `size` bytes that a waiting road holds outside its frame as live."""
        if self.scale is not None:
            self.scale.pin(size)
        try:
            yield
        finally:
            if self.scale is not None:
                self.scale.live -= size

    # The host's side.

    def announce(self, type: str, origin: Origin, payload: Mapping[str, Any]) -> None:
        """Report what the host did, now or as soon as the run has started."""
        self._announcements.append((type, origin, payload))
        if self.pace.until != -inf:  # the first slice has begun
            self.flush_announcements()

    def flush_announcements(self) -> None:
        while self._announcements:
            type, origin, payload = self._announcements.pop(0)
            self.events.emit_free((type, origin, payload, self.now()))
