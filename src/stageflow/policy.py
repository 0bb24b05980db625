"""What a host lets a graph be made of, and how much one run may use."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from math import inf
from typing import Any, Self

from stageflow.metering.meters import (
    BUILTIN_COUNTERS,
    COST,
    ENGINE_NAMES,
    GAUGES,
    Amount,
    is_number,
    plain_number,
)
from stageflow.metering.prices import PriceList, money_text, price_list, read_ceiling, read_money
from stageflow.phrases import Phrase
from stageflow.values import ReadOnlyDict, type_name


@dataclass(frozen=True, init=False)
class Limits:
    """How much one run may use. What is absent, or infinite, is not limited."""

    counters: Mapping[str, Amount]
    """Ceilings on totals: `steps`, `iterations`, `seconds`, `cost` and the host's own units."""
    gauges: Mapping[str, Amount]
    """Ceilings on `concurrency`, `depth`, `frame_bytes` and `expression_cost`."""
    max_retries: int | None
    """The most attempts at one node, the first included."""
    max_delay_seconds: Amount | None
    """The longest pause between two attempts."""
    max_sleep_seconds: Amount | None
    """The longest pause of a `sleep` node."""
    prices: Mapping[str, Decimal]
    """What one unit of each counter adds to `cost`."""

    def __init__(
        self,
        counters: Mapping[str, float | str | Decimal] | None = None,
        gauges: Mapping[str, float] | None = None,
        max_retries: int | None = None,
        max_delay_seconds: float | None = None,
        max_sleep_seconds: float | None = None,
        prices: Mapping[str, str | int | Decimal] | None = None,
    ) -> None:
        vars(self).update(
            counters=_ceilings("counters", counters),
            gauges=_ceilings("gauges", gauges),
            max_retries=_optional_ceiling("max_retries", max_retries),
            max_delay_seconds=_optional_ceiling("max_delay_seconds", max_delay_seconds),
            max_sleep_seconds=_optional_ceiling("max_sleep_seconds", max_sleep_seconds),
            prices=read_prices(prices),
        )

    @cached_property
    def price_list(self) -> PriceList:
        return price_list(self.prices)

    def __hash__(self) -> int:
        return hash((frozenset(self.counters.items()), frozenset(self.gauges.items())))

    def sleep_refusal(self, seconds: float) -> str | None:
        """Why a sleep is too long, in the words that validation and the run both use."""
        allowed = self.max_sleep_seconds
        if allowed is None or seconds <= allowed:
            return None
        return str(Phrase("sleep_exceeded", seconds=seconds, limit=allowed))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        _require_known("limits", "key", _mapping("limits", data), [f.name for f in fields(cls)])
        return cls(**data)

    def to_dict(self) -> dict[str, Any]:
        data = {each.name: getattr(self, each.name) for each in fields(self)}
        prices = {meter: money_text(price) for meter, price in data.pop("prices").items()}
        data |= {"counters": dict(self.counters), "gauges": dict(self.gauges)}
        return data | {"prices": prices} if prices else data


