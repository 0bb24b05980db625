"""Stages that are written as typed functions. pydantic is loaded when the first is declared."""

import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, TypedDict, TypeVar, Unpack, overload

from stageflow.exceptions import RegistryError
from stageflow.stages.base import BaseStage, StageContext
from stageflow.stages.registry import register_stage
from stageflow.stages.spec import EventSpec, InputSpec, Prose

_Function = TypeVar("_Function", bound=Callable[..., Any])

__all__ = ["Described", "StageContext", "class_of", "stage"]


class Described:
    """A field's description in several languages: `Annotated[str, Described(en=..., ru=...)]`."""

    KEYWORD = "x-descriptions"

    def __init__(self, **texts: str) -> None:
        self.texts = texts

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        # Whoever reads a nested field's schema, such as a model, knows only `description`.
        first = next(iter(self.texts.values()), "")
        return {**handler(core), "description": first, self.KEYWORD: self.texts}


class StageOptions(TypedDict, total=False):
    """A class's attributes, and then the keys of its docstring."""

    timeout: float | None
    category: str | None
    skipable: bool
    repeatable: bool
    pure: bool
    allowed_events: Sequence[EventSpec]
    allowed_inputs: Sequence[InputSpec]
    reservation: Callable[[Mapping[str, Any], Mapping[str, Any], Any], Mapping[str, Any]]
    description: Prose
    icon: str
    icon_mono: bool
    color: str
    reserve: Mapping[str, float | str]
    secrets: Sequence[str]


@overload
def stage(
    function: _Function, /, *, name: str | None = None, **more: Unpack[StageOptions]
) -> _Function: ...
@overload
def stage(
    *, name: str | None = None, **more: Unpack[StageOptions]
) -> Callable[[_Function], _Function]: ...
def stage(function: Any = None, /, *, name: str | None = None, **more: Any) -> Any:
    """Offer a function to graphs, under its own name or `name`. It is given back as it was."""
    # Annotations that are strings may name classes of the scope that the function stands in.
    scope = sys._getframe(1).f_locals

    def register(function: _Function) -> _Function:
        cls = _build(function, name, more, scope)
        register_stage(cls.__name__)(cls)
        if isinstance(function, FunctionType):
            function.__dict__["stage_class"] = cls
        return function

    return register if function is None else register(function)


def class_of(stage: type[BaseStage] | Callable[..., Any]) -> type[BaseStage]:
    """The class that runs a function, whether or not it was given to `stage`; or a class itself."""
    if isinstance(stage, type):
        return stage
    return getattr(stage, "stage_class", None) or _build(stage, None, {}, {})


def _build(
    function: Any, name: str | None, options: dict[str, Any], scope: Mapping[str, Any]
) -> type[BaseStage]:
    if isinstance(function, str):
        raise RegistryError(f'a stage\'s name is a keyword: write @stage(name="{function}")')
    if isinstance(function, type) or not (callable(function) and hasattr(function, "__name__")):
        raise RegistryError(
            f"@stage takes a function, not {function!r}; a class has register_stage"
        )
    from stageflow.stages.functions.classes import stage_class

    name = function.__name__ if name is None else name
    return stage_class(function, name, options, tuple(StageOptions.__annotations__), scope)
