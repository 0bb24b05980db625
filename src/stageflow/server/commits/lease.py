"""Monthly quotas and credit that are hard across workers, and cost a stage no query.

A worker leases a part of each quota, and holds reservations against that in memory. What is spent
and all the leases never pass the quota. Near its end a lease is no more than a stage asks for.
Credit is a second bound on the same lease of `cost`. Amounts are as `prices.counted` gives them.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import Final, NamedTuple

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import COST, Exact
from stageflow.metering.prices import scaled, shown, written
from stageflow.server.db.ledger import month_of
from stageflow.server.db.loads import Load, is_run, total_of
from stageflow.server.plans import Ceilings, ServedPlan

Counts = dict[str, Exact]

_SPARE_PART: Final = 16
"""A lease comes with this fraction of what is free, for the stages that follow."""
_SPARE_SECONDS: Final = 1.0
_FRESH_SECONDS: Final = 0.25


class Bid(NamedTuple):
    """What a process tells the database of its lease, as a transaction begins."""

    ceilings: Ceilings
    lease: Counts
    in_use: Counts
    held: Counts
    asks: list[Mapping[str, Exact]]
    wants_spent: bool


class Renewal(NamedTuple):
    lease: Counts
    posted: Counts
    adopted: Counts
    """What the runs that it took over from a dead worker hold, less those that it put back."""
    spent: Counts | None
    has_spare: bool
    stored_bytes: int
    credit: Exact
    cost_leased_to_others: Exact
    owed: Counts
    """What a crash cut off in runs that are still queued. It will be billed in full."""


def renew(
    load: Load, worker: str, bid: Bid, posted: Counts, adopted: Counts, spent: Counts | None
) -> Renewal:
    """Change a worker's lease in `load`, which is locked. It and `spent` include `posted`."""
    lease, in_use = (plus(plus(a, posted, -1), adopted) for a in (bid.lease, bid.in_use))
    has_spare, ceilings = False, bid.ceilings
    credit = scaled(load.credit) if ceilings.prepaid else 0
    others = {holder: amounts for holder, amounts in load.leases.items() if holder != worker}
    if bid.asks and spent is not None:
        room = {
            meter: ceilings.left(meter, spent.get(meter, 0), credit) - total_of(others, meter)
            for meter in ceilings.meters
        }
        granted: Counts = {}
        # Whole asks only: two workers that each had half of one would wait for ever.
        for ask in bid.asks:
            if all(in_use.get(m, 0) + n <= room[m] for m, n in ask.items() if m in room):
                in_use = plus(in_use, ask)
                granted.update(ask)
        for meter in granted.keys() & room.keys():
            free = room[meter] - in_use.get(meter, 0)
            spare = free // _SPARE_PART or Fraction(free, _SPARE_PART)
            is_useful = spare >= granted[meter]
            has_spare |= is_useful
            lease[meter] = max(lease.get(meter, 0), in_use.get(meter, 0) + (is_useful and spare))
    load.set_aside(worker, written(lease), written(plus(bid.held, adopted)))
    crashed = {holder: amounts for holder, amounts in others.items() if is_run(holder)}
    owed = {meter: total_of(crashed, meter) for meter in ceilings.meters} if crashed else {}
    elsewhere = total_of(others, COST) - owed.get(COST, 0)
    return Renewal(lease, posted, adopted, spent, has_spare, load.size, credit, elsewhere, owed)


def plus(first: Mapping[str, Exact], second: Mapping[str, Exact], sign: int = 1) -> Counts:
    """The sums that are above zero."""
    sums = dict(first)
    for meter, amount in second.items():
        sums[meter] = sums.get(meter, 0) + sign * amount
    return {meter: amount for meter, amount in sums.items() if amount > 0}


@dataclass
class _Waiter:
    amounts: Mapping[str, Exact]
    future: asyncio.Future[None]
    bids_before: int
    patience: float
    first_denied: float | None = None

    def gives_up(self) -> bool:
        """On being denied. The wait for the first answer is the database's, and does not count."""
        now = time.monotonic()
        self.first_denied = self.first_denied or now
        return now - self.first_denied > self.patience


