"""A semaphore whose holders take different amounts, and whose capacity can change."""

import asyncio


class Limiter:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.wanted = 0
        """The sum of what waiters ask for."""
        self._waiters: dict[asyncio.Future[None], int] = {}

    def fits(self, amount: int) -> bool:
        """More than the capacity fits when nothing else is held, so no wait is for ever."""
        return self.used + amount <= self.capacity or not self.used

    async def take(self, amount: int = 1) -> None:
        if self.fits(amount):
            self.used += amount
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiters[granted] = amount
        self.wanted += amount
        try:
            await granted
        except asyncio.CancelledError:
            if self._waiters.pop(granted, None) is None:  # granted, too late
                self.give_back(amount)
            raise
        finally:
            self.wanted -= amount

    def give_back(self, amount: int = 1) -> None:
        self.adjust(-amount)

    def adjust(self, change: int) -> None:
        """Count a change that has happened, whether or not it fits."""
        self.used += change
        while self._waiters:
            first = next((waiter for waiter in self._waiters if not waiter.cancelled()), None)
            if first is None or not self.fits(self._waiters[first]):
                return
            self.used += self._waiters.pop(first)
            first.set_result(None)

    def resize(self, capacity: int) -> None:
        self.capacity = capacity
        self.adjust(0)
