"""What the host has asked of a run, short of ending it."""

from asyncio import Future
from collections.abc import Mapping
from typing import Any

from stageflow.metering.clock import BusyClock
from stageflow.metering.futures import wake
from stageflow.metering.slicer import TimeSlicer
from stageflow.runtime.core.events import EMPTY, EventLog, Origin
from stageflow.runtime.core.visits import RUN


class Controls:
    def __init__(self, clock: BusyClock, slicer: TimeSlicer, events: EventLog) -> None:
        self.paused = self.skip_requested = False
        self._clock = clock
        self._slicer = slicer
        self._events = events
        self._resumes: list[Future[None]] = []
        self._early: list[tuple[str, Origin, Mapping[str, Any]]] | None = []
        """What was announced before the run's first event; `None` after it."""

    def set_paused(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused = paused
            self._slicer.demand_checks("pause", paused)
            for resume in self._resumes:
                wake(resume)
            self._resumes.clear()
            self.announce("session_paused" if paused else "session_resumed", RUN, EMPTY)

    def next_resume(self) -> Future[None]:
        self._resumes.append(self._clock.loop.create_future())
        return self._resumes[-1]

    def announce(self, type: str, origin: Origin, payload: Mapping[str, Any]) -> None:
        """Report what the host did, now or as soon as the run has started."""
        if self._early is None:
            self._events.emit_free((type, origin, payload, self._clock.now()))
        else:
            self._early.append((type, origin, payload))

    def announce_early_ones(self) -> None:
        early, self._early = self._early or (), None
        for announcement in early:
            self.announce(*announcement)
