"""Expressions, and the mapping of a stage's outputs or an answer to variables."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Final

from stageflow import cel
from stageflow.document import EXPRESSION
from stageflow.exceptions import ExpressionError, StageOutputError
from stageflow.metering.memory import Pin
from stageflow.metering.usage import Usage
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.visits import Visit
from stageflow.values import HELD, freeze
from stageflow.values.lazy import cached_property

_LOOKUP: Final = re.compile(r"\s*vars(\.\w+)+\s*")


class Formula:
    """An expression, and the place that its errors name."""

    __slots__ = ("builds", "is_held", "program", "where")

    def __init__(self, program: cel.Program, where: str) -> None:
        self.program = program
        self.where = where
        self.builds = not _LOOKUP.fullmatch(program.source)
        """False if its value is one that the frame holds anyway."""
        self.is_held = False
        """Whether its value goes where a grown list may."""

    def evaluate(self, allowance: cel.Allowance, bindings: Mapping[str, Any]) -> Any:
        try:
            return self.program.evaluate(bindings, allowance, self.is_held)
        except ExpressionError as error:
            raise ExpressionError(f"{self.where}: {error}") from None

    def value(self, run: Run, visit: Visit, bindings: Mapping[str, Any]) -> Any:
        """The expression's value, frozen."""
        if self.program.reads_time:
            bindings = with_time(run, visit, self.where, bindings)
        value = self.evaluate(run.usage.allowance, bindings)
        return value if type(value) in HELD else freeze(value, run.usage.size_limit)


def time_now(run: Run) -> datetime:
    return datetime.fromtimestamp(run.usage.clock.unix_time(), UTC)


def with_time(run: Run, visit: Visit, part: str, bindings: Mapping[str, Any]) -> dict[str, Any]:
    """`bindings`, and what `now()` gives in one `part` of a visit: the same on every walk."""
    return {**bindings, cel.NOW: run.journal.fix(visit, f"now in {part}", time_now(run))}


Compile = Callable[[str, str], Formula]
"""Makes a formula of a field's name and its source."""


async def evaluate_all(
    road: Road,
    visit: Visit,
    formulas: Mapping[str, Formula],
    bindings: Mapping[str, Any],
    keep: Callable[[Any], None],
) -> dict[str, Any]:
    """Each formula's value. `keep` is given those that were built, to count them as live."""
    run, values = road.run, {}
    for name, formula in formulas.items():
        value = values[name] = formula.value(run, visit, bindings)
        if formula.builds:
            keep(value)
        if run.now() >= run.slicer.check_at:
            await road.yield_if_due()
    return values


class Outputs:
    """`source` is how errors name what returns them."""

    def __init__(self, mapping: Mapping[str, str], compile: Compile, source: str) -> None:
        self._source = source
        self.fields: dict[str, str] = {}
        """The variable that each field is copied to."""
        self.formulas: dict[str, Formula] = {}
        for key, value in mapping.items():
            if key.endswith(EXPRESSION):
                variable = key.removesuffix(EXPRESSION)
                self.formulas[variable] = compile(f"outputs.{variable}", value)
                self.formulas[variable].is_held = True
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
        """The fields that there is a use for, frozen."""
        for field in self.fields:
            if field not in returned:
                raise self._lacks(field, returned)
        used = only(returned, self._used).items()
        return {field: value if type(value) in HELD else freeze(value) for field, value in used}

    def copy(self, returned: Mapping[str, Any], usage: Usage) -> dict[str, Any]:
        writes = {}
        for field, variable in self._pairs:
            try:
                value = returned[field]
            except KeyError:
                raise self._lacks(field, returned) from None
            writes[variable] = value if type(value) in HELD else freeze(value, usage.size_limit)
        return writes

    def _lacks(self, field: str, returned: Mapping[str, Any]) -> StageOutputError:
        hint = " (it never called set_outputs; what `run` returns is ignored)"
        return StageOutputError(
            f"{self._source} has no output '{field}'{hint * (returned is EMPTY)}"
        )

    async def map(self, road: Road, frame: Frame, visit: Visit, output: Any) -> dict[str, Any]:
        """What `copy` gives, and the expressions too. `output` is frozen."""
        writes, bindings = self.copy(output, road.run.usage), {"vars": frame, "output": output}
        with Pin(road.run.usage.memory) as built:
            return writes | await evaluate_all(road, visit, self.formulas, bindings, built.hold)


def only(values: Mapping[str, Any], names: frozenset[str] | None) -> dict[str, Any]:
    """The part of a frame, or of some outputs, that an expression reads."""
    if names is None:
        return dict(values)
    return {name: values[name] for name in sorted(names) if name in values}


def _union(sets: Iterable[frozenset[str] | None]) -> frozenset[str] | None:
    union: set[str] = set()
    for names in sets:
        if names is None:
            return None
        union |= names
    return frozenset(union)
