"""A stage, with where its arguments come from and which of its outputs are wanted."""

from collections.abc import Mapping
from typing import Any

from stageflow.exceptions import BudgetExceeded, StageContractError
from stageflow.metering.memory import ARGUMENTS_FACTOR
from stageflow.runtime.calls.callee import ANYTHING, Callee
from stageflow.runtime.calls.formulas import Formula, Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.values import MISSING, GrownList, freeze, json_size


class StageCall:
    """Any node can make one, and have its run `invoke` it. `name` is how errors name it."""

    def __init__(
        self,
        name: str,
        callee: Callee,
        constants: Mapping[str, Any],
        variables: Mapping[str, str],
        formulas: Mapping[str, Formula],
        outputs: Outputs,
    ) -> None:
        self.name = name
        self.callee = callee
        self.stage_name = callee.name
        self.is_pure, self.is_recomputed = callee.is_pure, callee.is_recomputed
        self.is_repeatable = callee.cls.repeatable
        self.formulas = formulas
        self.needed = outputs.needed
        self.variables: Mapping[str, str] = outputs.fields
        """The variable that each output is bound for."""

        spec = callee.spec
        self._constants = spec.defaults.copy()
        self._sources: list[tuple[str, str, Any]] = []
        """Each argument, its variable, and what it takes if that is unset."""
        for key, value in constants.items():
            self._constants[key] = freeze(value)
        trial = self._constants.copy()
        for key, variable in variables.items():
            fallback = spec.defaults.get(key, MISSING if key in spec.required else None)
            self._sources.append((key, variable, fallback))
            trial[key] = ANYTHING
        for key, formula in formulas.items():
            formula.is_held = key in callee.grown_arguments
            trial[key] = ANYTHING
        self.checks_arguments = not spec.takes.plainly_fits(trial)
        self.any_outputs = callee.any_outputs
        if "*" in callee.any_outputs:
            self.any_outputs = self.any_outputs | (outputs.fields.keys() - spec.gives.fields)
        is_wide = len(variables) + len(formulas) > ARGUMENTS_FACTOR
        self.weighed = [*variables, *formulas] if is_wide else ()
        """The arguments to add up. Each fits the limit by itself, so a few need no sum."""
        self.computes = bool(formulas) or is_wide

    @property
    def title(self) -> str:
        return f"{self.name}: {self.stage_name}"

    def bind(self, frame: Frame) -> dict[str, Any]:
        """The arguments that need no evaluation."""
        arguments = self._constants.copy()
        for name, variable, fallback in self._sources:
            value = frame.own.get(variable, MISSING)  # most are the road's own: spare the call
            if value is MISSING and (value := frame.find(variable)) is MISSING:
                if (value := fallback) is MISSING:
                    problem = f"argument '{name}' is required, and variable '{variable}' is not set"
                    raise StageContractError(f"{self.name}: {problem}")
            elif type(value) is GrownList and name not in self.callee.grown_arguments:
                value = value.whole()
            arguments[name] = value
        return arguments

    async def weigh(self, road: Road, arguments: Mapping[str, Any]) -> None:
        """Refuse arguments that multiply the frame, by naming one variable again and again."""
        if (memory := road.run.usage.memory) is None:
            return
        size, most = 0, memory.limit * ARGUMENTS_FACTOR
        for name in self.weighed:
            size += json_size(arguments[name], most, memory.sizer)
            if size > most:
                raise BudgetExceeded("frame_bytes", most, size)
            if road.run.now() >= road.run.slicer.check_at:
                await road.yield_if_due()
