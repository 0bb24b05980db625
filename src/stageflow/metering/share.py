"""What a run has of the things that it shares with other runs."""

from asyncio import sleep
from math import inf


class Share:
    """Grants everything at once. A host that serves several tenants subclasses it."""

    shortest_sleep: float = 0
    """A `sleep` node that asks for less stays in memory, and is busy time."""

    async def give_way(self) -> None:
        """Let others use the event loop, after the run has computed for a slice."""
        await sleep(0)

    async def allow(self, meter: str, total: int) -> float:
        """How far the run's `steps` or `iterations` may go before it asks again.

        That is at least `total`, or else this raises `BudgetExceeded`. It may be cancelled.
        """
        return inf

    def add_bytes(self, change: int) -> None:
        """The run's live values grow or shrink, in coarse steps that add up to 0 by its end.

        Raising `BudgetExceeded` refuses growth, and ends the run.
        """

    async def take_thread(self) -> None:
        """Return when a stage may have a thread. It may be cancelled."""

    def release_thread(self) -> None:
        """Called in that thread as it ends, which can be long after its run has."""
