"""What a run has of the things that it shares with other runs."""

from asyncio import sleep
from collections.abc import Awaitable, Callable, Mapping
from math import inf
from operator import call
from typing import Any

from stageflow.metering.meters import Exact


class Share:
    """Grants everything at once. A host that serves several tenants subclasses it.

    Where a method may give an awaitable, the run waits for that, and cancels it if it stops.
    To refuse, either raises `BudgetExceeded`, which ends the run.
    """

    shortest_sleep: float = 0
    """A `sleep` node that asks for less stays in memory, and is busy time."""
    bills_waiting = True
    """Whether `seconds` counts the time spent waiting for this share, or for the store."""
    step: Callable[..., Any] = call
    """Is given a function and its argument for each stretch in which the run has the event loop."""

    async def give_way(self) -> None:
        """Let others use the event loop, after the run has computed for a slice."""
        await sleep(0)

    def note_blocking(self, seconds: float) -> None:
        """So much of the stretch in hand was one of the host's own stages, which did not yield."""

    def lost_seconds(self) -> float:
        """A running total of the time for which others have held the process up. It is free."""
        return 0

    def allow(self, meter: str, total: int) -> float | Awaitable[float]:
        """How far `steps` or `iterations` may go before the run asks again: `total` or more."""
        return inf

    def reserve(
        self, path: str, stage: str, amounts: Mapping[str, Exact]
    ) -> Awaitable[None] | None:
        """A stored run is about to start a stage. `path` comes back in `Commit.released`.

        `amounts` are as the budget counts them, with their whole price as `cost`.
        """
        return None

    def add_bytes(self, change: int) -> None:
        """The run's live values grow or shrink, in coarse steps that add up to 0 by its end."""

    async def take_thread(self) -> None:
        """Return when a stage may have a thread."""

    def release_thread(self) -> None:
        """That thread has ended, which can be long after its run has."""
