"""One run's share of its tenant's account and month, and what it owes the ledger."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import BUILTIN_COUNTERS, Exact
from stageflow.metering.prices import shown
from stageflow.metering.share import Share
from stageflow.runtime.replay.store import Commit
from stageflow.server.commits.stream import CommitStream
from stageflow.server.db.ledger import Entry, storable, tidy
from stageflow.server.db.runs import Run
from stageflow.server.service.accounts import Account

_COUNTED_AT_ONCE: Final = 256
"""The most steps or passes that a run is allowed before it asks again."""
_COUNT_PATIENCE_SECONDS: Final = 2.0
"""Runs hold steps that they have yet to take, so two could wait for each other's for ever."""
_CRASHED: Final = "(crashed)"
_NOTHING: Final[Mapping[str, float]] = {}


class RunShare(Share):
    shortest_sleep = Account.shortest_sleep
    bills_waiting = False

    def __init__(self, run: Run, account: Account, commits: CommitStream) -> None:
        self.allowance = commits.allowance(run.tenant)
        self.needs = 0.0
        """How much of a quota was refused, if one was."""
        self.in_flight: dict[str, Mapping[str, float]] = {}
        """What each attempt that has not settled reserved, by its path."""
        self._run = run
        self._account = account
        self._commits = commits
        self._holds: dict[str, Mapping[str, float]] = {}
        if run.state.holds:
            self._holds[_CRASHED] = run.state.holds
        self._settled = defaultdict[str, float](float)
        self._entries: list[Entry] = []

    async def give_way(self) -> None:
        await self._account.give_way()

    def lost_seconds(self) -> float:
        return self._account.lost_seconds()

    def add_bytes(self, change: int) -> None:
        self._account.add_bytes(change)

    async def take_thread(self) -> None:
        await self._account.take_thread()

    def release_thread(self) -> None:
        self._account.release_thread()

    def reserve(self, path: str, stage: str, counts: Mapping[str, Exact]) -> Awaitable[None] | None:
        allowance, amounts = self.allowance, {m: shown(m, n) for m, n in counts.items()}
        self.in_flight[path] = amounts
        self._release(_CRASHED)
        if not allowance.quotas:
            return None
        for meter in self._commits.needs.get(stage, ()):
            if not amounts.get(meter) and (stop := allowance.used_up(meter)):
                raise stop
        wanted = {meter: n for meter, n in amounts.items() if n and meter in allowance.quotas}
        if not allowance.try_to_hold(wanted):
            return self._wait_for(path, wanted)
        self._holds[path] = wanted
        return None

    async def _wait_for(self, holder: str, amounts: Mapping[str, float]) -> None:
        try:
            await self.allowance.hold(amounts)
        except BudgetExceeded as stop:
            self.needs = amounts[stop.meter]
            raise
        self._holds[holder] = amounts

    def allow(self, meter: str, total: int) -> float | Awaitable[float]:
        if meter not in self.allowance.quotas:
            return total + _COUNTED_AT_ONCE
        self._release(_CRASHED)
        self._release(f"({meter})")
        if self.allowance.at_hand(meter) < self._unbilled(meter, total):
            self._bill(meter, total - 1)
            return self._wait_to_count(meter, total)
        return self._count_up_to(meter, total)

    async def _wait_to_count(self, meter: str, total: int) -> float:
        try:
            async with asyncio.timeout(_COUNT_PATIENCE_SECONDS):
                await self._wait_for(f"({meter})", {meter: 1})
        except TimeoutError:
            self.needs, quota = 1, self.allowance.quotas.get(meter, 0)
            raise BudgetExceeded(meter, quota, tidy(quota + 1), "month") from None
        self._release(f"({meter})")
        return self._count_up_to(meter, total)

    def _count_up_to(self, meter: str, total: int) -> float:
        needed = self._unbilled(meter, total)
        more = max(int(min((self.allowance.at_hand(meter) - needed) // 4, _COUNTED_AT_ONCE)), 0)
        self._holds[f"({meter})"] = amounts = {meter: needed + more}
        self.allowance.keep(amounts)
        return total + more

    def resume_from(self, meters: Mapping[str, float]) -> None:
        """Note what a restored run has spent, all of which the ledger has."""
        self._settled.update(meters)

    def settle(self, commit: Commit) -> None:
        for path, stage, meter, amount, charged, _, _ in commit.settlements:
            self._settled[meter] += amount
            self._enter(storable(path), stage, meter, amount, charged)
            if charged and not self.in_flight.get(path, _NOTHING).get(meter):
                self._commits.note_unreserved(stage, storable(meter))
        if commit.settlements:
            self._release(_CRASHED)
        for path in commit.released:
            self.in_flight.pop(path, None)
            self._release(path)

    def crossed(self, meters: Mapping[str, float]) -> BudgetExceeded | None:
        """The stop, if what the run's stages have charged and not yet settled passes a quota."""
        for meter in self.allowance.quotas:
            unsettled = meters.get(meter, 0) - self._settled[meter]
            is_charged = unsettled > 1e-9 and meter not in BUILTIN_COUNTERS and meter != "cost"
            if is_charged and (stop := self.allowance.passed(meter, unsettled)):
                return stop
        return None

    def bill_seconds(self, meters: Mapping[str, float]) -> BudgetExceeded | None:
        """They cannot be reserved, so they are billed as they pass."""
        self._bill("seconds", meters.get("seconds", 0))
        return self.allowance.used_up("seconds")

    def close(self, meters: Mapping[str, float], keeps_crashed: bool) -> None:
        """Bill the built-in counters, and give back all that is held."""
        for meter in sorted(BUILTIN_COUNTERS & meters.keys()):
            self._bill(meter, meters[meter])
        crashed = self._holds.get(_CRASHED, _NOTHING)
        for holder in list(self._holds):
            self._release(holder)
        self._run.state.holds = dict(crashed) if keeps_crashed else {}

    def cut(self) -> list[Entry]:
        """The ledger's rows since the last cut. The run's record gets what is held."""
        if self._run.worker:
            holds: dict[str, Any] = {}
            for amounts in self._holds.values():
                for meter, amount in amounts.items():
                    holds[meter] = holds.get(meter, 0) + amount
            self._run.state.holds = holds
        entries, self._entries = self._entries, []
        return entries

    def _unbilled(self, meter: str, total: float) -> float:
        return total - self._run.state.billed.get(meter, 0)

    def _release(self, holder: str) -> None:
        if amounts := self._holds.pop(holder, None):
            self.allowance.release(amounts)

    def _bill(self, meter: str, total: float) -> None:
        if amount := round(self._unbilled(meter, total), 9):
            self._run.state.billed[meter] = total
            self._enter(None, None, meter, amount, True)

    def _enter(
        self, path: str | None, stage: str | None, meter: str, amount: float, charged: bool
    ) -> None:
        run, meter, amount = self._run, storable(meter), float(amount)
        self.allowance.spend(meter, amount)
        self._entries.append(
            Entry(run.tenant, run.id, run.name, path, stage, meter, amount, charged, time.time())
        )
