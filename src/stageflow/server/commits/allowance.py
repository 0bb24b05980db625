"""Monthly quotas that are hard across workers, and cost a stage no query.

A worker leases a part of each quota, and holds reservations against that in memory. What is spent
and all the leases never pass the quota. Near its end a lease is no more than a stage asks for.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from stageflow.exceptions import BudgetExceeded
from stageflow.server.db.ledger import month_of, tidy
from stageflow.server.db.loads import Amounts, Load

_DUST: Final = 1e-9
_SPARE_PART: Final = 16
"""A lease comes with this fraction of what is free, for the stages that follow."""
_SPARE_SECONDS: Final = 1.0
_FRESH_SECONDS: Final = 0.25


class Bid(NamedTuple):
    """What a process tells the database of its lease, as a transaction begins."""

    quotas: Mapping[str, float]
    lease: Amounts
    in_use: Amounts
    held: Amounts
    asks: list[Mapping[str, float]]
    wants_spent: bool


class Renewal(NamedTuple):
    lease: Amounts
    posted: Amounts
    adopted: Amounts
    """What the runs that it took over from a dead worker hold."""
    spent: Amounts | None
    has_spare: bool
    stored_bytes: int


def renew(
    load: Load, worker: str, bid: Bid, posted: Amounts, adopted: Amounts, spent: Amounts | None
) -> Renewal:
    """Change a worker's lease in `load`, which is locked. `spent` includes `posted`."""
    lease, in_use = (_plus(_plus(a, posted, -1), adopted) for a in (bid.lease, bid.in_use))
    has_spare = False
    if bid.asks and spent is not None:
        room = {meter: quota - spent.get(meter, 0) for meter, quota in bid.quotas.items()}
        for holder, amounts in load.leases.items():
            for meter in room.keys() & amounts.keys() if holder != worker else ():
                room[meter] -= amounts[meter]
        granted: Amounts = {}
        # Whole asks only: two workers that each had half of one would wait for ever.
        for ask in bid.asks:
            if all(in_use.get(m, 0) + n <= room[m] + _DUST for m, n in ask.items() if m in room):
                in_use = _plus(in_use, ask)
                granted.update(ask)
        for meter in granted.keys() & room.keys():
            spare = (room[meter] - in_use.get(meter, 0)) / _SPARE_PART
            is_useful = spare >= granted[meter]
            has_spare |= is_useful
            lease[meter] = max(lease.get(meter, 0), in_use.get(meter, 0) + is_useful * spare)
    load.set_aside(worker, lease, _plus(bid.held, adopted))
    return Renewal(lease, posted, adopted, spent, has_spare, load.size)


def _plus(first: Mapping[str, float], second: Mapping[str, float], sign: int = 1) -> Amounts:
    sums = {m: round(first.get(m, 0) + sign * second.get(m, 0), 9) for m in {**first, **second}}
    return {meter: amount for meter, amount in sums.items() if amount > 0}


