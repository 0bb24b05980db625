"""The one budget of a run: its counters, the holds on them, and its slots."""

from asyncio import Future
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final, TypeAlias

from msgspec import Struct

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import LARGEST, Amount, check_amount, plain_number

Exact: TypeAlias = int | Fraction
"""A float counts as the decimal that it prints as, so 0.1 three times fits 0.3 in any order.

Not `Decimal` itself: its sums round, and by a context that the host may have set for its own use.
"""

SLOT: Final = "concurrency"
NOTHING: Final[Mapping[str, Any]] = {}
_ENDLESS: Final = 2**30 - 1  # more than any run has at once, and the quickest int to compare
_NO_LIMIT: Final = LARGEST**2


def exact(amount: Amount) -> Exact:
    return amount if isinstance(amount, int) else Fraction(Decimal(repr(amount)))


def _sum(first: Mapping[str, Exact], second: Mapping[str, Exact]) -> dict[str, Exact]:
    return {meter: first.get(meter, 0) + second.get(meter, 0) for meter in {**first, **second}}


class Account:
    """One counter."""

    __slots__ = ("free", "limit", "meter", "spent")

    def __init__(self, meter: str, limit: Exact = _NO_LIMIT) -> None:
        self.meter = meter
        self.limit = limit
        self.spent: Exact = 0
        self.free = limit
        """What is neither spent nor held by a stage in flight. An overshoot makes it negative."""

    def require(self, amount: Exact) -> None:
        """Refuse `amount` if it would not fit even with nothing held."""
        if self.spent + amount > self.limit:
            raise self.exceeded(self.spent + amount)

    def exceeded(self, total: Exact) -> BudgetExceeded:
        return BudgetExceeded(self.meter, plain_number(self.limit), plain_number(total))


class Accounts(dict[str, Account]):
    def __missing__(self, meter: str) -> Account:
        account = self[meter] = Account(meter)
        return account


class Budget:
    """Counters only grow. A `Hold` is the only way for a stage to move one."""

    __slots__ = (
        "accounts",
        "has_fractions",
        "has_slots",
        "max_steps",
        "peak_running",
        "queues",
        "running",
        "slots",
        "steps",
    )

    def __init__(self, counters: Mapping[str, Amount], slots: Amount | None) -> None:
        self.accounts = Accounts()
        for meter, limit in counters.items():
            self.accounts[meter] = Account(meter, exact(limit))
        self.has_fractions = False
        self.steps = 0
        self.max_steps = counters.get("steps", _NO_LIMIT)
        self.has_slots = slots is not None
        self.slots = _ENDLESS if slots is None else int(slots)
        self.running = 0
        self.peak_running = 0
        self.queues: dict[str, deque[tuple[Hold, Future[None]]]] = {}
        """The holds that wait, under the meter that they wait for."""

    def counters(self) -> dict[str, Amount]:
        moved: dict[str, Amount] = {"steps": self.steps} if self.steps else {}
        for meter, account in self.accounts.copy().items():  # a host may ask from another thread
            if account.spent:
                moved[meter] = plain_number(account.spent)
        return moved

    def check(self, meter: str, amount: Any) -> Exact:
        """A stage's `amount` made exact, or `StageContractError`."""
        checked = exact(check_amount(meter, amount))
        self.has_fractions |= type(checked) is not int
        return checked

    def plain(self, amounts: Mapping[str, Any]) -> Mapping[str, Amount]:
        """Exact amounts as ints and floats."""
        if not self.has_fractions:
            return amounts
        return {meter: plain_number(amount) for meter, amount in amounts.items()}

    def spend(self, meter: str, amount: int) -> None:
        """Pay for work before it is done, or refuse it and bill nothing."""
        self.accounts[meter].require(amount)
        self.record({meter: amount})

    def record(self, amounts: Mapping[str, Amount]) -> None:
        """Bill work that no live hold stands for."""
        for meter, amount in amounts.items():
            account = self.accounts[meter]
            account.spent += exact(amount)
            account.free -= exact(amount)

    def overdrawn(self) -> BudgetExceeded | None:
        over = (account for account in self.accounts.values() if account.spent > account.limit)
        return next((account.exceeded(account.spent) for account in over), None)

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
            if (obstacle := hold.admit()) is None:
                hold.take()
        except BudgetExceeded:
            obstacle = None  # it wakes, asks again, and is refused in its own name
        if obstacle is None:
            turn.set_result(None)
        elif obstacle != meter:
            self.enqueue(obstacle, hold, turn)
        return obstacle != meter


