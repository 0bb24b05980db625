"""Stages that set single values."""

from math import isfinite

from stageflow.builtins.base import BuiltinStage, builtin
from stageflow.cel.datatypes import INT_MAX, INT_MIN
from stageflow.stages.spec import field


@builtin(
    "=",
    "Put a value in a variable",
    "Записывает значение в переменную",
    arguments={"value": field("any", "What to store", "Что записать")},
    outputs={"value": field("any", "The same value", "То же значение")},
)
class SetValueStage(BuiltinStage):
    category = "builtin.vars"
    _grown_arguments = ("value",)

    async def run(self) -> None:
        self.set_outputs({"value": self.arguments["value"]})


@builtin(
    "⧉",
    "Copy a value, with a fallback for null",
    "Копирует значение, заменяя null запасным",
    arguments={
        "value": field("any", "What to copy", "Что скопировать", optional=True),
        "default": field("any", "Stands in for null", "Замена для null", optional=True),
    },
    outputs={"value": field("any", "The value or its fallback", "Значение или его замена")},
)
class CopyValueStage(BuiltinStage):
    category = "builtin.vars"
    _grown_arguments = ("value",)

    async def run(self) -> None:
        value = self.arguments.get("value")
        self.set_outputs({"value": self.arguments.get("default") if value is None else value})


@builtin(
    "+",
    "Add two numbers",
    "Складывает два числа",
    arguments={
        "current": field("number", "Where to count from", "Исходное число", default=0),
        "delta": field("number", "How much to add", "Сколько прибавить", default=1),
    },
    outputs={"value": field("number", "The sum", "Сумма")},
)
class IncrementStage(BuiltinStage):
    category = "builtin.vars"

    async def run(self) -> None:
        current = self._bounded(self.arguments["current"])
        delta = self._bounded(self.arguments["delta"])
        self.set_outputs({"value": self._bounded(current + delta)})

    def _bounded(self, number: float) -> float:
        # As in CEL. A loop that adds an int to itself would otherwise grow it for ever.
        if not (INT_MIN <= number <= INT_MAX if isinstance(number, int) else isfinite(number)):
            raise self.refusal("the terms and their sum must be 64-bit ints or finite floats")
        return number
