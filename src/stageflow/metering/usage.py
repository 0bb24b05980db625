"""All the meters of one run."""

from collections.abc import Mapping
from decimal import Decimal
from math import inf
from typing import Any, Final, Protocol

from stageflow import cel
from stageflow.exceptions import BudgetExceeded
from stageflow.metering.budget import NOTHING, Budget, Ledgers
from stageflow.metering.clock import BusyClock
from stageflow.metering.engine_cost import EngineCost
from stageflow.metering.memory import ByteLimiter
from stageflow.metering.meters import BUILTIN_COUNTERS, COST, Amount, Exact
from stageflow.metering.prices import scaled_text, shown
from stageflow.metering.share import Share
from stageflow.policy import Limits

_FREE: Final = Decimal(0)


class Enforcer(Protocol):
    """What a run does when its time is up."""

    def end(self, reason: BudgetExceeded) -> None: ...
    def heed_deadline(self) -> None: ...
    def heed_ending(self) -> None: ...


class Usage:
    __slots__ = (
        "allowance",
        "budget",
        "clock",
        "engine_cost",
        "limits",
        "memory",
        "peak_depth",
        "size_limit",
    )

    def __init__(self, limits: Limits, share: Share, run: Enforcer) -> None:
        gauges = limits.gauges
        self.limits = limits
        self.budget = Budget(limits.counters, gauges.get("concurrency"), limits.price_list)
        self.clock = BusyClock(limits.counters.get("seconds", inf), run.end, share.lost_seconds)
        self.engine_cost = None
        if limits.prices and not BUILTIN_COUNTERS.isdisjoint(limits.prices):
            self.engine_cost = EngineCost(self.budget, self.clock, COST in limits.counters)
        self.size_limit = gauges.get("frame_bytes", inf)
        self.memory = None
        if limits.counters or gauges or type(share) is not Share:
            self.memory = ByteLimiter(self.size_limit, run.heed_deadline, share.add_bytes)
        dearest = gauges.get("expression_cost", cel.DEFAULT_LIMIT)
        self.allowance = cel.Allowance(dearest, run.heed_ending)
        self.peak_depth = 0

    def report(self) -> dict[str, Amount]:
        """Each counter that moved, `seconds`, and the peaks of the limited gauges."""
        meters = self.budget.counters()
        meters["seconds"] = seconds = self.clock.whole_microseconds
        if self.engine_cost is not None and (cost := self._cost_after(seconds)):
            meters[COST] = shown(COST, cost)
        return self._with_peaks(meters)

    def own_meters(self) -> dict[str, Amount]:
        """The part of `report` that the engine counts, and no stage can charge."""
        budget = self.budget
        counts = ("steps", budget.steps), ("iterations", int(budget.accounts["iterations"].spent))
        meters: dict[str, Amount] = {meter: count for meter, count in counts if count}
        meters["seconds"] = self.clock.whole_microseconds
        return self._with_peaks(meters)

    def _with_peaks(self, meters: dict[str, Amount]) -> dict[str, Amount]:
        gauges = self.limits.gauges
        if "concurrency" in gauges:
            meters["peak_concurrency"] = self.budget.peak_running
        if "depth" in gauges or self.peak_depth:
            meters["peak_depth"] = self.peak_depth
        if self.memory is not None and "frame_bytes" in gauges:
            meters["peak_frame_bytes"] = self.memory.peak
        if "expression_cost" in gauges:
            meters["peak_expression_cost"] = self.allowance.peak
        return meters

    def cost(self) -> Decimal:
        """`report()["cost"]`, exactly."""
        if COST not in self.budget.accounts:
            return _FREE
        return Decimal(scaled_text(self._cost_after(self.clock.whole_microseconds)))

    def _cost_after(self, seconds: float) -> Exact:
        owed = 0 if self.engine_cost is None else self.engine_cost.owed(seconds)
        return self.budget.accounts[COST].spent + owed

    def spent_by_stages(self) -> dict[str, Exact]:
        spent = self.budget.accounts.spent_by_stages()
        if self.engine_cost is not None and self.engine_cost.paid:
            spent[COST] -= self.engine_cost.paid
        return spent

    def pay_for_step(self) -> None:
        """Count a step, and pay its price; or refuse it."""
        budget = self.budget
        if budget.steps + 1 > budget.max_steps:
            raise BudgetExceeded("steps", budget.max_steps, budget.steps + 1)
        if self.engine_cost is not None:
            self.engine_cost.pay("steps", 1)
        budget.steps += 1

    def restore(self, meters: Mapping[str, Any], cost: Exact) -> None:
        """Take up the engine's own meters, and their `cost`, where an earlier segment left them."""
        if cost and self.engine_cost is None:
            self.engine_cost = EngineCost(self.budget, self.clock, False)
        if self.engine_cost is not None:
            self.engine_cost.restore(cost, meters.get("seconds", 0))
        self.budget.steps = meters.get("steps", 0)
        self.budget.accounts.record({"iterations": meters.get("iterations", 0)})
        self.clock.banked = meters.get("seconds", 0)
        self.budget.peak_running = meters.get("peak_concurrency", 0)
        self.allowance.peak = meters.get("peak_expression_cost", 0)
        self.peak_depth = meters.get("peak_depth", 0)
        if self.memory is not None:  # a frame under the peak is not checked again
            self.memory.peak = int(min(meters.get("peak_frame_bytes", 0), self.size_limit))

    def remaining(
        self, meter: str, ledgers: Ledgers = (), held: Mapping[str, Exact] = NOTHING
    ) -> Amount | None:
        """What is neither spent nor held of a counter; `None` if it is not limited."""
        if meter == "seconds" and self.clock.limit != inf:
            return max(0.0, self.clock.limit - self.clock.seconds)
        return self.budget.remaining(meter, ledgers or (self.budget.accounts,), held)


class BudgetView:
    """`session.budget`: a run's limits and meters, to read."""

    def __init__(self, usage: Usage) -> None:
        self.limits = usage.limits
        self.report = usage.report
        self.remaining = usage.remaining