class Hold(Struct, gc=False, eq=False):
    """What one attempt at a stage has of the budget: a slot, a reservation and its charges.

    Nothing else runs until the attempt first gives up the loop, so it need not `take` what it was
    admitted to before then. An attempt that never does has nothing to give back.
    """

    budget: Budget
    reserved: Mapping[str, Exact]
    charged: Mapping[str, Exact] = NOTHING
    held: dict[str, Exact] | None = None
    """The part of the reservation that is not yet charged, from `take` until `settle`."""
    has_slot: bool = False
    presumed: Mapping[str, Exact] = NOTHING
    """What work of unknown cost is to add, should a later charge replace the reservation."""

    def admit(self) -> str | None:
        """Let the attempt start, or name what it must wait for: a meter, or else a slot.

        Raises `BudgetExceeded` if no wait could help.
        """
        budget, obstacle = self.budget, None
        if self.held is None:  # once taken, only the slot is ever given back
            for meter, amount in self.reserved.items():
                if amount > budget.accounts[meter].free and amount:
                    budget.accounts[meter].require(amount)
                    obstacle = meter
        if obstacle is not None or budget.running >= budget.slots:
            return obstacle or SLOT
        if budget.running >= budget.peak_running:
            budget.peak_running = budget.running + 1
        return None

    def take(self) -> None:
        """Keep the slot and the reservation of an admitted attempt from all others."""
        budget = self.budget
        self.has_slot = True
        budget.running += 1
        if self.held is None:
            self.held = held = {}
            for meter, amount in self.reserved.items():
                held[meter] = unused = max(0, amount - self.charged.get(meter, 0))
                budget.accounts[meter].free -= unused

    def charge(self, amounts: Mapping[str, Exact]) -> BudgetExceeded | None:
        """Bill `amounts` at once. Gives the first ceiling that is now passed."""
        accounts, held, passed = self.budget.accounts, self.held, None
        for meter, amount in amounts.items():
            account = accounts[meter]
            account.spent += amount
            account.free -= amount
            if account.spent > account.limit:
                passed = passed or account.exceeded(account.spent)
            if held and meter in held:
                drawn = min(amount, held[meter])
                held[meter] -= drawn
                account.free += drawn
        self.charged = _sum(self.charged, amounts) if self.charged else amounts
        return passed

    def presume(self, meter: str, most: Exact) -> None:
        self.presumed = _sum(self.presumed, {meter: most})

    def remaining(self, meter: str) -> Amount | None:
        account = self.budget.accounts.get(meter)
        if account is None or account.limit is _NO_LIMIT:
            return None
        free = account.limit - self.budget.steps if meter == "steps" else account.free
        return plain_number(max(0, free + (self.held or NOTHING).get(meter, 0)))

    def settle(self, started: bool) -> BudgetExceeded | None:
        """Make `charged` the attempt's cost, and give the rest back. Gives a ceiling so passed."""
        passed = None
        reserved = self.reserved
        if reserved and started and (self.presumed or not reserved.keys() <= self.charged.keys()):
            passed = self.charge(self._unpaid())
        if self.held is not None:
            for meter, unused in self.held.items():
                self.budget.accounts[meter].free += unused
            self.held = None
            self.release_slot()
        elif self.budget.queues:  # what was spent may leave a waiting hold no hope
            self.budget.serve()
        return passed

    def _unpaid(self) -> dict[str, Exact]:
        # A call that timed out still went out, so an uncharged meter costs its reservation.
        return {
            meter: self.presumed.get(meter, 0) if meter in self.charged else amount
            for meter, amount in self.reserved.items()
        }

    def release_slot(self) -> None:
        """Give the slot back, and let whoever waits try again."""
        budget = self.budget
        if self.has_slot:
            self.has_slot = False
            budget.running -= 1
        if budget.queues:
            budget.serve()
