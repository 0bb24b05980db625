"""Code that chooses what to evaluate: logic, conditionals, bindings and optionals."""

from typing import Any

from stageflow.cel.access import Operation
from stageflow.cel.cost import ABSORBED_ERROR, Code, Evaluation
from stageflow.cel.datatypes import Optional, kind_of, native
from stageflow.cel.errors import ErrorValue
from stageflow.values import MISSING


def mismatch(run: Evaluation, user: str, wanted: str, value: Any) -> ErrorValue:
    """The error for a value that is not what `user` needs, or the error that it already is."""
    if issubclass(type(value), ErrorValue):
        return value  # type: ignore[no-any-return]
    return ErrorValue(f"{user} needs {wanted}, not {kind_of(native(run, value))}")


def absorb(run: Evaluation, failure: ErrorValue) -> ErrorValue:
    """Pay for an error, and keep it as a value without the frames that it passed."""
    run.charge(ABSORBED_ERROR)
    failure.__context__ = None
    return failure.with_traceback(None)


class Logical(Operation):
    """`||` or `&&`. Either side may decide, even if the other fails."""

    decisive: bool
    left: Code
    right: Code

    def decide(self, run: Evaluation) -> Any:
        decisive, left, right = self.decisive, self.left, self.right
        try:
            a = left(run)
        except ErrorValue as failure:
            a = absorb(run, failure)
        if a is decisive:
            return decisive
        b = right(run)
        if b is decisive:
            return decisive
        neutral = not decisive
        if a is neutral and b is neutral:
            return neutral
        raise mismatch(run, "'||'" if decisive else "'&&'", "a bool", b if a is neutral else a)


class Conditional(Operation):
    condition: Code
    then: Code
    otherwise: Code

    def choose(self, run: Evaluation) -> Any:
        verdict = self.condition(run)
        if verdict is True:
            return self.then(run)
        if verdict is False:
            return self.otherwise(run)
        raise mismatch(run, "'?'", "a bool", verdict)


def bind(slot: int, initial: Code, body: Code) -> Code:
    """`cel.bind`. An error in the initial value matters only if the body reads it."""

    def evaluate(run: Evaluation) -> Any:
        try:
            run.locals[slot] = initial(run)
        except ErrorValue as failure:
            run.locals[slot] = absorb(run, failure)
        return body(run)

    return evaluate


def local(slot: int) -> Code:
    return lambda run: run.locals[slot]


def bound_local(slot: int) -> Code:
    def read(run: Evaluation) -> Any:
        value = run.locals[slot]
        if issubclass(type(value), ErrorValue):
            raise value
        return value

    return read


def optional(run: Evaluation, user: str, value: Any) -> Optional:
    if type(value) is not Optional:
        raise mismatch(run, user, "an optional", value)
    return value


def fallback(name: str, target: Code, alternative: Code) -> Code:
    """`or` and `orValue`, which evaluate their argument only when they need it."""

    def choose(run: Evaluation) -> Any:
        first = optional(run, name, target(run))
        if name == "orValue":
            return alternative(run) if first.value is MISSING else first.value
        return optional(run, name, alternative(run)) if first.value is MISSING else first

    return choose


def map_optional(name: str, target: Code, slot: int, body: Code) -> Code:
    """`optMap` and `optFlatMap`."""

    def apply(run: Evaluation) -> Optional:
        source = optional(run, name, target(run))
        if source.value is MISSING:
            return source
        run.locals[slot] = source.value
        return Optional(body(run)) if name == "optMap" else optional(run, name, body(run))

    return apply
