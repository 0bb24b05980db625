"""What each tenant has on the server, in one row, so that every bound is checked in constant time.

The row is also the tenant's lock: whoever changes a run, the ledger or a hold takes it first.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.metering.meters import Exact
from stageflow.metering.prices import counted
from stageflow.server.db.runs import Footprint
from stageflow.server.db.tables import loads
from stageflow.server.jsontext import dump, parse_object
from stageflow.storage.statements import Insert, Statement, among_ids, insert

Amounts = dict[str, int | float | str]
"""As `prices.written` gives them."""


class Load(Struct):
    tenant: str
    working: int = 0
    queued: int = 0
    waiting: int = 0
    size: int = 0
    called: float | None = None
    """When a worker was last asked to come for the tenant's queued runs, if none has since."""
    credit: str = "0"
    """The balance: all top-ups, less the cost of the ledger's prepaid rows."""
    last_top_up: str = "0"
    leases: dict[str, Amounts] = {}
    """The parts of the quotas and the credit that are set aside, for a worker or a crashed run."""
    held: dict[str, Amounts] = {}
    """How much of each lease the stages in flight have reserved."""

    def count(self, footprint: Footprint, sign: int = 1) -> None:
        if footprint.phase != "ended":
            setattr(self, footprint.phase, getattr(self, footprint.phase) + sign)
        self.size += sign * footprint.size

    def set_aside(self, holder: str, lease: Amounts, held: Amounts) -> None:
        for table, amounts in ((self.leases, lease), (self.held, held)):
            table[holder] = {meter: amount for meter, amount in amounts.items() if amount}
            if not table[holder]:
                del table[holder]

    def to_row(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"leases": dump(self.leases), "held": dump(self.held)}


def is_run(holder: str) -> bool:
    """Whether a lease is a crashed run's. A worker's name has dashes."""
    return holder.isalnum()


def total_of(table: Mapping[str, Amounts], meter: str) -> Exact:
    """Over all the holders of `leases` or `held`."""
    return sum(counted(meter, amounts[meter]) for amounts in table.values() if meter in amounts)


_ADD = Insert(loads, "ON CONFLICT DO NOTHING")
_SOME = loads.select().where(among_ids(loads.c.tenant))
_READ = Statement(_SOME)
# In one order, so that no two transactions deadlock.
_LOCK = Statement(_SOME.order_by(loads.c.tenant).with_for_update())
_WITH_A_LINE = Statement("SELECT tenant, working, called FROM stageflow_loads WHERE queued > 0")
_LEASED_TO = Statement("SELECT tenant FROM stageflow_loads WHERE leases LIKE :pattern")


def lock(connection: sa.Connection, tenants: Collection[str]) -> dict[str, Load]:
    found = _loads(_LOCK.execute(connection, list(tenants)).fetchall()) if tenants else {}
    if new := sorted(set(tenants) - found.keys()):
        insert(connection, {_ADD: [Load(tenant).to_row() for tenant in new]})
        found |= _loads(_LOCK.execute(connection, new).fetchall())
    return found


def read(connection: sa.Connection, tenant: str) -> Load:
    return _loads(_READ.execute(connection, [tenant]).fetchall()).get(tenant) or Load(tenant)


def with_a_line(connection: sa.Connection) -> list[tuple[str, int, float | None]]:
    """`tenant`, `working` and `called` of each tenant that has queued runs."""
    return list(_WITH_A_LINE.execute(connection).fetchall())


def leased_to(connection: sa.Connection, holder: str) -> list[str]:
    rows = _LEASED_TO.execute(connection, pattern=f"%{dump(holder)}%").fetchall()
    return [tenant for (tenant,) in rows]


def _loads(rows: Sequence[Any]) -> dict[str, Load]:
    # Leases that cannot be read are dropped. Each worker writes its own again.
    return {
        row[0]: Load(*row[:-2], *[parse_object(text) or {} for text in row[-2:]]) for row in rows
    }
