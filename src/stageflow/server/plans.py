"""Plans as the server applies them: a host's own, with no gap left unbounded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, NamedTuple

from stageflow.config import Config, ConfigError, Plan
from stageflow.policy import Policy

DEFAULT_COUNTERS: Final = {"seconds": 300, "steps": 100_000}
DEFAULT_GAUGES: Final = {"concurrency": 16, "frame_bytes": 4_000_000, "expression_cost": 200_000}
DEFAULT_MAX_RUNNING: Final = 8
DEFAULT_MAX_QUEUED: Final = 1_000
DEFAULT_MAX_JOURNAL_BYTES: Final = 64_000_000
JOURNAL_BYTES: Final = "journal_bytes"

OPEN_TENANT: Final = "(open)"
"""Whoever calls an open server without a token. No token can be made for this name."""


@dataclass(frozen=True, eq=False)
class ServedPlan:
    name: str
    policy: Policy
    max_running: int
    max_queued: int
    monthly: Mapping[str, float]
    max_journal_bytes: int

    @cached_property
    def flat_limits(self) -> dict[str, float]:
        """The limits under the names that a run's meters have."""
        limits = self.policy.limits
        return {**limits.counters, **{f"peak_{name}": n for name, n in limits.gauges.items()}}


def withdrawn_plan(name: str) -> ServedPlan:
    """Stands in for a plan that is no longer offered, while one of its runs is ended."""
    return ServedPlan(name, Policy(allow_cycles=True), 0, 0, {}, DEFAULT_MAX_JOURNAL_BYTES)


class Caller(NamedTuple):
    tenant: str
    plan: ServedPlan


def with_a_plan(config: Config) -> Config:
    """`config` as it is served. With no configuration at all, that is one open plan."""
    if config.plans:
        return config
    if config.path is not None:
        raise ConfigError(f"{config.path}: the server needs a plan; add a [plans.NAME] table")
    return replace(config, plans={"open": Plan(Policy())}, open_plan="open")


def served_plans(config: Config) -> dict[str, ServedPlan]:
    return {name: _bounded(name, plan) for name, plan in config.plans.items()}


def _bounded(name: str, plan: Plan) -> ServedPlan:
    limits = replace(
        plan.policy.limits,
        counters={**DEFAULT_COUNTERS, **plan.policy.limits.counters},
        gauges={**DEFAULT_GAUGES, **plan.policy.limits.gauges},
    )
    return ServedPlan(
        name,
        replace(plan.policy, limits=limits),
        plan.max_running or DEFAULT_MAX_RUNNING,
        DEFAULT_MAX_QUEUED if plan.max_queued is None else plan.max_queued,
        plan.monthly,
        plan.max_journal_bytes or DEFAULT_MAX_JOURNAL_BYTES,
    )
