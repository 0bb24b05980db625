"""The frame as hosts hand it in and get it back."""

from collections.abc import Mapping
from typing import Any, Self

from stageflow.exceptions import NestingError
from stageflow.values import ReadOnlyDict, freeze, thaw, type_name


class Context:
    """Named variables. Immutable, and isolated from the values that it was made of."""

    __slots__ = ("_vars",)

    def __init__(self, vars: Mapping[str, Any] | None = None) -> None:
        if vars is not None and not isinstance(vars, (dict, Mapping)):
            raise TypeError(f"vars must be a mapping, not {type_name(vars)}")
        self._vars = ReadOnlyDict(
            {name: _frozen(name, value) for name, value in vars.items()} if vars else ()
        )

    @classmethod
    def of_frozen(cls, variables: Mapping[str, Any]) -> Self:
        """For the engine, whose values need no second look."""
        context = cls.__new__(cls)
        context._vars = ReadOnlyDict(variables)
        return context

    @property
    def vars(self) -> Mapping[str, Any]:
        """The variables with no copy, read-only at any depth."""
        return self._vars

    def get_var(self, name: str, default: Any = None) -> Any:
        """A plain copy of a variable."""
        return thaw(self._vars[name]) if name in self._vars else default

    def has_var(self, name: str) -> bool:
        return name in self._vars

    def var_names(self) -> frozenset[str]:
        return frozenset(self._vars)

    def with_var(self, name: str, value: Any) -> Self:
        return type(self)({**self._vars, name: value})

    def without_var(self, name: str) -> Self:
        return type(self)({key: value for key, value in self._vars.items() if key != name})

    def to_dict(self) -> dict[str, Any]:
        return {"vars": thaw(self._vars)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(data.get("vars"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and self._vars == other._vars

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._vars,)

    def __repr__(self) -> str:
        return f"Context(vars={self._vars!r})"


def _frozen(name: object, value: Any) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {name!r}")
    try:
        return freeze(value)
    except NestingError as error:
        raise NestingError(f"vars.{name}: {error}") from None
