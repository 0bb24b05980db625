"""Stepping through a run, node by node, at any depth."""

import threading
from asyncio import Future
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import inf
from typing import Any, Literal

from stageflow.exceptions import BudgetExceeded, CheckpointError, TypeCheckError
from stageflow.metering.futures import wake
from stageflow.metering.meters import is_number
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import notify
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.observe.deltas import Deltas
from stageflow.runtime.tasks.threads import post
from stageflow.values import MISSING, Pulse, thaw


class StepDebugger:
    """Holds a run before its nodes, and edits its variables. Callable from any thread.

    Branches come before the debugger one at a time, so `node` is always the one that runs next.
    With `frames="delta"`, only a run's first event has `vars`. Later ones have `set` and `drop`.
    """

    def __init__(
        self,
        mode: Literal["run", "step"] = "run",
        delay: float = 0,
        on_event: Callable[[dict[str, Any]], object] | None = None,
        *,
        frames: Literal["whole", "delta"] = "whole",
    ) -> None:
        if mode not in ("run", "step"):
            raise ValueError(f"mode must be 'run' or 'step', not {mode!r}")
        if frames not in ("whole", "delta"):
            raise ValueError(f"frames must be 'whole' or 'delta', not {frames!r}")
        self.mode = mode
        self.node: str | None = None
        self.waiting = False
        """Whether a node is being held."""
        self._on_event = on_event
        self._as_deltas = frames == "delta"
        self._deltas = Deltas()
        self._lock = threading.Lock()
        self._steps = 0
        self._breakpoints: frozenset[str] = frozenset()
        self._edits: dict[str, Any] = {}
        self._frame: Frame | None = None
        self._run: Run | None = None
        self._held: Future[None] | None = None
        self._edit_held: Callable[[], None] | None = None
        self._line: deque[Future[None]] = deque()
        self._occupied = False
        self.set_delay(delay)

    @property
    def vars(self) -> dict[str, Any]:
        """A copy of the frame at `node`, with the edits that are about to apply."""
        with self._lock:
            shown = ({} if self._frame is None else self._frame.flatten()) | self._edits
        return {name: thaw(value) for name, value in shown.items() if value is not MISSING}

    @property
    def state(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("mode", "delay", "node", "vars", "waiting")}

    def step(self, count: int = 1) -> None:
        """Let `count` more nodes run, then hold."""
        if type(count) is not int or count < 1:
            raise ValueError(f"count must be a whole number from 1, not {count!r}")
        with self._lock:
            self.mode, self.waiting = "step", False
            self._steps += count
        self._release()

    def resume(self) -> None:
        with self._lock:
            self.mode, self.waiting, self._steps = "run", False, 0
        self._release()

    def pause(self) -> None:
        with self._lock:
            self.mode, self._steps = "step", 0

    def set_delay(self, seconds: float) -> None:
        """Wait this long before each node while running. It is not busy time."""
        if not is_number(seconds) or not 0 <= seconds < inf:
            raise ValueError(f"delay must be a non-negative number of seconds, not {seconds!r}")
        self.delay = seconds

    def set_vars(self, values: Mapping[str, Any] | None = None, drop: Iterable[str] = ()) -> None:
        """Set and remove variables: at once if a node is held, or else before the next one."""
        edits = {**Context(values).vars, **dict.fromkeys(_names("drop", drop), MISSING)}
        with self._lock:
            self._edits |= edits
        if self._run is not None:
            post(self._run, self._edit_if_held)

    def set_breakpoints(self, node_ids: Iterable[str]) -> None:
        self._breakpoints = frozenset(_names("node_ids", node_ids))

    def _edit_if_held(self) -> None:
        if self.waiting and self._edit_held:
            self._edit_held()

    def _release(self) -> None:
        if self._run is not None:
            post(self._run, lambda: wake(self._held))

    # The run's side.

    def attach(self, run: Run) -> None:
        self._run, self._deltas = run, Deltas()

    async def before(self, road: Road, frame: Frame, visit: Visit, node: Node) -> None:
        if self._occupied:
            await self._wait_in_line(road)
        self._occupied = True
        try:
            self._show("node_enter", frame, visit)
            if visit.node_id in self._breakpoints:
                self.pause()
            if self.delay and self.mode == "run":
                await road.sleep(self.delay, road.wait_stalled)
            while not self._may_pass():
                self._held = road.run.loop.create_future()
                self._tell_frame(frame, {"type": "paused", "node": self.node, "path": visit.path})
                # An edit that waited could be taken by another branch, after a restart.
                self._edit_held = partial(self._apply_edits, road.run, frame, visit, node)
                await road.wait_stalled(self._held)
            if road.run.now() >= road.run.slicer.check_at:
                await road.clear_to_enter()
            if self._edits:
                self._apply_edits(road.run, frame, visit, node)
        finally:
            self.waiting, self._edit_held = False, None
            self._call_next()

    def after(self, frame: Frame, visit: Visit) -> None:
        self._show("node_exit", frame, visit)

    async def _wait_in_line(self, road: Road) -> None:
        turn: Future[None] = road.run.loop.create_future()
        self._line.append(turn)
        try:
            await road.wait_stalled(turn)
        except BaseException:
            if turn is self._held:  # halted just as its turn came
                self._call_next()
            raise

    def _call_next(self) -> None:
        while self._line and self._line[0].done():
            self._line.popleft()
        self._occupied = bool(self._line)
        self._held = self._line.popleft() if self._line else None
        wake(self._held)

    def _may_pass(self) -> bool:
        with self._lock:
            self.waiting = self.mode == "step" and not self._steps
            self._steps = max(0, self._steps - 1)
            return not self.waiting

    def _show(self, type: str, frame: Frame, visit: Visit) -> None:
        id, kind = visit.node_id, visit.node.type
        if not self.waiting:  # a sibling that ends must not displace the node being held
            self.node, self._frame = id, frame
        if self._on_event is not None:
            event = {"type": type, "node": id, "node_type": kind, "path": visit.path}
            self._tell_frame(frame, event)

    def _tell_frame(self, frame: Frame, event: dict[str, Any]) -> None:
        if self._on_event is not None:
            is_whole = self._deltas.is_new or not self._as_deltas
            changed, dropped = self._deltas.move_to(frame)
            if is_whole:
                event["vars"] = self._deltas.variables.copy()
            else:
                event["set"], event["drop"] = changed, dropped
            notify(self._on_event, event)

    def _apply_edits(self, run: Run, frame: Frame, visit: Visit, node: Node) -> None:
        with self._lock:
            edits, self._edits = self._edits, {}
        for name, value in edits.items():
            try:
                if not name.isidentifier():
                    raise TypeCheckError(f"{name!r:.80} is not a variable name")
                value = run.secrets.mask_all(value, Pulse(None))
                node.require_fit(name, value)
                run.journal.edit(frame, visit, name, value)
            except (TypeCheckError, BudgetExceeded, CheckpointError) as error:
                self._tell("var_rejected", name=name, error=str(error))
            else:
                if value is MISSING:
                    self._tell("var_dropped", name=name)
                else:
                    self._tell("var_set", name=name, value=value)

    def _tell(self, type: str, **fields: Any) -> None:
        if self._on_event is not None:
            notify(self._on_event, {"type": type, **fields})


def _names(what: str, names: Iterable[str]) -> list[str]:
    listed = [] if isinstance(names, str) else list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{what} must be a list of names")
    return listed
