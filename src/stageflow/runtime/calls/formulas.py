"""A node's expressions, and the mapping of a stage's outputs or an answer to variables."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Final

from stageflow import cel
from stageflow.exceptions import ExpressionError, StageOutputError
from stageflow.graph.document import EXPRESSION
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.nodes.base import Node, only
from stageflow.values import FROZEN, freeze

_LOOKUP: Final = re.compile(r"\s*vars(\.\w+)+\s*")


class Formula:
    """An expression, and the place that its errors name."""

    __slots__ = ("builds", "program", "where")

    def __init__(self, program: cel.Program, where: str) -> None:
        self.program = program
        self.where = where
        self.builds = not _LOOKUP.fullmatch(program.source)
        """False if its value is one that the frame holds anyway."""

    @classmethod
    def of(cls, node: Node, field: str, source: str) -> "Formula":
        return cls(node.routine.graph.program(source), f"{node.name}.{field}")

    def evaluate(self, allowance: cel.Allowance, bindings: Mapping[str, Any]) -> Any:
        try:
            return self.program.evaluate(bindings, allowance)
        except ExpressionError as error:
            raise ExpressionError(f"{self.where}: {error}") from None

    def value(self, run: Run, bindings: Mapping[str, Any]) -> Any:
        """The expression's value, frozen."""
        value = self.evaluate(run.allowance, bindings)
        return value if type(value) in FROZEN else freeze(value, run.size_limit)


async def evaluate_all(
    road: Road, formulas: Mapping[str, Formula], bindings: Mapping[str, Any]
) -> tuple[dict[str, Any], int]:
    """Each formula's value, and under `frame_bytes` the bytes that were built for them."""
    run, values, built = road.run, {}, 0
    for name, formula in formulas.items():
        if run.now() >= run.pace.alarm:
            await road.breathe_holding(built)
        value = values[name] = formula.value(run, bindings)
        if run.scale is not None and formula.builds:
            built += run.scale.weigh(value)
            run.scale.require_room(built)
    return values, built


class Outputs:
    def __init__(self, node: Node, mapping: Mapping[str, str], source: str) -> None:
        self._name = node.name
        self._source = source
        self.fields: dict[str, str] = {}
        """The variable that each field is copied to."""
        self.formulas: dict[str, Formula] = {}
        for key, value in mapping.items():
            if key.endswith(EXPRESSION):
                variable = key.removesuffix(EXPRESSION)
                self.formulas[variable] = Formula.of(node, f"outputs.{variable}", value)
            else:
                self.fields[key] = value
        self._pairs = tuple(self.fields.items())

    def reads(self, binding: str) -> frozenset[str] | None:
        """The keys of `output` or `vars` that the expressions read; `None` for any."""
        return _union(formula.program.fields(binding) for formula in self.formulas.values())

    @cached_property
    def _used(self) -> frozenset[str] | None:
        return _union([self.reads("output"), frozenset(self.fields)])

    def needed(self, returned: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that the node has a use for, frozen."""
        return {field: freeze(value) for field, value in only(returned, self._used).items()}

    def copy(self, returned: Mapping[str, Any], run: Run) -> dict[str, Any]:
        writes = {}
        for field, variable in self._pairs:
            try:
                value = returned[field]
            except KeyError:
                problem = f"{self._source} has no output '{field}'"
                if returned is EMPTY:
                    problem += " (it never called set_outputs; what `run` returns is ignored)"
                raise StageOutputError(f"{self._name}: {problem}") from None
            writes[variable] = value if type(value) in FROZEN else freeze(value, run.size_limit)
        return writes

    async def compute(self, road: Road, frame: Mapping[str, Any], output: Any) -> dict[str, Any]:
        values, _ = await evaluate_all(road, self.formulas, {"vars": frame, "output": output})
        return values


def _union(sets: Iterable[frozenset[str] | None]) -> frozenset[str] | None:
    union: set[str] = set()
    for names in sets:
        if names is None:
            return None
        union |= names
    return frozenset(union)
