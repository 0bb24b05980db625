"""What every call of one stage has in common."""

from collections.abc import Callable, Container, Mapping
from inspect import iscoroutinefunction
from typing import Any, Final

from stageflow import cel
from stageflow.exceptions import ExpressionError, StageContractError
from stageflow.metering.meters import COST, Exact
from stageflow.runtime.core.run import Run
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import find_stage
from stageflow.stages.spec import reserve_of, spec_of

ANYTHING: Final = object()
"""Where even an object of no known class would fit, there is nothing to check."""


class Callee:
    def __init__(self, name: str) -> None:
        self.name = name
        self.payload = {"stage": name}
        # A stored run may have left behind it a stage that its host has since removed.
        found = find_stage(name)
        self.is_missing = found is None
        self.cls = cls = found or BaseStage
        self.spec = spec = spec_of(cls)
        self.secrets = spec.secrets
        self.build = _builder(cls)
        self.is_threaded = not iscoroutinefunction(cls.run)
        self._adjusts = any("reservation" in vars(c) for c in cls.__mro__ if c is not BaseStage)
        self.reserves = bool(spec.reserve) or self._adjusts
        self.is_pure = cls.pure and not self.reserves
        self.is_recomputed = self.is_pure and cls.__module__.startswith("stageflow.builtins.")
        """Whether resuming runs it again. Only the engine's own code is sure to give the same."""
        self.grown_arguments: Container[str] = getattr(cls, "_grown_arguments", ())
        """Those that the stage takes as a frame holds them. It gets any other list whole."""
        gives = spec.gives
        self.any_outputs = {key for key in gives.fields if gives.plainly_fits({key: ANYTHING})}
        self._reserve: dict[str, Any] = reserve_of(cls)
        self._estimates = [
            (meter, amount if isinstance(amount, cel.Program) else cel.compile(repr(amount)))
            for meter, amount in self._reserve.items()
            if type(amount) is not int or meter == COST
        ]
        """The amounts that have yet to be worked out or made exact."""

    def reservation(self, run: Run, arguments: Mapping[str, Any], caller: str) -> dict[str, Exact]:
        amounts: dict[str, Any] = {}
        budget, allowance = run.usage.budget, run.usage.allowance
        try:
            for meter, program in self._estimates:
                amounts[meter] = program.evaluate({"args": arguments}, allowance)
            budget.make_exact(amounts)
            amounts = self._reserve | amounts
            if self._adjusts:
                amounts = dict(
                    self.cls.reservation(budget.plain(amounts), arguments, run.session())
                )
                budget.make_exact(amounts)
            return amounts
        except ExpressionError as error:
            raise StageContractError(f"{caller}: reserve.{meter}: {error}") from None
        except StageContractError as error:
            raise StageContractError(f"{caller}: reserve: {error}") from None


def _builder(cls: type[BaseStage]) -> Callable[[str, Mapping[str, Any], Any], BaseStage]:
    """A host's own constructor is promised keywords, which cost more than the rest of the call."""
    if cls.__init__ is BaseStage.__init__ and cls.__new__ is object.__new__:
        return cls
    return lambda id, arguments, session: cls(stage_id=id, arguments=arguments, session=session)
