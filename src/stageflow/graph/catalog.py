"""The registry as one policy may see it. Everything static reads stages through here."""

from dataclasses import dataclass

from stageflow.document import EXPRESSION
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.policy import Policy
from stageflow.stages.models import ModelChoice
from stageflow.stages.registry import find_stage, get_stages
from stageflow.stages.spec import StageSpec, spec_of
from stageflow.values.lazy import cached_property


@dataclass(frozen=True, slots=True)
class Listing:
    """What is known of a stage's name. Of a stage outside the policy, that is nothing."""

    missing: bool = False
    spec: StageSpec | None = None
    argument_keys: frozenset[str] | None = None
    """Each argument's name, with and without `.$`; None if any is allowed."""
    outputs: frozenset[str] | None = None
    """None if any is allowed."""
    skipable: bool = False
    model_choice: ModelChoice | None = None


class Catalog(dict[str, Listing]):
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def __missing__(self, name: str) -> Listing:
        listing = self[name] = self._look_up(name)
        return listing

    @cached_property
    def names(self) -> list[str]:
        return sorted(name for name in get_stages() if self._allows(name))

    @cached_property
    def meters(self) -> set[str]:
        """Those of the stages that the policy limits, or that an allowed stage reserves."""
        specs = (self[name].spec for name in self.names)
        reserved = {meter for spec in specs if spec for meter in spec.reserve}
        return {"cost", *reserved, *self.policy.limits.counters} - ENGINE_NAMES

    def _allows(self, name: str) -> bool:
        callers = self.policy.allows_node_type("stage") or self.policy.allows_node_type("agent")
        return callers and self.policy.allows_stage(name)

    def _look_up(self, name: str) -> Listing:
        if not self._allows(name):
            return Listing()
        stage = find_stage(name)
        if stage is None:
            return Listing(missing=True)
        spec = spec_of(stage)
        outputs = None if spec.outputs is None or "*" in spec.outputs else frozenset(spec.outputs)
        choice = getattr(stage, "model_choice", None)
        keys = None
        if spec.arguments is not None and "*" not in spec.arguments:
            keys = frozenset(name + end for name in spec.arguments for end in ("", EXPRESSION))
        return Listing(False, spec, keys, outputs, stage.skipable, choice)
