"""One run's dealings with its tenant's month."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import count
from typing import Final

import sqlalchemy as sa

from stageflow.exceptions import BudgetExceeded
from stageflow.server.db import ledger, runs
from stageflow.server.db.database import Records, patiently
from stageflow.server.db.ledger import Bid, Hold
from stageflow.server.db.runs import Run

_LONGEST_PAUSE: Final = 0.25


class Quota:
    def __init__(
        self, records: Records, run: Run, monthly: Mapping[str, float], spent: dict[str, float]
    ) -> None:
        self._records = records
        self._run = run
        self.monthly = monthly
        self._holds: dict[str, Hold] = {}
        self._numbers = count()
        self.learn(spent, run.state.billed)

    def learn(self, spent: dict[str, float], billed: Mapping[str, float]) -> None:
        """Note the tenant's spend, at a moment when `billed` of it was this run's."""
        self._month, self._spent, self._billed = ledger.month_of(), spent, dict(billed)

    def used_up(self) -> BudgetExceeded | None:
        return ledger.used_up(self.monthly, self._spent)

    def crossed(self, meters: Mapping[str, float]) -> BudgetExceeded | None:
        """The stop, if what the run has spent and the ledger does not yet hold passes a quota."""
        unbilled = {meter: meters.get(meter, 0) - self._billed.get(meter, 0) for meter in meters}
        spent = self._spent if self._month == ledger.month_of() else {}
        return ledger.overrun(self.monthly, spent, unbilled)

    async def hold(self, path: str, reserved: Mapping[str, float]) -> None:
        """Hold a reservation. Waits while only other holds are in its way, as they may shrink."""
        amounts = {meter: n for meter, n in reserved.items() if n and meter in self.monthly}
        if not amounts:
            return
        run, quotas = self._run, {meter: self.monthly[meter] for meter in amounts}
        hold = self._holds[path] = Hold(run.id, run.claim, next(self._numbers))
        attempt = partial(self._records.batched_writes.do, _try_to_hold, run.tenant)
        bid, pause = Bid(hold, amounts, quotas), 0.01
        while True:
            is_held, spent = await patiently(attempt, (bid, bool(run.state.crashes)))
            if is_held:
                return
            if stop := ledger.overrun(quotas, spent, amounts):
                raise stop
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def ended(self, paths: Iterable[str]) -> list[Hold]:
        """The holds of attempts that are over, for the commit that settles them to release."""
        return [self._holds.pop(path) for path in paths if path in self._holds]


def _try_to_hold(
    connection: sa.Connection, tenant: str, bids: list[tuple[Bid, bool]]
) -> list[tuple[bool, dict[str, float]]]:
    runs.require_owners(connection, [(bid.hold.run_id, bid.hold.claim) for bid, _ in bids])
    for bid, follows_crash in bids:
        if follows_crash:  # a hold may have been taken for an attempt that never began
            ledger.release_before(connection, bid.hold.run_id, bid.hold.claim)
    return ledger.try_to_hold(connection, tenant, [bid for bid, _ in bids])
