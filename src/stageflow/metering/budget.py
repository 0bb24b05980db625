"""The one budget of a run: its counters, the holds on them, and its slots."""

from asyncio import Future
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from math import inf
from typing import Final, TypeAlias

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import Amount

Exact: TypeAlias = int | Decimal
"""Fractions are summed as decimals: 0.1 three times fits 0.3, in whatever order it comes."""

SLOT: Final = "concurrency"
NOTHING: Final[Mapping[str, Amount]] = {}


def _exact(amount: Amount) -> Exact:
    return amount if isinstance(amount, int) else Decimal(repr(amount))


def _plain(amount: Exact) -> Amount:
    return int(amount) if amount == int(amount) else float(amount)


class Budget:
    """Counters only grow. A `Hold` is the only way for a stage to move one."""

    def __init__(self, counters: Mapping[str, Amount], slots: Amount | None) -> None:
        self.limits = {meter: _exact(limit) for meter, limit in counters.items()}
        self.spent: dict[str, Exact] = {}
        self.held: dict[str, Exact] = {}
        """What stages in flight have reserved and not yet charged, on limited meters."""
        self.steps = 0
        self.max_steps = counters.get("steps", inf)
        self.slots = inf if slots is None else slots
        self.running = 0
        self.peak_running = 0
        self.queues: dict[str, deque[tuple[Hold, Future[None]]]] = {}
        """The holds that wait, under the meter that they wait for."""

    def counters(self) -> dict[str, Amount]:
        moved = {"steps": self.steps, **self.spent}
        return {meter: _plain(total) for meter, total in moved.items() if total}

    def spend(self, meter: str, amount: int) -> None:
        """Pay for work before it is done, or refuse it and bill nothing."""
        total = self.spent.get(meter, 0) + amount
        if meter in self.limits and total > self.limits[meter]:
            raise self.exceeded(meter, total)
        self.spent[meter] = total

    def record(self, amounts: Mapping[str, Amount]) -> BudgetExceeded | None:
        """Bill work that was done. Gives the first ceiling that is now passed."""
        spent, limits, passed = self.spent, self.limits, None
        for meter, amount in amounts.items():
            total = spent[meter] = spent.get(meter, 0) + _exact(amount)
            if meter in limits and total > limits[meter] and passed is None:
                passed = self.exceeded(meter, total)
        return passed

    def exceeded(self, meter: str, total: Exact) -> BudgetExceeded:
        return BudgetExceeded(meter, _plain(self.limits[meter]), _plain(total))

    def enqueue(self, meter: str, hold: "Hold", turn: Future[None]) -> None:
        """Resolve `turn` when `hold` has been taken, or can never be."""
        self.queues.setdefault(meter, deque()).append((hold, turn))

    def serve(self) -> None:
        """Hand what was just freed to those who wait, oldest first."""
        for meter, queue in list(self.queues.items()):
            while queue and self._offer(meter, *queue[0]):
                queue.popleft()
            if not queue:
                del self.queues[meter]

    def _offer(self, meter: str, hold: "Hold", turn: Future[None]) -> bool:
        """Whether `hold` leaves the queue for `meter`."""
        if turn.done():
            return True
        try:
            obstacle = hold.take()
        except BudgetExceeded:
            obstacle = None  # it wakes, asks again, and is refused in its own name
        if obstacle is None:
            turn.set_result(None)
        elif obstacle != meter:
            self.enqueue(obstacle, hold, turn)
        return obstacle != meter


class Hold:
    """What one attempt at a stage has of the budget: a slot, a reservation and its charges."""

    __slots__ = ("budget", "charged", "has_slot", "outstanding", "reserved")

    def __init__(self, budget: Budget, reserved: Mapping[str, Amount]) -> None:
        self.budget = budget
        self.reserved = reserved
        self.has_slot = False
        self.outstanding: dict[str, Exact] | None = None
        """This hold's share of `budget.held`; `None` until it is taken."""
        self.charged: dict[str, Amount] = {}

    def take(self) -> str | None:
        """Take a slot and the reservation together, or neither and name what is in the way.

        Raises `BudgetExceeded` if no wait could help.
        """
        budget = self.budget
        obstacle = SLOT if budget.running >= budget.slots else None
        if self.outstanding is None:  # otherwise only the slot was given back
            limits, held, share = budget.limits, budget.held, {}
            for meter, amount in self.reserved.items():
                if meter in limits:
                    wanted = share[meter] = _exact(amount)
                    total = budget.spent.get(meter, 0) + wanted
                    if total > limits[meter]:
                        raise budget.exceeded(meter, total)
                    if wanted and total + held.get(meter, 0) > limits[meter]:
                        obstacle = meter
            if obstacle is None:
                self.outstanding = share
                for meter, wanted in share.items():
                    held[meter] = held.get(meter, 0) + wanted
        if obstacle is None:
            self.has_slot = True
            budget.running += 1
            if budget.running > budget.peak_running:
                budget.peak_running = budget.running
        return obstacle

    def charge(self, amounts: dict[str, Amount]) -> BudgetExceeded | None:
        """Bill `amounts` at once, out of the reservation as far as it goes."""
        charged, outstanding = self.charged, self.outstanding or {}
        for meter, amount in amounts.items():
            charged[meter] = (
                _plain(_exact(charged[meter]) + _exact(amount)) if meter in charged else amount
            )
            if meter in outstanding:
                used = min(outstanding[meter], _exact(amount))
                outstanding[meter] -= used
                self.budget.held[meter] -= used
        return self.budget.record(amounts)

    def remaining(self, meter: str) -> Amount | None:
        budget = self.budget
        if meter not in budget.limits:
            return None
        spent = budget.steps if meter == "steps" else budget.spent.get(meter, 0)
        others = budget.held.get(meter, 0) - (self.outstanding or {}).get(meter, 0)
        return _plain(max(0, budget.limits[meter] - spent - others))

    def settle(self) -> tuple[Mapping[str, Amount], BudgetExceeded | None]:
        """What the attempt cost in all, and the ceiling that this passes, if any."""
        cost = {**self.reserved, **self.charged}
        if len(cost) == len(self.charged):
            return cost, None
        # A call that timed out still went out, so an uncharged meter costs its reservation.
        uncharged = {meter: cost[meter] for meter in cost if meter not in self.charged}
        return cost, self.budget.record(uncharged)

    def release_slot(self) -> None:
        budget = self.budget
        if self.has_slot:
            self.has_slot = False
            budget.running -= 1
        if budget.queues:
            budget.serve()

    def release(self) -> None:
        """Give back all that was taken."""
        if self.outstanding:
            held = self.budget.held
            for meter, share in self.outstanding.items():
                held[meter] -= share
            self.outstanding = {}
        self.release_slot()