class Lease:
    """One process's view of one tenant's month and credit. `ask` has the lease renewed soon."""

    def __init__(self, ask: Callable[[], object]) -> None:
        self.ceilings = Ceilings({}, False)
        self.stored_bytes = 0
        self.runs = 0
        self._ask = ask
        self._month = month_of()
        self._spent: Counts = {}
        self._owed: Counts = {}
        self._credit: Exact = 0
        self._cost_leased_to_others: Exact = 0
        self._unposted = defaultdict[str, Exact](int)
        self._held = defaultdict[str, Exact](int)
        self._amounts: Counts = {}
        self._told_held: Counts = {}
        self._waiters: list[_Waiter] = []
        self._will_serve = False
        self._bids = 0
        self._spare_until = self._fresh_until = 0.0

    def _left(self, meter: str) -> Exact:
        """Of a limited meter, whatever is held, and as far as this process knows."""
        spent = self._spent.get(meter, 0)
        return self.ceilings.left(meter, spent, self._credit) - self._to_come(meter)

    def _to_come(self, meter: str) -> Exact:
        # Were what is owed only held, those who wait for it could fill the places that it needs.
        return self._unposted[meter] + self._owed.get(meter, 0)

    def passed(self, meter: str, more: Exact) -> BudgetExceeded | None:
        """The stop, if there is no room for `more`, whatever others hold."""
        is_passed = meter in self.ceilings.meters and more > self._left(meter)
        return self.stop(meter, more) if is_passed else None

    def used_up(self, meter: str) -> BudgetExceeded | None:
        is_used_up = meter in self.ceilings.meters and self._left(meter) <= 0
        return self.stop(meter, 0) if is_used_up else None

    def overdrawn(self) -> BudgetExceeded | None:
        """The stop, if money that nobody held has eaten into what stages in flight count on."""
        promised = self._held[COST] + self._cost_leased_to_others
        return self.passed(COST, promised) or self.used_up(COST)

    def stop(self, meter: str, more: Exact) -> BudgetExceeded:
        """For want of `more`, at the nearer of the month and the credit."""
        quota, left = self.ceilings.quotas.get(meter), self._left(meter)
        spent = self._spent.get(meter, 0) + self._to_come(meter)
        if meter == COST and self.ceilings.prepaid and (quota is None or left < quota - spent):
            return BudgetExceeded(meter, shown(meter, left), shown(meter, more), "credit")
        return BudgetExceeded(meter, shown(meter, quota or 0), shown(meter, spent + more), "month")

    def at_hand(self, meter: str) -> Exact:
        """How much of a limited meter can be held at once."""
        leased = self._amounts.get(meter, 0) - self._unposted[meter]
        return min(leased, self._left(meter)) - self._held[meter]

    def fits(self, amounts: Mapping[str, Exact]) -> bool:
        for meter, amount in amounts.items():
            if meter in self.ceilings.meters and amount > self.at_hand(meter):
                return False
        return True

    def keep(self, amounts: Mapping[str, Exact]) -> None:
        """Hold what is known to fit."""
        for meter, amount in amounts.items():
            self._held[meter] += amount

    async def hold(self, amounts: Mapping[str, Exact], patience: float = inf) -> None:
        """Wait while only other holds are in the way, as they may shrink. Else `BudgetExceeded`.

        Raises `TimeoutError` if they are still in the way after `patience` seconds.
        """
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.append(_Waiter(amounts, future, self._bids, patience))
        self._ask()
        try:
            await future
        except asyncio.CancelledError:
            if not future.cancelled() and not future.exception():
                self.release(amounts)
            raise

    def release(self, amounts: Mapping[str, Exact]) -> None:
        for meter, amount in amounts.items():
            self._held[meter] -= amount
        if self._waiters and not self._will_serve:
            self._will_serve = True
            asyncio.get_running_loop().call_soon(self._serve)  # once its cost is counted too

    def spend(self, meter: str, amount: Exact) -> None:
        self._unposted[meter] += amount

    @property
    def is_idle(self) -> bool:
        return not (self.runs or self._amounts or self._told_held)

    def is_due(self) -> bool:
        """Whether the database should hear of it, though no run has anything to post."""
        if self._waiters:
            return True
        has_excess = any(n > self._held[m] + self._unposted[m] for m, n in self._amounts.items())
        return (has_excess and time.monotonic() > self._spare_until) or (
            not self.runs and bool(self._told_held)
        )

    def bid(self, wants_spent: bool) -> Bid:
        now, held, ceilings = time.monotonic(), plus(self._held, {}), self.ceilings
        in_use = plus(held, {meter: self._unposted[meter] for meter in ceilings.meters})
        kept = self._amounts if now < self._spare_until else {}
        self._amounts = {m: max(kept.get(m, 0), in_use.get(m, 0)) for m in {**kept, **in_use}}
        self._told_held = held
        self._bids += 1
        asks = [waiter.amounts for waiter in self._waiters if not waiter.future.done()]
        wants_spent = bool(asks or (ceilings.meters and (wants_spent or now > self._fresh_until)))
        return Bid(ceilings, dict(self._amounts), in_use, held, asks, wants_spent)

    def accept(self, renewal: Renewal) -> None:
        now = time.monotonic()
        self._amounts, self.stored_bytes = renewal.lease, renewal.stored_bytes
        self._credit, self._cost_leased_to_others = renewal.credit, renewal.cost_leased_to_others
        self._owed = renewal.owed
        for meter, amount in renewal.posted.items():
            self._unposted[meter] -= amount
            self._spent[meter] = self._spent.get(meter, 0) + amount
        self.keep(renewal.adopted)
        if renewal.spent is not None:
            self._spent, self._fresh_until = renewal.spent, now + _FRESH_SECONDS
        if renewal.has_spare:
            self._spare_until = now + _SPARE_SECONDS
        self._serve(self._bids)

    def follow_plan(self, plan: ServedPlan) -> None:
        """The stand-in for a plan or a tenant that is gone has no ceilings, and lifts none."""
        if plan.is_offered:
            self.ceilings = plan.ceilings

    def follow_the_calendar(self, month: str) -> None:
        if month != self._month:
            self._month, self._spent, self._fresh_until = month, {}, 0

    def _serve(self, bid: int = 0) -> None:
        """Only the answer to a `bid` made since it came refuses a waiter: a top-up may be news."""
        waiters, self._waiters, self._will_serve = self._waiters, [], False
        for waiter in waiters:
            amounts, future = waiter.amounts, waiter.future
            if future.done():
                continue
            stops = filter(None, map(self.passed, amounts, amounts.values()))
            if self.fits(amounts):
                self.keep(amounts)
                future.set_result(None)
            elif bid > waiter.bids_before and (stop := next(stops, None)):
                future.set_exception(stop)
            elif bid > waiter.bids_before and waiter.gives_up():
                future.set_exception(TimeoutError())
            else:
                self._waiters.append(waiter)
