"""The one budget of a run: its counters, the holds on them, and its slots.

Every `Exact` in here is as `prices.counted` gives it, which matters for `cost`.
"""

from asyncio import Future
from collections import deque
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final, Protocol, TypeAlias

from msgspec import Struct

from stageflow.exceptions import BudgetExceeded, StageContractError
from stageflow.metering.meters import COST, ENGINE_NAMES, LARGEST, Amount, Exact, check_amount
from stageflow.metering.prices import PriceList, counted, read_money, shown, uncached

SLOT: Final = "concurrency"
NOTHING: Final[Mapping[str, Any]] = {}
_ENDLESS: Final = 2**30 - 1  # more than any run has at once, and the quickest int to compare
_NO_LIMIT: Final = LARGEST**2
_NOT_PLAIN_UNITS: Final = ENGINE_NAMES | {COST}


def _sum(first: Mapping[str, Exact], second: Mapping[str, Exact]) -> dict[str, Exact]:
    return {meter: first.get(meter, 0) + second.get(meter, 0) for meter in {**first, **second}}


def _checked(meter: str, amount: Any) -> Amount | Decimal:
    if meter != COST or not isinstance(amount, (str, Decimal)):
        return check_amount(meter, amount)
    try:
        return read_money(meter, amount)
    except ValueError as error:
        raise StageContractError(str(error)) from None


class BlockLimitMet(BudgetExceeded):
    """The limit is the budget of the block whose path is `scope`, and ends only that block."""


class Account:
    """One counter, of the run or of one block."""

    __slots__ = ("block", "held", "limit", "meter", "spent")

    def __init__(self, meter: str, block: str | None, limit: Exact = _NO_LIMIT) -> None:
        self.meter = meter
        self.block = block
        self.limit = limit
        self.spent: Exact = 0
        self.held: Exact = 0
        """By stages in flight."""

    @property
    def free(self) -> Exact:
        """What is neither spent nor held. An overshoot makes it negative."""
        return self.limit - self.spent - self.held

    def require(self, amount: Exact) -> None:
        """Refuse `amount` if it would not fit even with nothing held."""
        if self.spent + amount > self.limit:
            raise self.exceeded(self.spent + amount)

    def exceeded(self, total: Exact) -> BudgetExceeded:
        kind = BudgetExceeded if self.block is None else BlockLimitMet
        meter = self.meter
        return kind(meter, shown(meter, self.limit), shown(meter, total), self.block)


class Ledger(dict[str, Account]):
    """The accounts of the run, or of one entry into the block whose path is `block`."""

    __slots__ = ("block",)

    def __init__(self, limits: Mapping[str, Amount | Fraction], block: str | None = None) -> None:
        self.block = block
        for meter, limit in limits.items():
            self[meter] = Account(meter, block, counted(meter, limit))

    def __missing__(self, meter: str) -> Account:
        account = self[meter] = Account(meter, self.block)
        return account

    def record(self, amounts: Mapping[str, Exact]) -> None:
        """Bill work that no live hold stands for."""
        for meter, amount in amounts.items():
            self[meter].spent += amount

    def spent_by_stages(self) -> dict[str, Exact]:
        return {m: a.spent for m, a in self.items() if a.spent and m not in ENGINE_NAMES}


Ledgers: TypeAlias = tuple[Ledger, ...]
"""All that an attempt must fit: the run's first, and then those of the blocks around it."""
Obstacle: TypeAlias = Account | str


class Taker(Protocol):
    """What waits in a queue of the budget: a `Hold`, or the price of a step."""

    def take(self) -> Obstacle | None: ...


