"""Prices on `steps`, `iterations` and `seconds`, which no stage reserves."""

from asyncio import Future
from math import inf
from typing import Final, NamedTuple

from stageflow.metering.budget import Account, Budget
from stageflow.metering.clock import BusyClock
from stageflow.metering.meters import COST, Exact, exact

_TICK: Final = 0.5
"""How often the seconds are paid for, under a ceiling in money."""


class _Payment(NamedTuple):
    """Waits in the budget's queue, and takes nothing."""

    account: Account
    cost: Exact

    def take(self) -> Account | None:
        if not self.cost or self.cost <= self.account.free:
            return None
        self.account.require(self.cost)
        return self.account


class EngineCost:
    """Bills them to the run's `cost`, and to no block's."""

    def __init__(self, budget: Budget, clock: BusyClock, is_limited: bool) -> None:
        self._budget = budget
        self._clock = clock
        self._account = budget.accounts[COST]
        self._second = budget.prices.get("seconds", 0)
        self.paid: Exact = 0
        self._paid_seconds: Exact = 0
        self.can_wait_for_step = is_limited and bool(budget.prices.get("steps"))
        if budget.prices.get("steps"):
            budget.check_every_step()
        if is_limited and self._second:
            clock.tick, clock.watched[self] = _TICK, None

    def wait_to_pay(self, meter: str, count: int) -> Future[None] | None:
        """What to wait for, if only the holds of stages in flight are in the way."""
        payment = _Payment(self._account, count * self._budget.prices.get(meter, 0))
        if (obstacle := payment.take()) is None:
            return None
        turn: Future[None] = self._clock.loop.create_future()
        self._budget.enqueue(obstacle, payment, turn)
        return turn

    def pay(self, meter: str, count: int) -> None:
        """Raises `BudgetExceeded` if the price does not fit."""
        account, cost = self._account, count * self._budget.prices.get(meter, 0)
        if cost and cost > account.free:
            raise account.exceeded(account.limit - account.free + cost)
        self._record(cost)

    def watch(self, now: float) -> float:
        seconds, account = self._clock.whole_microseconds, self._account
        if owed := self.owed(seconds):
            self._paid_seconds = exact(seconds)
            self._record(owed)
            if account.free < 0:  # what is held may yet be spent, so it counts
                self._clock.on_deadline(account.exceeded(account.limit - account.free))
        return now + _TICK if self._clock.working else inf

    def owed(self, seconds: float) -> Exact:
        """The price of those of the run's `seconds` that its account has yet to hear of."""
        return self._second and (exact(seconds) - self._paid_seconds) * self._second

    def restore(self, cost: Exact, seconds: float) -> None:
        """Take up what earlier segments spent, at the prices of their day."""
        self._paid_seconds = exact(seconds)
        self._record(cost)

    def _record(self, cost: Exact) -> None:
        self.paid += cost
        self._budget.accounts.record({COST: cost})
