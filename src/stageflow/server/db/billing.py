"""What one transaction adds to the ledger, and all that must change with it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Final

import sqlalchemy as sa

from stageflow.metering.meters import Exact
from stageflow.metering.prices import EXACTLY, money_text
from stageflow.server.db import sums, thresholds
from stageflow.server.db.ledger import LedgerEntry
from stageflow.server.db.loads import Load
from stageflow.server.db.sums import Line, SumKey
from stageflow.storage.statements import Additions

_DAY: Final = 86_400


class Bill:
    """The tenants of its entries must be locked."""

    def __init__(self) -> None:
        self.entries: list[LedgerEntry] = []
        self.quotas: dict[str, Mapping[str, Exact]] = {}
        """Of the tenants whose plans are known here."""
        self._lines: dict[tuple[str, float, str | None, str, str | None], Line] = {}

    def add(self, entries: Iterable[LedgerEntry], load: Load | None = None) -> None:
        """Entries of one tenant. Those that are prepaid come out of the credit in its `load`."""
        lines, debit = self._lines, Decimal(0)
        for entry in entries:
            self.entries.append(entry)
            key = entry.tenant, entry.time // _DAY, entry.pipeline, entry.meter, entry.price
            if (line := lines.get(key)) is None:
                line = lines[key] = Line(entry.meter, entry.price)
            cost = None if entry.cost is None else Decimal(entry.cost)
            line.add(Decimal(repr(entry.amount)), cost)
            if entry.prepaid and cost:
                debit = EXACTLY.add(debit, cost)
        if debit and load is not None:
            load.credit = money_text(EXACTLY.subtract(Decimal(load.credit), debit))

    def counts(self) -> dict[str, dict[str, Exact]]:
        """What it adds for each tenant, as quotas count it."""
        by_tenant = defaultdict[str, list[Line]](list)
        for (tenant, *_), line in self._lines.items():
            by_tenant[tenant].append(line)
        return {tenant: sums.counts_of(lines) for tenant, lines in by_tenant.items()}

    def new_sums(self, connection: sa.Connection) -> Additions:
        """The rows to store. The thresholds that they cross are noticed at once."""
        added = defaultdict[SumKey, list[Line]](list)
        for (tenant, number, pipeline, _, _), line in self._lines.items():
            for place in sums.places_of(tenant, number * _DAY, pipeline):
                added[place].append(line)
        totals = sums.read(connection, added)
        for place, total in totals.items():
            total.add(added[place])
            if place.kind == "month" and (quotas := self.quotas.get(place.tenant)):
                thresholds.check_month(connection, place, total, quotas)
        return {sums.PUT: [sums.row(place, total) for place, total in totals.items()]}
