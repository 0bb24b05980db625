"""A function's parameters: their fields, and turning checked JSON into the objects they ask for.

That happens before the reservation, so a constraint that only pydantic knows costs nothing either.
"""

import inspect
from collections.abc import Generator, Iterator, Mapping, Sequence
from math import inf
from typing import Annotated, Any, Final, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError

from stageflow.exceptions import StageContractError
from stageflow.stages.fields import Signature
from stageflow.stages.functions.annotations import Annotation, first_problem, spell
from stageflow.typesystem import Type
from stageflow.values import MISSING, ReadOnlyDict, freeze, thaw

MAX_MEMBERS: Final = 250_000
"""Items and entries that are converted in one piece, which nothing can interrupt."""
MAX_HASHED: Final = 5_000
"""The same where numbers are hashed: with equal hashes, that takes quadratic time."""
_MEMBERS_PER_STEP: Final = 1_000


class Converted(ReadOnlyDict):
    """Arguments as JSON, for the reservation and `ctx.arguments`, with `objects` for the call."""

    __slots__ = ("objects",)
    objects: dict[str, Any]


class _Unfit(Exception):
    """Holds what follows the argument's name in the message."""


class Parameter:
    def __init__(
        self,
        parameter: inspect.Parameter,
        annotation: Any,
        description: str,
        scope: Mapping[str, Any],
    ) -> None:
        if parameter.default is parameter.empty:
            info = FieldInfo.from_annotation(annotation)
        else:
            info = FieldInfo.from_annotated_attribute(annotation, parameter.default)
        if info.alias or info.validation_alias:
            raise StageContractError("an argument has its parameter's name, and no alias")
        bare, is_view = _concrete(info.annotation)
        extras = [pydantic.Field(discriminator=info.discriminator), *info.metadata]
        self._annotation = read = Annotation(Annotated[(bare, *extras)], "validation", scope)
        read.check_input()
        self._most = MAX_HASHED if read.hashes_numbers else MAX_MEMBERS
        self.factory: Any = info.default_factory
        self.is_ready = read.is_only(*(("any", "list", "dict", "float") if is_view else ()))
        """Whether a value that fits the field's type is already what the function asks for."""
        self.is_float = bare is float and read.is_only("float")
        core: Any = read.adapter.core_schema
        while core["type"] in ("definitions", "nullable"):
            core = core["schema"]
        self._is_divisible = core["type"] == "list" and core.get("min_length", 0) <= 1

        name = "*" if parameter.kind is parameter.VAR_KEYWORD else parameter.name
        field = read.field(name, read.schema, info.description or description)
        has_default = not info.is_required() and self.factory is None
        default = self._as_json(info.default) if has_default else MISSING
        self.field = field._replace(optional=not info.is_required(), default=default)

    def _as_json(self, default: Any) -> Any:
        if default is None:
            return None
        adapter = self._annotation.adapter
        try:
            sound = default if self.is_ready else adapter.validate_python(default, strict=False)
            options: Any = {"by_alias": True, "round_trip": True, "warnings": False}
            dumped = adapter.dump_python(sound, mode="json", **options)
            self._convert(dumped, 0)  # as each call will
        except pydantic.ValidationError as error:
            raise StageContractError(f"default{spell(*first_problem(error))}") from None
        except (PydanticSerializationError, _Unfit) as error:
            raise StageContractError(f"default: {str(error).removeprefix(': ')}") from None
        return freeze(dumped)

    def convert(self, value: Any) -> Generator[None, None, Any]:
        """A long list goes in pieces, with a pause after each."""
        if not (self._is_divisible and isinstance(value, list) and value):
            _count_members(value, self._most)
            return self._convert(value, 0)
        converted: list[Any] = []
        for start, end in _pieces(value, self._most):
            converted += self._convert(value[start:end], start)
            yield
        return converted

    def _convert(self, value: Any, offset: int) -> Any:
        try:
            # Not strictly, since the value is in its JSON form. The checker was strict with that.
            return self._annotation.adapter.validator.validate_python(
                thaw(value), strict=False, by_name=False
            )
        except pydantic.ValidationError as error:
            path, text = first_problem(error)
            if offset and path and isinstance(path[0], int):
                path[0] += offset
            raise _Unfit(spell(path, text)) from None
        except ArithmeticError:
            raise _Unfit(": a number is out of range") from None


class Parameters(Signature):
    """A signature that also converts."""

    def __init__(self, parameters: list[Parameter]) -> None:
        super().__init__("argument", {each.field.name: each.field for each in parameters})
        self._parameters = {each.field.name: each for each in parameters}
        for name, each in self._parameters.items():
            if each.factory is not None or not each.is_ready:
                ready: set[type] = {float} if each.is_float else set()
                ready |= {type(None)} if each.field.default is None else set()
                self._unchanged[name] = Type(name, scalars=ready & self._unchanged[name].plain)
        self._factories = {each.field.name: each.factory for each in parameters if each.factory}
        self._awaited |= set(self._factories)

    def conform(
        self, values: Mapping[str, Any], where: str, size_limit: float = inf
    ) -> Generator[None, None, ReadOnlyDict]:
        conformed = Converted((yield from super().conform(values, where, size_limit)))
        objects = conformed.objects = dict(conformed)
        for name, factory in self._factories.items():
            if objects.get(name) is None:
                objects[name] = factory()
        for name, value in conformed.items():
            each = self._parameters.get(name) or self._parameters["*"]
            is_unset = value is None and (each.field.default is None or each.factory is not None)
            if not (each.is_ready or is_unset):
                try:
                    objects[name] = yield from each.convert(value)
                except _Unfit as unfit:
                    raise self.refusal(where, name, str(unfit)) from None
        return conformed


def _concrete(annotation: Any) -> tuple[Any, bool]:
    """`Sequence` as `list` and `Mapping` as `dict`; and whether a read-only value will do."""
    concrete: Any = {Sequence: list, Mapping: dict}.get(get_origin(annotation) or annotation)
    if concrete is None:
        return annotation, annotation in (Any, object)
    members = get_args(annotation)
    return concrete[members] if members else concrete, True


def _pieces(items: list[Any], most: int) -> Iterator[tuple[int, int]]:
    if getattr(items, "depth", 0) == 1:
        step = _MEMBERS_PER_STEP * 10
        yield from ((start, start + step) for start in range(0, len(items), step))
        return
    start = members = 0
    for end, item in enumerate(items, 1):
        members += 1 + _count_members(item, most)
        if members >= _MEMBERS_PER_STEP or end == len(items):
            yield start, end
            start, members = end, 0


def _count_members(value: Any, most: int) -> int:
    """At every depth, a shared part as often as it appears."""
    count, pending = 0, [value]
    while pending:
        if isinstance(part := pending.pop(), (list, dict)):
            count += len(part)
            if count > most:
                raise _Unfit(f": more than {most:,} members cannot be converted at once")
            if getattr(part, "depth", 0) != 1:
                pending += part.values() if isinstance(part, dict) else part
    return count
