"""Plans, and the two ways to derive one from another: `extends`, and a tenant's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from typing import Any, Final

from stageflow.config.errors import ConfigError, no_such_plan
from stageflow.config.table import Table
from stageflow.metering.meters import COST, GAUGES
from stageflow.metering.prices import read_ceiling
from stageflow.policy import Policy, read_prices

_POLICY_KEYS: Final = tuple(each.name for each in fields(Policy))
_LEAST: Final = {
    "max_running": 1,
    "max_queued": 0,
    "max_waiting": 1,
    "max_journal_bytes": 1,
    "max_stored_bytes": 1,
    "max_memory_bytes": 1_000_000,
    "max_triggers": 0,
    "min_trigger_seconds": 1,
}
"""The bounds that are whole numbers, and the least that each may be."""
_KEYS: Final = (*_POLICY_KEYS, *_LEAST, "monthly", "prices", "prepaid")


@dataclass(frozen=True)
class Plan:
    """What a tenant on this plan may run, and how much of it."""

    policy: Policy
    max_running: int | None = None
    """A tenant's runs at once; more queue."""
    max_queued: int | None = None
    """A tenant's runs in the queue; more are refused."""
    monthly: Mapping[str, float] = field(default_factory=dict)
    """A tenant's quota on each counter, for a UTC month."""
    max_journal_bytes: int | None = None
    """What one run may store so as to go on after a wait or a crash."""
    max_waiting: int | None = None
    """A tenant's runs that wait for an answer or a time."""
    max_stored_bytes: int | None = None
    """What a tenant's runs may keep in the database, together."""
    max_memory_bytes: int | None = None
    """What a tenant's requests and runs may hold in one process, together."""
    max_triggers: int | None = None
    min_trigger_seconds: int | None = None
    """The least time between two ticks of a schedule."""
    public: bool = False
    """Whether tenants on other plans may see this one."""
    prepaid: bool = False
    """Whether a stage starts only if its price fits the tenant's credit."""

    @property
    def limits_cost(self) -> bool:
        return self.prepaid or COST in self.monthly or COST in self.policy.limits.counters

    def to_dict(self) -> dict[str, Any]:
        """The keys that another plan inherits, and that a tenant's overrides can change."""
        bounds = {key: getattr(self, key) for key in _LEAST}
        policy = self.policy.to_dict()
        money = {"prices": policy["limits"].pop("prices", {}), "prepaid": self.prepaid}
        return {**policy, **bounds, "monthly": dict(self.monthly), **money}

    def overridden(self, overrides: dict[str, Any]) -> "Plan":
        """This plan with `overrides` merged over it, key by key. `None` unsets a key."""
        table = Table(overrides, "overrides.")
        table.only(*_KEYS)
        return _plan(table, self.to_dict())

    def meter_tables(self, place: str) -> dict[str, Mapping[str, object]]:
        """The tables whose keys are meters, under their places in the plan at `place`."""
        return {
            f"{place}.limits.counters": self.policy.limits.counters,
            f"{place}.monthly": self.monthly,
            f"{place}.prices": self.policy.limits.prices,
        }


def read_plans(
    listed: Table, prices: Mapping[str, Decimal], models: list[str] | None
) -> dict[str, Plan]:
    """`prices` is the host's list, over which a plan's own go.

    A plan that lists no models has the host's `models`, so that validation refuses any other name.
    """
    hosts = {"prices": dict(prices), "models": models}
    plans: dict[str, Plan] = {}

    def read(name: str, heirs: tuple[str, ...]) -> Plan:
        if name not in plans:
            table, line = listed.table(name), (*heirs, name)
            table.only(*_KEYS, "extends", "public")
            parent = table.text("extends")
            if parent is not None and parent not in listed.values:
                raise table.error("extends", no_such_plan(parent, listed.values))
            if parent in line:
                raise table.error("extends", f"a circle: {' extends '.join([*line, parent])}")
            base = hosts if parent is None else read(parent, line).to_dict()
            plans[name] = _plan(table, base)
        return plans[name]

    return {name: read(name, ()) for name in listed.values}


def _plan(table: Table, base: dict[str, Any]) -> Plan:
    if isinstance(limits := table.values.get("limits"), dict) and "prices" in limits:
        raise table.error("limits.prices", "this table belongs beside `limits`, not in it")
    table = Table(_merged(base, table.values), table.place)
    prices = read_price_table(table.table("prices"))
    try:
        policy = Policy.from_dict({k: v for k, v in table.values.items() if k in _POLICY_KEYS})
    except (TypeError, ValueError, OverflowError) as error:
        raise ConfigError(f"{table.place.rstrip('.')}: {error}") from None
    return Plan(
        replace(policy, limits=replace(policy.limits, prices=prices)),
        prepaid=bool(table.get("prepaid", (bool,), "true or false")),
        monthly=_quotas(table.table("monthly")),
        public=bool(table.get("public", (bool,), "true or false")),
        **{key: table.number(key, least, whole=True) for key, least in _LEAST.items()},
    )


def _merged(base: Any, changes: dict[str, Any]) -> dict[str, Any]:
    """A JSON merge patch, as in RFC 7396."""
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value) if isinstance(value, dict) else value
    return merged


def _quotas(table: Table) -> dict[str, float]:
    for meter in table.values:
        if meter in GAUGES:
            raise table.error(meter, "this is a gauge, and only a counter adds up over a month")
    return {meter: _quota(table, meter) for meter in table.values}


def _quota(table: Table, meter: str) -> Any:
    if meter != COST or not isinstance(text := table.values[meter], str):
        return table.number(meter, 0)
    try:
        return read_ceiling(table.place + meter, text)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def read_price_table(table: Table) -> Mapping[str, Decimal]:
    prices: dict[str, Decimal] = {}
    for meter in table.values:
        price = table.get(meter, (str, Decimal), 'a decimal in quotes, such as "0.002"')
        try:
            prices |= read_prices({meter: price})
        except ValueError as error:
            raise table.error(meter, str(error).removeprefix(f"prices.{meter}: ")) from None
    return prices
