"""Closures that evaluate arguments and call the overload that fits their types."""

from collections.abc import Sequence
from typing import Any

from stageflow.cel.cost import Code, Evaluation
from stageflow.cel.functions.table import Function


def unary(function: Function, operand: Code) -> Code:
    overloads = function.by_class

    def call(run: Evaluation) -> Any:
        a = operand(run)
        try:
            apply, metered = overloads[type(a)]
        except KeyError:
            apply, metered = function.learn(a)
        return apply(run, a) if metered else apply(a)

    return call


def binary(function: Function, left: Code, right: Code) -> Code:
    overloads = function.by_class

    def call(run: Evaluation) -> Any:
        a = left(run)
        b = right(run)
        try:
            apply, metered = overloads[type(b)][type(a)]
        except KeyError:
            apply, metered = function.learn(a, b)
        return apply(run, a, b) if metered else apply(a, b)

    return call


def with_constant(function: Function, left: Code, b: Any) -> Code:
    """`x < 0`, `x == 'low'`: most operators have a literal on the right."""
    overloads = function.by_class.setdefault(type(b), {})

    def call(run: Evaluation) -> Any:
        a = left(run)
        try:
            apply, metered = overloads[type(a)]
        except KeyError:
            apply, metered = function.learn(a, b)
        return apply(run, a, b) if metered else apply(a, b)

    return call


def general(function: Function, arguments: Sequence[Code]) -> Code:
    return lambda run: function.call(run, *[argument(run) for argument in arguments])
