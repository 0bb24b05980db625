"""A stage, with where its arguments come from and which of its outputs are wanted."""

from collections.abc import Callable, Container, Mapping
from inspect import iscoroutinefunction
from typing import Any

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, ExpressionError, StageContractError
from stageflow.metering.memory import ARGUMENTS_FACTOR, ByteLimiter
from stageflow.metering.meters import COST, Exact
from stageflow.runtime.calls.formulas import Formula, Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import find_stage
from stageflow.stages.spec import reserve_of, spec_of
from stageflow.values import MISSING, GrownList, freeze, json_size


class StageCall:
    """Any node can make one, and have its run `invoke` it. `name` is how errors name it."""

    def __init__(
        self,
        name: str,
        stage_name: str,
        constants: Mapping[str, Any],
        variables: Mapping[str, str],
        formulas: Mapping[str, Formula],
        outputs: Outputs,
    ) -> None:
        self.name = name
        self.stage_name = stage_name
        self.title = f"{name}: {stage_name}"
        self.payload = {"stage": stage_name}
        self.formulas = formulas
        self.needed = outputs.needed
        self.variables: Mapping[str, str] = outputs.fields
        """The variable that each output is bound for."""

        # A stored run may have left behind it a stage that its host has since removed.
        found = find_stage(stage_name)
        self.is_missing = found is None
        self.cls = cls = found or BaseStage
        self.spec = spec = spec_of(cls)
        self.secrets = spec.secrets
        self.build = _builder(cls)
        self.is_threaded = not iscoroutinefunction(cls.run)
        self.is_repeatable = cls.repeatable
        self._adjusts = any("reservation" in vars(c) for c in cls.__mro__ if c is not BaseStage)
        self.reserves = bool(spec.reserve) or self._adjusts
        self.is_pure = cls.pure and not self.reserves
        self.is_recomputed = self.is_pure and cls.__module__.startswith("stageflow.builtins.")
        """Whether resuming runs it again. Only the engine's own code is sure to give the same."""

        self.grown_arguments: Container[str] = getattr(cls, "_grown_arguments", ())
        """Those that the stage takes as a frame holds them. It gets any other list whole."""
        for key, formula in formulas.items():
            formula.is_held = key in self.grown_arguments

        self._constants = spec.defaults | {key: freeze(value) for key, value in constants.items()}
        self._sources = tuple(
            (key, variable, spec.defaults.get(key, MISSING if key in spec.required else None))
            for key, variable in variables.items()
        )
        """Each argument, its variable, and what it takes if that is unset."""
        from_frame = [*variables, *formulas]
        # Where even an object of no known class would fit, there is nothing to check.
        anything = object()
        self.checks_arguments = not spec.takes.plainly_fits(
            self._constants | dict.fromkeys(from_frame, anything)
        )
        self.any_outputs = {
            key for key in outputs.fields if spec.gives.plainly_fits({key: anything})
        }
        self.weighed = from_frame if len(from_frame) > ARGUMENTS_FACTOR else []
        """The arguments to add up. Each fits the limit by itself, so a few need no sum."""
        self.computes = bool(formulas or self.weighed)
        self._reserve: dict[str, Any] = reserve_of(cls)
        self._estimates = [
            (meter, amount if isinstance(amount, cel.Program) else cel.compile(repr(amount)))
            for meter, amount in self._reserve.items()
            if type(amount) is not int or meter == COST
        ]
        """The amounts that have yet to be worked out or made exact."""

    def bind(self, frame: Frame) -> dict[str, Any]:
        """The arguments that need no evaluation."""
        arguments = self._constants.copy()
        for name, variable, fallback in self._sources:
            value = frame.own.get(variable, MISSING)  # most are the road's own: spare the call
            if value is MISSING and (value := frame.find(variable)) is MISSING:
                if (value := fallback) is MISSING:
                    problem = f"argument '{name}' is required, and variable '{variable}' is not set"
                    raise StageContractError(f"{self.name}: {problem}")
            elif type(value) is GrownList and name not in self.grown_arguments:
                value = value.whole()
            arguments[name] = value
        return arguments

    async def weigh(self, road: Road, memory: ByteLimiter, arguments: Mapping[str, Any]) -> None:
        """Refuse arguments that multiply the frame, by naming one variable again and again."""
        size, most = 0, memory.limit * ARGUMENTS_FACTOR
        for name in self.weighed:
            size += json_size(arguments[name], most, memory.sizer)
            if size > most:
                raise BudgetExceeded("frame_bytes", most, size)
            if road.run.now() >= road.run.slicer.check_at:
                await road.yield_if_due()

    def reservation(self, run: Run, arguments: Mapping[str, Any]) -> dict[str, Exact]:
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
            raise StageContractError(f"{self.name}: reserve.{meter}: {error}") from None
        except StageContractError as error:
            raise StageContractError(f"{self.name}: reserve: {error}") from None


def _builder(cls: type[BaseStage]) -> Callable[[str, Mapping[str, Any], Any], BaseStage]:
    """A host's own constructor is promised keywords, which cost more than the rest of the call."""
    if cls.__init__ is BaseStage.__init__ and cls.__new__ is object.__new__:
        return cls
    return lambda id, arguments, session: cls(stage_id=id, arguments=arguments, session=session)
