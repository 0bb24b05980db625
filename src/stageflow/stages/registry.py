"""The process-wide table of the stages that graphs can name."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from stageflow.exceptions import RegistryError, StageContractError
from stageflow.metering.meters import is_number
from stageflow.stages.base import BaseStage
from stageflow.stages.spec import spec_of

_Stage = TypeVar("_Stage", bound=type[BaseStage])

_stages: dict[str, type[BaseStage]] = {}
_replaceable: set[str] = set()
"""Inside `isolation`, the names that were taken before it began."""
_first_taken: dict[str, type[BaseStage]] = {}
"""The last class that took each name while it was free."""
_generation = 0


def register_stage(name: str) -> Callable[[_Stage], _Stage]:
    """A class decorator that checks a stage's spec and offers the stage to graphs as `name`."""
    if not isinstance(name, str) or not name:
        raise RegistryError('register_stage needs a name: write @register_stage("Name")')

    def register(cls: _Stage) -> _Stage:
        _check_stage(cls)
        return add_stage(name, cls)

    return register


def add_stage(name: str, cls: _Stage) -> _Stage:
    """Register a class unchecked, so that its spec is read only once something needs it."""
    if name in _stages and name not in _replaceable:
        raise RegistryError(f"stage '{name}' already registered")
    if "stage_name" not in vars(cls):  # a second name is an alias
        cls.stage_name = name
    if name not in _stages:
        _first_taken[name] = cls
    _stages[name] = cls
    _replaceable.discard(name)
    _changed()
    return cls


def _check_stage(cls: type[BaseStage]) -> None:
    """Refuse a class that could not be run and billed as it says."""
    if not (isinstance(cls, type) and issubclass(cls, BaseStage)):
        raise RegistryError(f"a stage must be a subclass of BaseStage, not {cls!r}")
    if sys.flags.optimize >= 2 and "_declared" not in vars(cls):
        raise StageContractError(
            f"{cls.__name__}: python -OO strips docstrings, and with them what a stage reserves"
        )
    if cls.timeout is not None and not (is_number(cls.timeout) and cls.timeout >= 0):
        raise StageContractError(
            f"{cls.__name__}: timeout must be a number of seconds or None, not {cls.timeout!r}"
        )
    spec_of(cls)


def find_stage(name: str) -> type[BaseStage] | None:
    return _stages.get(name)


def get_stage(name: str) -> type[BaseStage]:
    """The class registered as `name`; `RegistryError` if there is none."""
    if name not in _stages:
        raise RegistryError(f"stage '{name}' not found in registry")
    return _stages[name]


def get_stages() -> dict[str, type[BaseStage]]:
    """A copy of the registry."""
    return dict(_stages)


def get_stages_by_category() -> dict[str, list[type[BaseStage]]]:
    """The registered classes under their `category`, or under `"default"` if they have none."""
    categories: dict[str, list[type[BaseStage]]] = {}
    for cls in dict.fromkeys(_stages.values()):
        categories.setdefault(cls.category or "default", []).append(cls)
    return categories


def unregister_stage(name: str) -> None:
    _stages.pop(name, None)
    _first_taken.pop(name, None)
    _changed()


@contextmanager
def isolation() -> Iterator[None]:
    """Let each taken name be registered once more, and undo the registrations on the way out.

    Those that a module made under new names as it was first imported stay: it will not run again.
    """
    global _stages, _replaceable
    outer, loaded = (_stages, _replaceable), set(sys.modules)
    _stages, _replaceable = dict(_stages), set(_stages)
    try:
        yield
    finally:
        _stages, _replaceable = outer
        imported = sys.modules.keys() - loaded
        for name, cls in _first_taken.items():
            if cls.__module__ in imported:
                _stages.setdefault(name, cls)
        _changed()


def generation() -> int:
    """A number that changes whenever the registry does, for whoever caches a lookup."""
    return _generation


def _changed() -> None:
    global _generation
    _generation += 1
