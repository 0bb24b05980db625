"""The state that all the roads of one run share, and how the run ends."""

from asyncio import AbstractEventLoop, Task
from collections.abc import Awaitable, Callable, Mapping
from threading import get_ident
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias
from weakref import ref

from stageflow.metering.budget import Hold
from stageflow.metering.meters import Amount, Exact
from stageflow.metering.share import Share
from stageflow.metering.slicer import TimeSlicer
from stageflow.metering.usage import Usage
from stageflow.policy import Limits
from stageflow.runtime.core.controls import Controls
from stageflow.runtime.core.events import Event, EventLog, Record
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.journal import NO_JOURNAL
from stageflow.runtime.core.lanes import Lanes
from stageflow.runtime.core.questions import Questions
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.secrets import Secrets
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.suspensions import Suspension
from stageflow.runtime.core.visits import Kind, StoredVisit, Visit

if TYPE_CHECKING:
    from stageflow.runtime.core.node import Node

Ending: TypeAlias = BaseException | Literal["stopped", "waiting", "interrupted", "over"]
"""Why a run's roads were halted: a budget stop, an error that no graph may catch, or the host."""

Step: TypeAlias = Callable[[Road, Frame, Visit, "Node"], Awaitable["Node | None"]]
"""Takes a road through one node, and gives the next. A journal or a debugger wraps it."""

Invoked: TypeAlias = tuple[Mapping[str, Any] | None, Mapping[str, Any] | None]
"""A stage's outputs, unless it was skipped; and its arguments, if the host's code has just run."""
Begin: TypeAlias = Callable[[Road, Visit, str, Hold | None], Awaitable[None]]
"""Records that a stage is about to start. The attempt then tells the journal how it settles."""
Invoke: TypeAlias = Callable[[Road, Frame, Visit, Any, Begin | None], Awaitable[Invoked]]
"""Makes one attempt at a `StageCall`. A journal wraps it."""


class InFlight(Protocol):
    """An attempt whose stage has awaited something."""

    @property
    def is_working(self) -> bool: ...
    def settle(self, started: bool) -> None: ...


class Run:
    loop: AbstractEventLoop
    invoke: Invoke

    def __init__(
        self,
        id: str,
        session: Any,
        limits: Limits,
        share: Share,
        secrets: Secrets,
        refusals: Mapping[Kind, str],
        listeners: tuple[Callable[[Event], object] | None, Callable[[Record], None] | None],
    ) -> None:
        self.id = id
        self.session: Callable[[], Any] = ref(session, self._dissolve)
        """Gives what its stages are given, for as long as they or the host have it."""
        self.share = share
        self.secrets = secrets
        self.refusals = refusals
        """What the gate says to each kind of node that the policy does not allow."""
        self.journal = NO_JOURNAL
        self.step: Step = Road.enter
        self.on_billed: Callable[[str, Mapping[str, Amount]], None] | None = None

        self.usage = usage = Usage(limits, share, self)
        self.now = usage.clock.now
        self.slicer = TimeSlicer(usage.clock, share.give_way)
        if refusals:
            usage.budget.check_every_step()
        if type(share) is not Share:  # it has granted none yet
            usage.budget.grant_steps(0)
            self.slicer.demand_checks("steps")
        if usage.engine_cost is not None and usage.engine_cost.can_wait_for_step:
            self.slicer.demand_checks("cost")
        self.events = EventLog(id, usage.clock, secrets, *listeners)
        self.controls = Controls(usage.clock, self.slicer, self.events)
        self.questions = Questions(self)
        self.lanes = Lanes(self)
        self.road = Road(self, None)
        self.frame: Frame | None = None
        """The main road's."""
        self.in_flight: dict[InFlight, Task[None] | None] = {}
        """Each with the task that it kept, if its road has left it behind."""
        self.blockers: dict[str, float] = {}
        """The stages that have blocked the event loop, and for how many seconds."""

        self.thread: int | None = None
        """The loop's thread, once the run has begun."""
        self.ending: Ending | None = None
        """The first reason to end. Nothing can change or hide it."""
        self.ended_at: Visit | StoredVisit | None = None

    def _dissolve(self, _: object) -> None:
        """Its parts refer to each other, so its values would wait for the garbage collector."""
        vars(self).clear()
        self.thread, self.ending = None, "over"  # a debugger may still be told to go on

    def __str__(self) -> str:
        """How the log names it."""
        tenant = self.session().tenant
        return f"run {self.id!r}" + ("" if tenant is None else f" of tenant {tenant.id!r}")

    def begin(self, loop: AbstractEventLoop, invoke: Invoke) -> None:
        self.loop, self.thread, self.invoke = loop, get_ident(), invoke
        self.usage.clock.bind(loop)
        self.now = self.usage.clock.now

    def end(self, reason: Ending, at: Visit | StoredVisit | None = None) -> None:
        """Halt every road. Only the first reason counts."""
        if self.ending is None:
            self.ending, self.ended_at = reason, at
            self.slicer.demand_checks("ending")
            self.road.halt()

    def waits_on(self) -> list[Suspension]:
        """The open requests, oldest first, and then the timers."""
        timers = (each for each in self.lanes.suspended if each.kind == "timer")
        return [*self.questions.requests.values(), *timers]

    def blame(self, visit: Visit) -> None:
        """Take the first node that an ending from outside cut short as the place of that ending."""
        if self.ending is not None and self.ended_at is None:
            self.ended_at = visit

    def heed_deadline(self) -> None:
        """Leave off work that cannot await. Other endings let a stage that returned complete."""
        if self.usage.clock.check():
            raise Halt

    def heed_ending(self) -> None:
        if self.usage.clock.check() or self.ending is not None:
            raise Halt

    def failure(self, error: BaseException, visit: Visit | StoredVisit) -> Failure:
        if isinstance(error, Failure):
            return error
        try:
            text = str(error)
        except Exception:
            text = f"<unprintable {type(error).__name__}>"
        return Failure(error, visit, self.secrets.mask(text))

    def billed(self, origin: Visit | StoredVisit, stage: str, bill: Mapping[str, Exact]) -> None:
        if any(bill.values()):
            cost = self.usage.budget.plain(bill)
            self.events.emit(("stage_charged", origin, {"stage": stage, **cost}, self.now()))
            if self.on_billed is not None:
                self.on_billed(stage, cost)
