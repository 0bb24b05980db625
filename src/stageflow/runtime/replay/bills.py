"""What a stored run records of its bill: each attempt's reservation, and what it came to."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from stageflow.metering.budget import NOTHING, Hold
from stageflow.metering.meters import COST, Exact
from stageflow.metering.prices import PriceList, scaled_text
from stageflow.runtime.core.journal import Recordable, Walking
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.visits import StoredVisit, Visit
from stageflow.runtime.replay.codec import encode, encode_visit
from stageflow.runtime.replay.records import StoredRun
from stageflow.runtime.replay.store import settlement
from stageflow.runtime.replay.writer import Writer


class BillLog:
    def __init__(self, run: Run, stored: StoredRun, writer: Writer) -> None:
        self._run = run
        self._stored = stored
        self._writer = writer
        self._reserved: dict[str, bool] = {}
        """The paths for which the share was asked, and whether each has its `begun` record."""

    async def begin(self, road: Walking, visit: Visit, stage: str, hold: Hold | None) -> None:
        run, stored = self._run, StoredVisit.of(visit)
        budget, reserved = run.usage.budget, NOTHING if hold is None else hold.reserved
        held = budget.prices.as_held(reserved) if budget.prices else reserved
        self._reserved[stored.path] = False
        if (asking := run.share.reserve(stored.path, stage, held)) is not None:
            await road.ask_to_start(asking, hold)
        self._reserved[stored.path] = True
        amounts = self._noted(reserved, budget.prices)
        self._writer.add("begun", encode_visit(stored), stage, amounts, *_blocks(visit))
        await road.wait_for_host(self._writer.committed())

    def settle(
        self, visit: Visit, call: Recordable, started: bool, hold: Hold | None, charged: Any
    ) -> None:
        spent, prices = NOTHING if hold is None else hold.charged, self._run.usage.budget.prices
        if spent or not call.is_pure:
            path, stage = visit.path, call.stage_name
            self._settle(path, stage, started, spent, prices, charged, _blocks(visit))

    def settle_lost(self) -> None:
        """An attempt that a crash cut off costs its reservation."""
        run = self._run
        for visit, stage, reserved, blocks, prices in self._stored.unsettled.values():
            if self._stored.format1 is not None:  # which held no prices
                prices = prices or run.usage.budget.prices
            run.usage.budget.record_lost(bill := prices.with_cost(reserved))
            run.billed(visit, stage, bill)
            self._reserved[visit.path] = True
            self._stored.bill_blocks(blocks, bill)
            self._settle(visit.path, stage, True, reserved, prices, NOTHING, blocks)

    def _settle(
        self,
        path: str,
        stage: str,
        started: bool,
        spent: Mapping[str, Exact],
        prices: PriceList,
        charged: Container[str],
        blocks: Sequence[Any],
    ) -> None:
        writer, has_begun = self._writer, self._reserved.pop(path, None)
        if started:
            writer.add("settled", path, self._noted(spent, prices), *blocks)
            writer.settlements += [
                settlement(path, stage, meter, count, meter in charged, prices)
                for meter, count in spent.items()
                if count
            ]
        elif has_begun:
            writer.add("unstarted", path)
        if has_begun is not None:
            writer.released.append(path)
            writer.commit_soon()

    def _noted(self, counts: Mapping[str, Exact], prices: PriceList) -> Any:
        """Amounts for a record, which is read at the prices that the log has by then."""
        stored = self._stored
        for meter in counts if prices or stored.prices else ():
            if (price := prices.texts.get(meter)) != stored.prices.texts.get(meter):
                stored.set_price(meter, price)
                self._writer.add("price", meter, price)
        money = {COST: scaled_text(counts[COST])} if COST in counts else NOTHING
        return encode({**counts, **money}, "an amount")


def _blocks(visit: Visit) -> Sequence[str | None]:
    """The paths of the blocks around `visit` that have a budget."""
    ledgers = visit.scope.ledgers
    return () if len(ledgers) == 1 else [ledger.block for ledger in ledgers[1:]]
