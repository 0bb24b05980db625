"""What a run tells its journal, and asks of it.

These classes are the journal of a run in memory, which remembers nothing. `replay` has the ones
that keep a run in a store.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Final, Protocol, TypeVar

from stageflow.metering.budget import NOTHING, Hold
from stageflow.metering.clock import Activity
from stageflow.runtime.core.events import Record
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.signals import Failure, Terminated
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import Visit

_T = TypeVar("_T")


class Cursor:
    """How far one road has come. What it did in an earlier segment is silent and free."""

    is_past_next_node = False
    """Whether the road has already got beyond entering the node that it comes to next."""

    def __init__(self, emit: Callable[[Record], None]) -> None:
        self.emit = emit
        self.replaying = False
        """Whether it has already done all that lies before its next count."""

    def count_step(self) -> None:
        """Something was paid for, or a node has ended."""

    def count_progress(self) -> None:
        """A node has got somewhere: a block or a pass is open, or a part of its work is over."""


class Walking(Protocol):
    """What a journal needs of a road."""

    cursor: Cursor
    activity: Activity

    def follow(self, cursor: Cursor) -> None: ...
    async def wait_for_host(self, waiter: Future[None]) -> None: ...
    async def ask_to_start(self, answer: Awaitable[None], hold: Hold | None) -> None: ...


class Recordable(Protocol):
    """What a journal needs of a call of a stage."""

    stage_name: str
    is_pure: bool
    is_recomputed: bool
    is_repeatable: bool
    variables: Mapping[str, str]

    def needed(self, outputs: Mapping[str, Any]) -> dict[str, Any]: ...


class PassLog:
    """What is remembered of one visit's passes or branches."""

    def recall(self) -> Mapping[str, Any] | None:
        """Raise what decided a race among them, or give what `keep` was given, if either."""
        return None

    def follow(self, lane: Walking, indexes: Iterator[int]) -> Iterator[int]:
        """The passes of `lane`. Each has succeeded by the time that the next is asked for."""
        return indexes

    def fail(self, lane: Walking, label: str | int, failure: Failure) -> None:
        """The pass that `lane` was given last, which its path calls `label`, has failed."""

    def decide(self, outcome: Failure | Terminated) -> None:
        """Timing chose `outcome`, so walking again must not choose anew."""

    def set_aside(self, failure: Failure) -> None:
        """A halt came before the block could raise `failure`."""

    def keep(self, state: Mapping[str, Any]) -> None:
        """As `Journal.keep`."""

    def finish(self) -> None:
        """All of them have succeeded."""


_NO_PASS_LOG: Final = PassLog()


class Journal:
    can_wait = False
    """Whether the run can leave memory once all of its roads are suspended."""

    is_restored = False
    carried: Mapping[str, Any] = NOTHING
    """The engine's own meters, as the last segment left them."""

    def prepare(self) -> None:
        """Do the computing that `open` would begin with."""

    async def open(self, road: Walking) -> None:
        """Claim the run, whose main road this is."""

    async def settle_lost(self) -> None:
        """Bill the attempts that a crash cut off, and stop if the plan is already spent."""

    async def close(self, status: Any, failure: Failure | None) -> None: ...

    def charged(self) -> None: ...

    def settle(
        self, visit: Visit, call: Recordable, started: bool, hold: Hold | None, charged: Any
    ) -> None:
        """`charged` has the meters that did not simply settle at their reservation."""

    def passes(self, road: Walking, visit: Visit) -> PassLog:
        return _NO_PASS_LOG

    def fix(self, visit: Visit, part: str, value: _T) -> _T:
        """What `part` of the visit came to the first time, which is now unless `value` is None."""
        return value

    def keep(self, visit: Visit, part: str, state: Mapping[Any, Any]) -> None:
        """Say where a halted block stands, so that it need not walk all the way back there."""

    def kept(self, visit: Visit, part: str) -> Mapping[Any, Any] | None:
        return None

    def asked(self, request: Request, graph: Any, variables: dict[str, Any], is_new: bool) -> None:
        """A node of `graph` stands at `request`, whose answer is checked with `variables`."""

    def note(self, kind: str, *fields: Any) -> None:
        """What became of a request, or of an answer that came early."""

    def edit(self, frame: Frame, visit: Visit, name: str, value: Any) -> None:
        """Make a debugger's edit before `visit`."""
        frame.try_write({name: value})

    async def flush(self) -> None:
        """Return once all that was noted is stored."""


NO_JOURNAL: Final = Journal()
