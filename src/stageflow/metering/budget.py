"""The one budget of a run: its counters, the holds on them, and its slots."""

from asyncio import Future
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final, TypeAlias

from msgspec import Struct

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import ENGINE_NAMES, LARGEST, Amount, check_amount, plain_number

Exact: TypeAlias = int | Fraction
"""A float counts as the decimal that it prints as, so 0.1 three times fits 0.3 in any order.

Not `Decimal` itself: its sums round, and by a context that the host may have set for its own use.
"""

SLOT: Final = "concurrency"
NOTHING: Final[Mapping[str, Any]] = {}
_ENDLESS: Final = 2**30 - 1  # more than any run has at once, and the quickest int to compare
_NO_LIMIT: Final = LARGEST**2


def exact(amount: Amount | Fraction) -> Exact:
    return Fraction(Decimal(repr(amount))) if isinstance(amount, float) else amount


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
        "granted_steps",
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
        self.granted_steps: float = 0
        """How far the run's `Share` lets `steps` go before it must be asked again."""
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

    def spent_by_stages(self) -> dict[str, Exact]:
        return {m: a.spent for m, a in self.accounts.items() if a.spent and m not in ENGINE_NAMES}

    def make_exact(self, amounts: dict[str, Any]) -> None:
        """Make a stage's amounts exact in place, or raise `StageContractError`."""
        for meter, amount in amounts.items():
            if type(amount) is not int or amount >> 63 or meter in ENGINE_NAMES:
                amounts[meter] = exact(check_amount(meter, amount))
                self.has_fractions |= type(amounts[meter]) is not int

    def plain(self, amounts: Mapping[str, Any]) -> Mapping[str, Amount]:
        """Exact amounts as ints and floats."""
        if not self.has_fractions:
            return amounts
        return {meter: plain_number(amount) for meter, amount in amounts.items()}

    def spend(self, meter: str, amount: int) -> None:
        """Pay for work before it is done, or refuse it and bill nothing."""
        self.accounts[meter].require(amount)
        self.record({meter: amount})

    def record(self, amounts: Mapping[str, Amount | Fraction]) -> None:
        """Bill work that no live hold stands for."""
        for meter, amount in amounts.items():
            account = self.accounts[meter]
            account.spent += exact(amount)
            account.free -= exact(amount)

    def overdrawn(self) -> BudgetExceeded | None:
        over = (account for account in self.accounts.values() if account.spent > account.limit)
        return next((account.exceeded(account.spent) for account in over), None)

    def remaining(self, meter: str) -> Amount | None:
        account = self.accounts.get(meter)
        if account is None or account.limit is _NO_LIMIT:
            return None
        return plain_number(
            max(0, account.limit - self.steps if meter == "steps" else account.free)
        )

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


class Hold(Struct, gc=False, eq=False):
    """What one attempt at a stage has of the budget: a slot, a reservation and its charges."""

    budget: Budget
    reserved: Mapping[str, Exact]
    charged: Mapping[str, Exact] = NOTHING
    held: dict[str, Exact] | None = None
    """The part of the reservation that is not yet charged, from `take` until `settle`."""
    has_slot: bool = False
    presumed: Mapping[str, Exact] = NOTHING
    """What work of unknown cost is to add, should a later charge replace the reservation."""

    def take(self) -> str | None:
        """Take the reservation and a slot, or else neither, and name what to wait for.

        Raises `BudgetExceeded` if no wait could help.
        """
        budget, obstacle = self.budget, None
        wanted = self.reserved if self.held is None else NOTHING  # only the slot is ever retaken
        for meter, amount in wanted.items():
            if amount > budget.accounts[meter].free and amount:
                budget.accounts[meter].require(amount)
                obstacle = meter
        if obstacle is not None or budget.running >= budget.slots:
            return obstacle or SLOT
        self.has_slot = True
        budget.running += 1
        if budget.running > budget.peak_running:
            budget.peak_running = budget.running
        if self.held is None:
            self.held = {**wanted}
            for meter, amount in wanted.items():
                budget.accounts[meter].free -= amount
        return None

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

    def settle(self, started: bool) -> BudgetExceeded | None:
        """Make `charged` the attempt's cost, and give the rest back. Gives a ceiling so passed."""
        passed = None
        reserved = self.reserved
        if reserved and started and (self.presumed or not reserved.keys() <= self.charged.keys()):
            passed = self.charge(self._unpaid())
        if self.held:
            for meter, unused in self.held.items():
                self.budget.accounts[meter].free += unused
        self.held = None
        self.release_slot()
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
