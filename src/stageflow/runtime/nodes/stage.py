"""The `stage` node: arguments in, one attempt, outputs out."""

from collections.abc import Callable, Mapping
from inspect import iscoroutinefunction
from typing import Any

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, ExpressionError, StageContractError
from stageflow.graph import document
from stageflow.metering.budget import Exact
from stageflow.metering.memory import ARGUMENTS_FACTOR, Scale
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.calls.formulas import Formula, Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import Node
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import find_stage
from stageflow.stages.spec import spec_of
from stageflow.values import MISSING, freeze, json_size


class StageNode(Node):
    def link(self, spec: document.StageNode) -> None:
        self.stage_name = spec.stage
        self.next = self.routine.node(spec.next)
        cls = find_stage(spec.stage)
        if cls is None:  # only a policy that refuses the name lets such a graph start
            return
        contract = spec_of(cls)
        constants, variables, expressions = spec.bindings()
        self.cls = cls
        self.build = _builder(cls)
        self.threaded = not iscoroutinefunction(cls.run)
        self.adjusts = any(
            "reservation" in vars(base) for base in cls.__mro__ if base is not BaseStage
        )
        self.pure = cls.pure and not (contract.reserve or self.adjusts)
        self.payload = {"stage": spec.stage}
        self.constants = contract.defaults | {k: freeze(v) for k, v in constants.items()}
        self.variables = tuple(
            (
                name,
                variable,
                contract.defaults.get(name, MISSING if name in contract.required else None),
            )
            for name, variable in variables.items()
        )
        """Each argument, its variable, and what it takes if that is unset."""
        self.formulas = {
            name: Formula.of(self, f"arguments.{name}", source)
            for name, source in expressions.items()
        }
        from_frame = [*variables, *expressions]
        self.weighed = from_frame if len(from_frame) > ARGUMENTS_FACTOR else []
        """The arguments to add up. Each fits the limit by itself, so a few need no sum."""
        self.reserve = contract.reserve
        self.estimates = [
            (meter, amount if isinstance(amount, cel.Program) else cel.compile(repr(amount)))
            for meter, amount in self.reserve.items()
            if type(amount) is not int
        ]
        """The amounts that have yet to be worked out or made exact."""
        self.outputs = Outputs(self, spec.outputs, f"stage '{spec.stage}'")

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run = road.run
        work = Attempt(road, visit, self).run(frame)
        if run.journal is not None:
            work = run.journal.stage(road, visit, self, work, frame)
        returned = await work
        if returned is None:  # skipped
            await self.commit(road, frame, {})
            return self.next
        writes = self.outputs.copy(returned, run)
        if self.outputs.formulas:
            computing = self.outputs.compute(road, frame, self.outputs.needed(returned))
            writes |= await road.compute(visit, "outputs", computing, frame)
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)
        return self.next

    def bind(self, frame: Frame) -> dict[str, Any]:
        """The arguments that need no evaluation."""
        arguments = self.constants.copy()
        for name, variable, fallback in self.variables:
            value = frame.own.get(variable, MISSING)  # most are the road's own: spare the call
            if value is MISSING and (value := frame.get(variable, fallback)) is MISSING:
                problem = f"argument '{name}' is required, and variable '{variable}' is not set"
                raise StageContractError(f"{self.name}: {problem}")
            arguments[name] = value
        return arguments

    async def weigh(
        self, road: Road, scale: Scale, arguments: Mapping[str, Any], built: int
    ) -> None:
        """Refuse arguments that multiply the frame, by naming one variable again and again."""
        size, most = 0, scale.limit * ARGUMENTS_FACTOR
        for name in self.weighed:
            size += json_size(arguments[name], most, scale.sizer)
            if size > most:
                raise BudgetExceeded("frame_bytes", most, size)
            if road.run.now() >= road.run.pace.alarm:
                await road.breathe_holding(built)

    def reservation(self, run: Run, arguments: Mapping[str, Any]) -> dict[str, Exact]:
        amounts: dict[str, Any] = self.reserve.copy()
        try:
            for meter, program in self.estimates:
                amount = amounts[meter] = program.evaluate({"args": arguments}, run.allowance)
                if type(amount) is not int or amount >> 63:
                    amounts[meter] = run.budget.check(meter, amount)
            if self.adjusts:
                asked = self.cls.reservation(run.budget.plain(amounts), arguments, run.session)
                amounts = {meter: run.budget.check(meter, asked[meter]) for meter in asked}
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