class Budget:
    """Counters only grow. A `Hold` is the only way for a stage to move one."""

    __slots__ = (
        "_most_unchecked",
        "accounts",
        "granted_steps",
        "has_fractions",
        "has_slots",
        "max_steps",
        "peak_running",
        "prices",
        "proven_slots",
        "queues",
        "running",
        "slots",
        "steps",
        "unchecked_steps",
    )

    def __init__(
        self, counters: Mapping[str, Amount], slots: Amount | None, prices: PriceList
    ) -> None:
        self.accounts = Ledger(counters)
        self.prices = prices
        self.has_fractions = False
        self.steps = 0
        self.max_steps = counters.get("steps", _NO_LIMIT)
        self.unchecked_steps = self._most_unchecked = int(min(self.max_steps, _ENDLESS))
        """Up to here a step is only counted. The gate looks at each one past it."""
        self.granted_steps: float = _ENDLESS
        """How far the run's `Share` lets `steps` go before it must be asked again."""
        self.has_slots = slots is not None
        self.slots = _ENDLESS if slots is None else int(slots)
        self.running = 0
        self.peak_running = 0
        self.proven_slots = 0 if self.has_slots else _ENDLESS
        """The most that have been taken at once. Under it, a stage has no wait and sets no peak."""
        self.queues: dict[Obstacle, deque[tuple[Taker, Future[None]]]] = {}
        """The holds that wait, under what they wait for."""

    def grant_steps(self, total: float) -> None:
        self.granted_steps = total
        self.unchecked_steps = int(min(self._most_unchecked, total - 1))

    def check_every_step(self) -> None:
        self.unchecked_steps = self._most_unchecked = 0

    def counters(self) -> dict[str, Amount]:
        moved: dict[str, Amount] = {"steps": self.steps} if self.steps else {}
        for meter, account in self.accounts.copy().items():  # a host may ask from another thread
            if account.spent:
                moved[meter] = shown(meter, account.spent)
        return moved

    def make_exact(self, amounts: dict[str, Any]) -> None:
        """Make a stage's amounts exact in place, or raise `StageContractError`."""
        for meter, amount in amounts.items():
            if type(amount) is not int or amount >> 63 or meter in _NOT_PLAIN_UNITS:
                amounts[meter] = counted(meter, _checked(meter, amount))
                self.has_fractions |= type(amounts[meter]) is not int

    def plain(self, amounts: Mapping[str, Any]) -> Mapping[str, Amount]:
        """Exact amounts as ints and floats."""
        if not self.has_fractions and COST not in amounts:
            return amounts
        return {meter: shown(meter, amount) for meter, amount in amounts.items()}

    def record_lost(self, bill: Mapping[str, Exact]) -> None:
        """Bill an attempt that a crash cut off."""
        self.accounts.record(bill)
        self.has_fractions |= any(type(count) is not int for count in bill.values())

    def overdrawn(self) -> BudgetExceeded | None:
        return _first_passed((self.accounts,), self.accounts)

    def enqueue(self, obstacle: Obstacle, hold: Taker, turn: Future[None]) -> None:
        """Resolve `turn` when `hold` has been taken, or can never be."""
        self.queues.setdefault(obstacle, deque()).append((hold, turn))

    def serve(self) -> None:
        """Hand what was just freed to those who wait, oldest first."""
        for awaited, queue in list(self.queues.items()):
            while queue and self._offer(awaited, *queue[0]):
                queue.popleft()
            if not queue:
                del self.queues[awaited]

    def _offer(self, awaited: Obstacle, hold: Taker, turn: Future[None]) -> bool:
        """Whether `hold` leaves the queue for `awaited`."""
        if turn.done():
            return True
        try:
            obstacle = hold.take()
        except BudgetExceeded:
            obstacle = None  # it wakes, asks again, and is refused in its own name
        if obstacle is None:
            turn.set_result(None)
        elif obstacle != awaited:
            self.enqueue(obstacle, hold, turn)
        return obstacle != awaited

    def remaining(self, meter: str, ledgers: Ledgers, held: Mapping[str, Exact]) -> Amount | None:
        """What is neither spent nor held by others, and can be paid for. `None` if unlimited."""
        own, bounds = held.get(meter, 0), []
        if meter == COST:  # the rest is there to pay for its units
            own -= self.prices.with_cost({**held, COST: 0})[COST]
        if (free := _least_free(meter, ledgers)) is not None:
            bounds.append(free + own - self.steps * (meter == "steps"))
        if (price := self.prices.get(meter)) and (free := _least_free(COST, ledgers)) is not None:
            bounds.append(free // price + own)
        return shown(meter, max(0, min(bounds))) if bounds else None


def _first_passed(ledgers: Ledgers, meters: Iterable[str]) -> BudgetExceeded | None:
    accounts = (ledger[meter] for ledger in ledgers for meter in meters)
    return next((a.exceeded(a.spent) for a in accounts if a.spent > a.limit), None)


def _least_free(meter: str, ledgers: Ledgers) -> Exact | None:
    limited = (a for each in ledgers if (a := each.get(meter)) and a.limit is not _NO_LIMIT)
    return min((account.free for account in limited), default=None)


class Hold(Struct, gc=False, eq=False):
    """What one attempt at a stage has of the budget: a slot, a reservation and its charges."""

    budget: Budget
    ledgers: Ledgers
    reserved: Mapping[str, Exact]
    charged: Mapping[str, Exact] = NOTHING
    """These two are as the stage gave them: their `cost` is without the price of their units."""
    held: dict[str, Exact] | None = None
    """The part of the reservation that is not yet charged, from `take` until `settle`."""
    has_slot: bool = False
    presumed: Mapping[str, Exact] = NOTHING
    """What work of unknown cost is to add, should a later charge replace the reservation."""
    is_overspent: bool = False
    """Whether it has charged more than it reserved."""

    def take(self) -> Obstacle | None:
        """Take the reservation and a slot, or else neither, and give what to wait for.

        Raises `BudgetExceeded` if no wait could help.
        """
        budget = self.budget
        running = budget.running + 1
        if self.reserved and self.held is None:  # only the slot is ever taken again
            if not self._hold_reservation() or running > budget.slots:
                return self._back_out()
        elif running > budget.slots:
            return SLOT
        self.has_slot, budget.running = True, running
        if running > budget.proven_slots:
            budget.proven_slots, budget.peak_running = running, max(running, budget.peak_running)
        return None

    def _hold_reservation(self) -> bool:
        """Says whether every account can bear it."""
        prices, fits = self.budget.prices, True
        held = self.held = prices.as_held(self.reserved) if prices else {**self.reserved}
        for ledger in self.ledgers:
            for meter, amount in held.items():
                account = ledger[meter]
                account.held += amount
                if account.spent + account.held > account.limit and amount:
                    fits = False
        return fits

    def _back_out(self) -> Obstacle:
        wanted = dict(self.held or ())
        self._free()
        self.held = None
        accounts = (ledger[m] for ledger in self.ledgers for m in wanted if wanted[m])
        short = [account for account in accounts if wanted[account.meter] > account.free]
        for account in short:
            account.require(wanted[account.meter])
        return short[0] if short else SLOT

    def charge(self, amounts: Mapping[str, Exact]) -> BudgetExceeded | None:
        """Bill `amounts` at once. Gives the outermost ceiling that is now passed."""
        held, ledgers, is_over = self.held or {}, self.ledgers, False
        self.charged = _sum(self.charged, amounts) if self.charged else amounts
        if self.budget.prices:
            amounts = self.budget.prices.with_cost(amounts)
        for meter, amount in amounts.items():
            if (covered := held.pop(meter, 0)) > amount:
                held[meter], covered = covered - amount, amount
            elif covered < amount:
                self.is_overspent = True
            for ledger in ledgers:
                account = ledger[meter]
                account.held -= covered
                account.spent += amount
                if account.spent > account.limit:
                    is_over = True
        return _first_passed(ledgers, amounts) if is_over else None

    def unspent(self) -> Mapping[str, Exact]:
        """`held`, with a `cost` that covers the price of each unit in it."""
        held = self.held or NOTHING
        twice = self.budget.prices.counted_twice(self.reserved) if held else 0
        return {**held, COST: held.get(COST, 0) + twice} if twice else held

    def presume(self, meter: str, most: Exact) -> None:
        self.presumed = _sum(self.presumed, {meter: most})

    def settle(self, started: bool) -> BudgetExceeded | None:
        """Make `charged` the attempt's cost, and free the rest. Gives a ceiling so passed.

        Those who wait get what it frees from `release_slot`.
        """
        passed = None
        if started and (self.presumed or not self.reserved.keys() <= self.charged.keys()):
            passed = self.charge(self._unpaid())
        self._free()
        return passed

    def _free(self) -> None:
        held = self.held
        while held:
            meter, unused = held.popitem()
            for ledger in self.ledgers:
                ledger[meter].held -= unused

    def _unpaid(self) -> dict[str, Exact]:
        # A call that timed out still went out, so an uncharged meter costs its reservation.
        return {
            meter: self.presumed.get(meter, 0) if meter in self.charged else amount
            for meter, amount in uncached(self.reserved, self.charged).items()
        }

    def release_slot(self) -> None:
        """Give the slot back, and let whoever waits try again."""
        budget = self.budget
        if self.has_slot:
            self.has_slot = False
            budget.running -= 1
        if budget.queues:
            budget.serve()
