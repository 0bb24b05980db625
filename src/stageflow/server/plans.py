"""Plans as the server applies them: a host's own, with no gap left unbounded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Final

from stageflow.config import Config, ConfigError, Plan
from stageflow.metering.meters import BUILTIN_COUNTERS, COST, Exact
from stageflow.metering.prices import read_counts
from stageflow.policy import Policy

DEFAULT_COUNTERS: Final = {"seconds": 300, "steps": 100_000}
DEFAULT_GAUGES: Final = {"concurrency": 16, "frame_bytes": 4_000_000, "expression_cost": 200_000}
JOURNAL_BYTES: Final = "journal_bytes"
STORED_BYTES: Final = "stored_bytes"

OPEN_TENANT: Final = "(open)"
"""Whoever calls an open server without a token. No token can be made for this name."""


class Ceilings:
    """What bounds all of a tenant's runs together. Amounts are as `prices.counted` gives them."""

    def __init__(self, monthly: Mapping[str, float], prepaid: bool) -> None:
        self.quotas = read_counts(monthly)
        self.prepaid = prepaid
        self.meters = frozenset({*monthly, COST} if prepaid else monthly)

    def left(self, meter: str, spent: Exact, credit: Exact) -> Exact:
        """Of one of `meters`, after what the month has `spent` of it."""
        if meter not in self.quotas:
            return credit
        left = self.quotas[meter] - spent
        return min(left, credit) if self.prepaid and meter == COST else left


@dataclass(frozen=True, eq=False)
class ServedPlan:
    """A `Plan`, with these defaults where it is silent."""

    name: str
    policy: Policy
    max_running: int = 8
    max_queued: int = 1_000
    monthly: Mapping[str, float] = field(default_factory=dict)
    max_journal_bytes: int = 64_000_000
    max_waiting: int = 10_000
    max_stored_bytes: int = 1_000_000_000
    max_memory_bytes: int = 192_000_000
    max_triggers: int = 20
    min_trigger_seconds: int = 60
    public: bool = False
    prepaid: bool = False
    is_offered: bool = True
    """False for the stand-in of a plan that the configuration does not have."""

    @cached_property
    def flat_limits(self) -> dict[str, float]:
        """The limits under the names that a run's meters have."""
        limits = self.policy.limits
        return {**limits.counters, **{f"peak_{name}": n for name, n in limits.gauges.items()}}

    @cached_property
    def ceilings(self) -> Ceilings:
        return Ceilings(self.monthly, self.prepaid)

    @cached_property
    def built_in_prices(self) -> dict[str, str]:
        prices = self.policy.limits.price_list.texts
        return {meter: prices[meter] for meter in BUILTIN_COUNTERS & prices.keys()}

    def to_dict(self) -> dict[str, Any]:
        """In the keys of the configuration."""
        return Plan(**{each.name: getattr(self, each.name) for each in fields(Plan)}).to_dict()


NO_PLAN: Final = ServedPlan("", Policy(allow_cycles=True), is_offered=False)
"""Bounds what is done for nobody, or for a tenant that is gone."""


def withdrawn_plan(name: str) -> ServedPlan:
    """Stands in for a plan that is not offered, while one of its runs is ended."""
    return replace(NO_PLAN, name=name, max_running=0, max_queued=0)


def with_a_plan(config: Config) -> Config:
    """`config` as it is served. With no configuration at all, that is one open plan."""
    if config.plans:
        return config
    if config.path is not None:
        raise ConfigError(f"{config.path}: the server needs a plan; add a [plans.NAME] table")
    return replace(config, plans={"open": Plan(Policy())}, open_plan="open")


def served_plans(config: Config) -> dict[str, ServedPlan]:
    return {name: served(name, plan) for name, plan in config.plans.items()}


def served(name: str, plan: Plan) -> ServedPlan:
    limits = replace(
        plan.policy.limits,
        counters={**DEFAULT_COUNTERS, **plan.policy.limits.counters},
        gauges={**DEFAULT_GAUGES, **plan.policy.limits.gauges},
    )
    given = {key: value for key, value in vars(plan).items() if value is not None}
    return ServedPlan(name, **{**given, "policy": replace(plan.policy, limits=limits)})
