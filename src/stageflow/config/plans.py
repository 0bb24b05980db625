"""Plans, and the two ways to derive one from another: `extends`, and a tenant's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Final

from stageflow.config.errors import ConfigError, no_such_plan
from stageflow.config.table import Table
from stageflow.metering.meters import GAUGES
from stageflow.policy import Policy

_POLICY_KEYS: Final = tuple(each.name for each in fields(Policy))
_LEAST: Final = {
    "max_running": 1,
    "max_queued": 0,
    "max_waiting": 1,
    "max_journal_bytes": 1,
    "max_stored_bytes": 1,
    "max_memory_bytes": 1_000_000,
}
"""The bounds that are whole numbers, and the least that each may be."""
_KEYS: Final = (*_POLICY_KEYS, *_LEAST, "monthly")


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
    public: bool = False
    """Whether tenants on other plans may see this one."""

    def to_dict(self) -> dict[str, Any]:
        """The keys that another plan inherits, and that a tenant's overrides can change."""
        bounds = {key: getattr(self, key) for key in _LEAST}
        return {**self.policy.to_dict(), **bounds, "monthly": dict(self.monthly)}

    def overridden(self, overrides: dict[str, Any]) -> "Plan":
        """This plan with `overrides` merged over it, key by key. `None` unsets a key."""
        table = Table(overrides, "overrides.")
        table.only(*_KEYS)
        return _plan(table, self)

    def meter_tables(self, place: str) -> dict[str, Mapping[str, object]]:
        """The tables whose keys are meters, under their places in the plan at `place`."""
        counters = self.policy.limits.counters
        return {f"{place}.limits.counters": counters, f"{place}.monthly": self.monthly}


def read_plans(listed: Table) -> dict[str, Plan]:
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
            plans[name] = _plan(table, None if parent is None else read(parent, line))
        return plans[name]

    return {name: read(name, ()) for name in listed.values}


def _plan(table: Table, base: Plan | None) -> Plan:
    if base is not None:
        table = Table(_merged(base.to_dict(), table.values), table.place)
    try:
        policy = Policy.from_dict({k: v for k, v in table.values.items() if k in _POLICY_KEYS})
    except (TypeError, ValueError, OverflowError) as error:
        raise ConfigError(f"{table.place.rstrip('.')}: {error}") from None
    return Plan(
        policy,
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
    return {meter: table.number(meter, 0) for meter in table.values}