@dataclass(frozen=True, init=False)
class Policy:
    """What a graph may be made of. `None` allows everything, and an empty set nothing."""

    stages: frozenset[str] | None
    node_types: frozenset[str] | None
    allow_cycles: bool
    """Whether a road may come back on itself."""
    limits: Limits
    models: frozenset[str] | None
    """The named models that a call may ask for."""

    def __init__(
        self,
        stages: Iterable[str] | None = None,
        node_types: Iterable[str] | None = None,
        allow_cycles: bool = False,
        limits: Limits | None = None,
        models: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(allow_cycles, bool):
            raise TypeError(f"allow_cycles must be true or false, not {allow_cycles!r}")
        if not isinstance(limits, Limits | None):
            raise TypeError(f"limits must be a Limits, not {type_name(limits)}")
        vars(self).update(
            stages=_names("stages", stages),
            node_types=_names("node_types", node_types),
            allow_cycles=allow_cycles,
            limits=limits or Limits(),
            models=_names("models", models),
        )

    def allows_stage(self, name: str) -> bool:
        return self.stages is None or name in self.stages

    def allows_node_type(self, node_type: str) -> bool:
        return self.node_types is None or node_type in self.node_types

    def refusal(self, node_type: str, stage: str | None = None) -> str | None:
        """Why a node is not allowed, in the words that validation and the run both use."""
        if not self.allows_node_type(node_type):
            return str(Phrase("node_type_not_allowed", type=node_type))
        if stage is not None and not self.allows_stage(stage):
            return str(Phrase("stage_not_allowed", stage=stage))
        return None

    def model_refusal(self, name: str) -> str | None:
        """Why a named model is not allowed, in the words that validation and the run both use."""
        if self.models is None or name in self.models:
            return None
        return str(Phrase("model_not_allowed", model=name))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Read a plan as a file holds it. A misspelt key or node type is a `ValueError`."""
        from stageflow.document import NODE_CLASSES  # here, since that module loads msgspec

        _require_known("policy", "key", _mapping("a policy", data), [f.name for f in fields(cls)])
        limits = data.get("limits")
        policy = cls(**{**data, "limits": None if limits is None else Limits.from_dict(limits)})
        _require_known("node_types", "node type", sorted(policy.node_types or ()), NODE_CLASSES)
        return policy

    def to_dict(self) -> dict[str, Any]:
        return {
            "stages": None if self.stages is None else sorted(self.stages),
            "node_types": None if self.node_types is None else sorted(self.node_types),
            "models": None if self.models is None else sorted(self.models),
            "allow_cycles": self.allow_cycles,
            "limits": self.limits.to_dict(),
        }


def _names(place: str, names: Any) -> frozenset[str] | None:
    if names is None:
        return None
    if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
        raise TypeError(f"{place} must be a set or a list of names, not {names!r}")
    listed = list(names)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"{place} must hold names, not {name!r}")
    return frozenset(listed)


def _ceilings(kind: str, given: Any) -> Mapping[str, Amount]:
    ceilings = {}
    for meter, limit in _mapping(kind, {} if given is None else given).items():
        _require_kind(kind, meter)
        is_money = meter == COST and isinstance(limit, (str, Decimal))
        ceiling = (read_ceiling if is_money else _ceiling)(f"{kind}.{meter}", limit)
        if ceiling is not None:
            ceilings[meter] = ceiling
    return ReadOnlyDict(ceilings)


def read_prices(given: Any) -> Mapping[str, Decimal]:
    prices = {}
    for meter, price in _mapping("prices", {} if given is None else given).items():
        if not isinstance(meter, str):
            raise TypeError(f"prices: a meter's name must be a string, not {meter!r}")
        if meter == COST:
            raise ValueError("prices.cost: this meter is money already, and can have no price")
        if meter in ENGINE_NAMES - BUILTIN_COUNTERS:
            raise ValueError(f"prices.{meter}: only a counter can have a price")
        prices[meter] = read_money(f"prices.{meter}", price)
    return ReadOnlyDict(prices)


def _require_kind(kind: str, meter: Any) -> None:
    if not isinstance(meter, str):
        raise TypeError(f"{kind}: a meter's name must be a string, not {meter!r}")
    if kind == "gauges":
        if meter in BUILTIN_COUNTERS:
            raise ValueError(f"gauges: '{meter}' is a counter; put it under counters")
        _require_known(kind, "gauge", [meter], GAUGES)
    elif meter in GAUGES:
        raise ValueError(f"counters: '{meter}' is a gauge; put it under gauges")
    elif meter in ENGINE_NAMES - BUILTIN_COUNTERS:
        raise ValueError(f"counters: '{meter}' belongs to the engine, and nothing can charge it")


def _optional_ceiling(place: str, limit: Any) -> Amount | None:
    return None if limit is None else _ceiling(place, limit)


def _ceiling(place: str, limit: Any) -> Amount | None:
    if not is_number(limit):
        raise TypeError(f"{place} must be a number, not {limit!r}")
    least = 1 if place == "gauges.concurrency" else 0
    if not limit >= least:  # NaN fails every comparison
        raise ValueError(f"{place} must be at least {least}, not {limit!r}")
    if limit == inf:
        return None
    if limit % 1 and place in ("gauges.concurrency", "max_retries"):
        raise ValueError(f"{place} must be a whole number, not {limit!r}")
    return plain_number(limit)


def _mapping(place: str, value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{place} must be a mapping, not {type_name(value)}")
    return value


def _require_known(place: str, noun: str, names: Iterable[Any], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = ", ".join(sorted(known))
            raise ValueError(f"{place}: unknown {noun} {name!r}; the {noun}s are {choices}")
