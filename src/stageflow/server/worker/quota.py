"""One run's share of its tenant's account, month and credit, and what it owes the ledger."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import reduce
from math import inf
from typing import Any, Final

from stageflow import Session
from stageflow.exceptions import BudgetExceeded, CheckpointError
from stageflow.metering.meters import BUILTIN_COUNTERS, COST, Exact, exact, plain_number
from stageflow.metering.prices import (
    read_counts,
    scaled,
    written,
)
from stageflow.metering.share import Share
from stageflow.runtime.replay.store import Commit
from stageflow.server import entries
from stageflow.server.commits.lease import plus
from stageflow.server.commits.stream import CommitStream
from stageflow.server.db.ledger import LedgerEntry
from stageflow.server.db.runs import RunRecord
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import LARGE_BYTES, TenantAccount

_COUNTED_AT_ONCE: Final = 256
"""The most steps or passes that a run is allowed before it asks again."""
_COUNT_PATIENCE_SECONDS: Final = 2.0
"""Runs hold steps that they have yet to take, so two could wait for each other's for ever."""
_CRASHED: Final = "(crashed)"
_NOTHING: Final[Mapping[str, Exact]] = {}


class RunShare(Share):
    shortest_sleep = TenantAccount.shortest_sleep
    bills_waiting = False

    def __init__(
        self, run: RunRecord, plan: ServedPlan, account: TenantAccount, commits: CommitStream
    ) -> None:
        self.lease = commits.lease(run.tenant)
        self.needs: Mapping[str, Exact] = _NOTHING
        """What was refused for want of a quota or of credit, if anything was."""
        self._reserved: dict[str, Mapping[str, Exact]] = {}
        """What each attempt that has not settled reserved, by its path."""
        self._stays: asyncio.Event | None = None
        """While there is one, the segment is leaving and no stage starts."""
        self.stored_log_bytes = run.state.log_bytes
        self.step = account.step
        self._run = run
        self._plan = plan
        self._prices = plan.policy.limits.price_list
        self._account = account
        self._commits = commits
        self._session: Session
        self._holds: dict[str, Mapping[str, Exact]] = {}
        if run.state.holds:
            self._holds[_CRASHED] = read_counts(run.state.holds)
        self._was_prepaid = run.state.prepaid
        self._granted: dict[str, int] = {}
        self._entered = defaultdict[str, Exact](int)
        """How much of the run's meters the ledger has, or has coming."""
        self._entries: list[LedgerEntry] = []

    async def give_way(self) -> None:
        if (unstored := self._run.state.log_bytes - self.stored_log_bytes) > LARGE_BYTES:
            await self._wait_for_log(unstored)
        await self._account.give_way()
        await self.wait_to_stall()

    async def _wait_for_log(self, size: int) -> None:
        """Nothing else makes a run of free stages wait for it, and it would pile up in memory."""
        try:
            self.add_bytes(size := 2 * size)  # as JSON, and as the values that the log remembers
        except BudgetExceeded as error:
            return self._session.exceed(error)
        try:
            with suppress(CheckpointError):  # it ends the run
                await self._session.flush()
        finally:
            self.add_bytes(-size)

    async def wait_to_stall(self) -> None:
        """If its tenant's runs have used up their share of stalls, wait, unless it is to end."""
        while self._account.runs_must_wait() and not (self._session.stopped or self._stays):
            await asyncio.sleep(0.1)

    def note_blocking(self, seconds: float) -> None:
        self._account.note_blocking(seconds)

    def lost_seconds(self) -> float:
        return self._account.lost_seconds()

    def add_bytes(self, change: int) -> None:
        self._account.add_bytes(change)

    async def take_thread(self) -> None:
        await self._account.take_thread()

    def release_thread(self) -> None:
        self._account.release_thread()

    def begin(self, session: Session) -> bool:
        """Follow a session that has yet to run. Says whether the run's terms have changed."""
        self._session, state = session, self._run.state
        if state.journal_bytes:
            meters = session.meters
            # What a crash left unbilled was spent on the old terms.
            self._bill_built_ins(meters)
            self._entered.update(read_counts(meters) | {COST: scaled(session.cost)})
        before = state.prices, state.prepaid
        state.prices, state.prepaid = self._plan.built_in_prices, self._plan.prepaid
        return before != (state.prices, state.prepaid)

    # Stages.

    def leave(self) -> None:
        """Start no stage: each waits to be interrupted, and starts in the next segment."""
        self._stays = self._stays or asyncio.Event()

    def stay(self) -> None:
        if self._stays:
            self._stays.set()
        self._stays = None

    def reserve(
        self, path: str, stage: str, amounts: Mapping[str, Exact]
    ) -> Awaitable[None] | None:
        if self._stays:
            return self._reserve_after(self._stays, path, stage, amounts)
        lease = self.lease
        self._release(_CRASHED)
        if not lease.ceilings.meters:
            self._reserved[path] = amounts
            return None
        for meter in self._commits.needs.get(stage, ()):
            for needed in _NOTHING if amounts.get(meter) else self._prices.with_cost({meter: 1}):
                if stop := lease.used_up(needed):
                    raise stop
        wanted = self._limited(amounts)
        if not lease.fits(wanted):
            return self._wait_to_reserve(path, stage, amounts)
        lease.keep(wanted)
        self._holds[path], self._reserved[path] = wanted, amounts
        return None

    async def _wait_to_reserve(self, path: str, stage: str, amounts: Mapping[str, Exact]) -> None:
        await self._wait_for(wanted := self._limited(amounts))
        if self._stays:
            self.lease.release(wanted)
            await self._reserve_after(self._stays, path, stage, amounts)
        else:
            self._holds[path], self._reserved[path] = wanted, amounts

    async def _reserve_after(
        self, stays: asyncio.Event, path: str, stage: str, amounts: Mapping[str, Exact]
    ) -> None:
        await stays.wait()
        if (waiting := self.reserve(path, stage, amounts)) is not None:
            await waiting

    def settle(self, commit: Commit) -> None:
        for settled in commit.settlements:
            reserved, charged = self._reserved.get(settled.path), settled.charged
            was_cut_off = reserved is None and not charged
            prepaid = self._is_prepaid() and (self._was_prepaid or not was_cut_off)
            self._enter(settled.meter, entry := entries.of_stage(self._run, settled, prepaid))
            if charged and not (reserved or _NOTHING).get(settled.meter):
                self._commits.note_unreserved(settled.stage, entry.meter)
        if commit.settlements:
            self._release(_CRASHED)
        for path in commit.released:
            self._reserved.pop(path, None)
            self._release(path)

    def crossed(self) -> BudgetExceeded | None:
        """The stop, if what the run's stages have charged and not yet settled does not fit."""
        limited = self.lease.ceilings.meters
        meters = self._session.meters if limited else {}
        for meter in limited:
            if meter in meters and meter not in BUILTIN_COUNTERS:
                total = scaled(self._session.cost) if meter == COST else exact(meters[meter])
                unsettled = total - self._entered[meter]
                if unsettled > 0 and (stop := self.lease.passed(meter, unsettled)):
                    return stop
        return None

    # The engine's own counters.

    def allow(self, meter: str, total: int) -> float | Awaitable[float]:
        if not self._taken_by(meter, 1):
            return total + _COUNTED_AT_ONCE
        self._release(_CRASHED)
        self._release(f"({meter})")
        if self.lease.fits(self._taken_by(meter, total - self._billed(meter))):
            return self._count_up_to(meter, total)
        self._bill(meter, self._session.meters.get(meter, 0))
        return self._wait_to_count(meter, total)

    async def _wait_to_count(self, meter: str, total: int) -> float:
        lease, wanted = self.lease, self._taken_by(meter, total - self._billed(meter))
        try:
            await self._wait_for(wanted, _COUNT_PATIENCE_SECONDS if meter in wanted else inf)
        except TimeoutError:
            self.needs, quota = wanted, plain_number(lease.ceilings.quotas.get(meter, 0))
            raise BudgetExceeded(meter, quota, quota + 1, "month") from None
        lease.release(wanted)
        self._release(f"({meter})")
        # Another road of the run may have gone further meanwhile.
        return self._count_up_to(meter, max(total, self._granted.get(meter, 0)))

    def _count_up_to(self, meter: str, total: int) -> int:
        # Money is never held for steps that may not come: a stage could wait for it for ever.
        if COST not in self._taken_by(meter, 1):
            spare = self.lease.at_hand(meter) - (total - self._billed(meter))
            total += max(min(spare // 4, _COUNTED_AT_ONCE), 0)
        self._granted[meter] = total
        self._hold_granted(meter)
        return total

    def _hold_granted(self, meter: str) -> None:
        amounts = self._taken_by(meter, self._granted[meter] - self._billed(meter))
        self._holds[f"({meter})"] = amounts
        self.lease.keep(amounts)

    def _taken_by(self, meter: str, count: Exact) -> dict[str, Exact]:
        """What so many units take of the quotas and the credit."""
        return self._limited(self._prices.with_cost({meter: count}))

    def catch_up(self) -> tuple[bool, BudgetExceeded | None]:
        """Bill the built-in counters that others may be waiting on. Gives whether the ledger has
        more coming, and the stop if the seconds, which cannot be held, have used up too much."""
        seconds = self._taken_by("seconds", 1)
        paid_for = [meter for meter in self._granted if COST in self._taken_by(meter, 1)]
        if not (seconds or paid_for):
            return False, None
        meters = self._session.meters
        for meter in paid_for:
            if f"({meter})" in self._holds:
                self._release(f"({meter})")
                self._bill(meter, meters.get(meter, 0))
                self._hold_granted(meter)
        has_worked = bool(seconds) and self._bill("seconds", meters["seconds"])
        stop = self.lease.used_up("seconds")
        if has_worked and COST in seconds:
            stop = stop or self.lease.overdrawn()
        return bool(self._entries), stop

    def note_needs(self, stop: dict[str, Any]) -> None:
        """Add what `has_room` must know to the stop that ended the run."""
        stop["needs"] = written(self.needs).get(stop["meter"], 0)
        if stop["meter"] == COST:
            stop["prices"] = self._prices.texts

    def out_of_time(self) -> BudgetExceeded | None:
        """The stop, if nothing is left to pay for a first moment with."""
        return next(filter(None, map(self.lease.used_up, self._taken_by("seconds", 1))), None)

    def _billed(self, meter: str) -> Exact:
        return exact(self._run.state.billed.get(meter, 0))

    def _bill_built_ins(self, meters: Mapping[str, float]) -> None:
        for meter in sorted(BUILTIN_COUNTERS & meters.keys()):
            self._bill(meter, meters[meter])

    def _bill(self, meter: str, total: float) -> bool:
        prepaid = self._is_prepaid() and self._run.state.prepaid
        if entry := entries.of_counter(self._run, meter, total, prepaid):
            self._enter(meter, entry)
        return entry is not None

    # The ledger and the holds.

    def close(self, meters: Mapping[str, float], keeps_crashed: bool) -> None:
        """Bill the built-in counters, and give back all that is held.

        What is kept for a crash passes from this worker to the run as the run is posted. Were it
        free for a moment, another stage could spend it.
        """
        self._bill_built_ins(meters)
        for holder in list(self._holds):
            if not (keeps_crashed and holder == _CRASHED):
                self._release(holder)
        self._run.state.holds = written(self._holds.get(_CRASHED, _NOTHING))

    def forget_session(self) -> None:
        del self._session

    def cut(self) -> list[LedgerEntry]:
        """The ledger's rows since the last cut. The run's record gets what is held."""
        if self._run.worker:
            self._run.state.holds = written(reduce(plus, self._holds.values(), {}))
        unposted, self._entries = self._entries, []
        return unposted

    def _limited(self, amounts: Mapping[str, Exact]) -> dict[str, Exact]:
        limited = self.lease.ceilings.meters
        return {meter: n for meter, n in amounts.items() if n > 0 and meter in limited}

    async def _wait_for(self, amounts: Mapping[str, Exact], patience: float = inf) -> None:
        try:
            await self.lease.hold(amounts, patience)
        except BudgetExceeded:
            self.needs = amounts
            raise

    def _release(self, holder: str) -> None:
        if amounts := self._holds.pop(holder, None):
            self.lease.release(amounts)

    def _is_prepaid(self) -> bool:
        return self.lease.ceilings.prepaid and self._plan.prepaid

    def _enter(self, meter: str, entry: LedgerEntry) -> None:
        if meter != COST:
            self.lease.spend(entry.meter, count := exact(entry.amount))
            self._entered[meter] += count
        if entry.cost and (cost := scaled(entry.cost)):
            self.lease.spend(COST, cost)
            self._entered[COST] += cost
        self._entries.append(entry)