class Allowance:
    """One process's view of one tenant's month. `ask` has the lease renewed soon."""

    def __init__(self, ask: Callable[[], object]) -> None:
        self.quotas: Mapping[str, float] = {}
        self.stored_bytes = 0
        self.runs = 0
        self._ask = ask
        self._month = month_of()
        self._spent: Amounts = {}
        self._unposted = defaultdict[str, float](float)
        self._held = defaultdict[str, float](float)
        self._lease: Amounts = {}
        self._told_held: Amounts = {}
        self._waiters: list[tuple[Mapping[str, float], asyncio.Future[None]]] = []
        self._spare_until = self._fresh_until = 0.0

    def spent(self, meter: str) -> float:
        """As far as this process knows."""
        return self._spent.get(meter, 0) + self._unposted[meter]

    def passed(self, meter: str, more: float) -> BudgetExceeded | None:
        """The stop, if the month has no room for `more`, whatever others hold."""
        quota = self.quotas.get(meter)
        if quota is None or (total := self.spent(meter) + more) <= quota + _DUST:
            return None
        return BudgetExceeded(meter, quota, tidy(total), "month")

    def used_up(self, meter: str) -> BudgetExceeded | None:
        quota = self.quotas.get(meter)
        if quota is None or self.spent(meter) < quota - _DUST:
            return None
        return BudgetExceeded(meter, quota, tidy(self.spent(meter)), "month")

    def at_hand(self, meter: str) -> float:
        """How much can be held at once."""
        leased = self._lease.get(meter, 0) - self._unposted[meter]
        left = self.quotas[meter] - self.spent(meter) if meter in self.quotas else leased
        return min(leased, left) - self._held[meter] + _DUST

    def try_to_hold(self, amounts: Mapping[str, float]) -> bool:
        for meter, amount in amounts.items():
            if meter in self.quotas and amount > self.at_hand(meter):
                return False
        self.keep(amounts)
        return True

    def keep(self, amounts: Mapping[str, float]) -> None:
        """Hold what is known to fit."""
        for meter, amount in amounts.items():
            self._held[meter] += amount

    async def hold(self, amounts: Mapping[str, float]) -> None:
        """Wait while only other holds are in the way, as they may shrink. Else `BudgetExceeded`."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.append((amounts, future))
        self._ask()
        try:
            await future
        except asyncio.CancelledError:
            if not future.cancelled() and not future.exception():
                self.release(amounts)
            raise

    def release(self, amounts: Mapping[str, float]) -> None:
        for meter, amount in amounts.items():
            self._held[meter] -= amount
        if self._waiters:
            asyncio.get_running_loop().call_soon(self._serve)  # once its cost is counted too

    def spend(self, meter: str, amount: float) -> None:
        self._unposted[meter] += amount

    @property
    def is_idle(self) -> bool:
        return not (self.runs or self._lease or self._told_held)

    def is_due(self) -> bool:
        """Whether the database should hear of it, though no run has anything to post."""
        if self._waiters:
            return True
        has_excess = any(
            n > self._held[m] + self._unposted[m] + _DUST for m, n in self._lease.items()
        )
        return (has_excess and time.monotonic() > self._spare_until) or (
            not self.runs and bool(self._told_held)
        )

    def bid(self, wants_spent: bool) -> Bid:
        now, held = time.monotonic(), _plus(self._held, {})
        in_use = _plus(held, {meter: self._unposted[meter] for meter in self.quotas})
        kept = self._lease if now < self._spare_until else {}
        self._lease = {m: max(kept.get(m, 0), in_use.get(m, 0)) for m in {**kept, **in_use}}
        self._told_held = held
        asks = [amounts for amounts, future in self._waiters if not future.done()]
        wants_spent = bool(asks or (self.quotas and (wants_spent or now > self._fresh_until)))
        return Bid(self.quotas, dict(self._lease), in_use, held, asks, wants_spent)

    def accept(self, renewal: Renewal) -> None:
        now = time.monotonic()
        self._lease, self.stored_bytes = renewal.lease, renewal.stored_bytes
        for meter, amount in renewal.posted.items():
            self._unposted[meter] = round(self._unposted[meter] - amount, 9)
            self._spent[meter] = self._spent.get(meter, 0) + amount
        self.keep(renewal.adopted)
        if renewal.spent is not None:
            self._spent, self._fresh_until = renewal.spent, now + _FRESH_SECONDS
        if renewal.has_spare:
            self._spare_until = now + _SPARE_SECONDS
        self._serve()

    def follow_the_calendar(self, month: str) -> None:
        if month != self._month:
            self._month, self._spent, self._fresh_until = month, {}, 0

    def _serve(self) -> None:
        waiters, self._waiters = self._waiters, []
        for amounts, future in waiters:
            if future.done():
                continue
            if self.try_to_hold(amounts):
                future.set_result(None)
            elif stop := next(filter(None, map(self.passed, amounts, amounts.values())), None):
                future.set_exception(stop)
            else:
                self._waiters.append((amounts, future))
