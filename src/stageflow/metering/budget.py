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


def exact(amount: Amount) -> Exact:
    return amount if isinstance(amount, int) else Fraction(Decimal(repr(amount)))


class Account(Struct, gc=False):
    """One counter."""

    meter: str
    limit: Exact = _NO_LIMIT
    spent: Exact = 0
    claimed: Exact = 0
    """What is spent, and what stages in flight have reserved and not yet charged."""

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
        for meter, account in self.accounts.items():
            if account.spent:
                moved[meter] = plain_number(account.spent)
        return moved

    def check(self, amounts: dict[str, Any]) -> dict[str, Exact]:
        """Make a stage's `amounts` exact, in place, or raise `StageContractError`."""
        for meter, amount in amounts.items():
            if type(amount) is not int or not 0 <= amount < LARGEST or meter in ENGINE_NAMES:
                amounts[meter] = exact(check_amount(meter, amount))
                self.has_fractions = True
        return amounts

    def plain(self, amounts: Mapping[str, Any]) -> Mapping[str, Amount]:
        """Exact amounts as ints and floats."""
        if not self.has_fractions:
            return amounts
        return {meter: plain_number(amount) for meter, amount in amounts.items()}

    def spend(self, meter: str, amount: int) -> None:
        """Pay for work before it is done, or refuse it and bill nothing."""
        account = self.accounts[meter]
        if account.spent + amount > account.limit:
            raise account.exceeded(account.spent + amount)
        self.record({meter: amount})

    def record(self, amounts: Mapping[str, Amount]) -> None:
        """Bill work that no live hold stands for."""
        for meter, amount in amounts.items():
            account = self.accounts[meter]
            account.spent += exact(amount)
            account.claimed += exact(amount)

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
    charged: Mapping[str, Exact] | None = None
    is_taken: bool = False
    has_slot: bool = False

    def take(self) -> str | None:
        """Take a slot and the reservation together, or neither and name what is in the way.

        Raises `BudgetExceeded` if no wait could help.
        """
        budget = self.budget
        fits = budget.running < budget.slots
        if self.reserved and not self.is_taken:  # once taken, only the slot is ever given back
            accounts = budget.accounts
            for meter, amount in self.reserved.items():
                account = accounts[meter]
                account.claimed += amount
                if account.claimed > account.limit and amount:
                    fits = False
            if not fits:
                return self._step_back()
        elif not fits:
            return SLOT
        self.is_taken = self.has_slot = True
        budget.running += 1
        if budget.running > budget.peak_running:
            budget.peak_running = budget.running
        return None

    def _step_back(self) -> str:
        """Undo a claim that did not fit, and say why it did not."""
        claims = [(self.budget.accounts[meter], amount) for meter, amount in self.reserved.items()]
        obstacle = SLOT
        for account, amount in claims:
            if account.claimed > account.limit and amount:
                obstacle = account.meter
            account.claimed -= amount
        for account, amount in claims:
            if account.spent + amount > account.limit:
                raise account.exceeded(account.spent + amount)
        return obstacle

    def charge(self, amounts: dict[str, Exact]) -> BudgetExceeded | None:
        """Bill `amounts` at once. Gives the first ceiling that is now passed."""
        accounts, earlier, passed = self.budget.accounts, self.charged, None
        for meter, amount in amounts.items():
            account = accounts[meter]
            account.spent += amount
            if account.spent > account.limit and passed is None:
                passed = account.exceeded(account.spent)
            total = amount
            if earlier is not None and meter in earlier:
                total = amounts[meter] = amount + earlier[meter]
            if total > self.reserved.get(meter, 0):
                account.claimed += min(amount, total - self.reserved.get(meter, 0))
        self.charged = amounts if earlier is None else {**earlier, **amounts}
        return passed

    def remaining(self, meter: str) -> Amount | None:
        account = self.budget.accounts.get(meter)
        if account is None or account.limit is _NO_LIMIT:
            return None
        claimed = self.budget.steps if meter == "steps" else account.claimed
        unused = self.reserved.get(meter, 0) - (self.charged or NOTHING).get(meter, 0)
        return plain_number(max(0, account.limit - claimed + max(0, unused)))

    def settle(self, started: bool) -> BudgetExceeded | None:
        """Turn the reservation into its cost. Gives the first ceiling that this passes."""
        if not self.is_taken:
            return None
        self.is_taken = False
        accounts, charged, passed = self.budget.accounts, self.charged or NOTHING, None
        for meter, amount in self.reserved.items():
            if meter in charged:
                if amount > charged[meter]:
                    accounts[meter].claimed -= amount - charged[meter]
            elif started:
                # A call that timed out still went out, so an uncharged meter costs its reservation.
                account = accounts[meter]
                account.spent += amount
                if account.spent > account.limit and passed is None:
                    passed = account.exceeded(account.spent)
            else:
                accounts[meter].claimed -= amount
        return passed

    def release_slot(self) -> None:
        """Give the slot back, and let whoever waits try again."""
        budget = self.budget
        if self.has_slot:
            self.has_slot = False
            budget.running -= 1
        if budget.queues:
            budget.serve()
