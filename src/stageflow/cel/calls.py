"""Code that evaluates arguments and calls the overload that fits their types."""

from collections.abc import Sequence
from typing import Any

from stageflow.cel.access import Operation
from stageflow.cel.cost import Code, Evaluation
from stageflow.cel.functions.table import Function


class Unary(Operation):
    function: Function
    operand: Code

    def call(self, run: Evaluation) -> Any:
        operand = self.operand
        a = operand(run)
        try:
            apply, metered = self.function.by_class[type(a)]
        except KeyError:
            apply, metered = self.function.learn(a)
        return apply(run, a) if metered else apply(a)


class Binary(Operation):
    function: Function
    left: Code
    right: Code

    def call(self, run: Evaluation) -> Any:
        left, right = self.left, self.right
        a = left(run)
        b = right(run)
        try:
            apply, metered = self.function.by_class[type(b)][type(a)]
        except KeyError:
            apply, metered = self.function.learn(a, b)
        return apply(run, a, b) if metered else apply(a, b)


class WithConstant(Operation):
    """`x < 0`, `x == 'low'`: most operators have a literal on the right."""

    function: Function
    overloads: dict[type, Any]
    left: Code
    right: Any

    def call(self, run: Evaluation) -> Any:
        left, b = self.left, self.right
        a = left(run)
        try:
            apply, metered = self.overloads[type(a)]
        except KeyError:
            apply, metered = self.function.learn(a, b)
        return apply(run, a, b) if metered else apply(a, b)


def with_constant(function: Function, left: Code, b: Any) -> Code:
    return WithConstant(function, function.by_class.setdefault(type(b), {}), left, b).call


def general(function: Function, arguments: Sequence[Code]) -> Code:
    if len(arguments) == 1:
        return Unary(function, arguments[0]).call
    return lambda run: function.call(run, *[argument(run) for argument in arguments])
