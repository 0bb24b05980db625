"""What the built-in stages share: their spec as data, and the checking of their arguments."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final, TypeVar

from stageflow import cel
from stageflow.exceptions import StageContractError
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import add_stage
from stageflow.stages.spec import declare
from stageflow.values import MISSING, FrozenDict, FrozenList, freeze, type_name

_Stage = TypeVar("_Stage", bound=type[BaseStage])

MAX_CONDITION: Final = 10_000
"""Characters. A condition is compiled during the run, and nothing can interrupt that."""

_compile = lru_cache(maxsize=8)(cel.compile)
"""Few, because a long one takes megabytes that no run answers for. `cel` keeps the short ones."""


def builtin(icon: str, en: str, ru: str, **fields: Any) -> Callable[[_Stage], _Stage]:
    """Register a stage under its class name, with a spec that needs no YAML parser."""
    spec = declare(icon=icon, description={"en": en, "ru": ru}, **{"outputs": {}, **fields})
    return lambda cls: add_stage(cls.__name__, spec(cls))


class BuiltinStage(BaseStage):
    pure = True

    def refusal(self, reason: str) -> StageContractError:
        return StageContractError(f"{self.stage_name}: {reason}")

    def argument(self, name: str) -> Any:
        value = self.arguments.get(name, MISSING)
        if value is MISSING:
            raise self.refusal(f"argument '{name}' is required")
        return value

    def typed(self, name: str, kinds: type | tuple[type, ...], wanted: str) -> Any:
        value = self.argument(name)
        if not isinstance(value, kinds) or isinstance(value, bool):
            raise self.refusal(f"'{name}' must be {wanted}, got {type_name(value)}")
        return value

    def number(self, name: str) -> float:
        number: float = self.typed(name, (int, float), "a number")
        return number

    def string(self, name: str) -> str:
        text: str = self.typed(name, str, "a string")
        return text

    def sequence(self, name: str, *, nullable: bool = False) -> FrozenList:
        empty = nullable and self.argument(name) is None
        items: FrozenList = freeze([] if empty else self.typed(name, list, "a list"))
        return items

    def mapping(self, name: str) -> FrozenDict:
        """An object argument, with null read as an empty one."""
        empty = self.argument(name) is None
        entries: FrozenDict = freeze({} if empty else self.typed(name, dict, "an object"))
        return entries

    def others(self, *own: str) -> dict[str, Any]:
        """The arguments that the spec accepts as `*`."""
        return {name: value for name, value in self.arguments.items() if name not in own}

    def condition(self) -> cel.Program:
        source = self.string("condition")
        if len(source) > MAX_CONDITION:
            raise self.refusal(
                f"'condition' has {len(source):,} characters, and the most is {MAX_CONDITION:,};"
                " pass long data as another argument"
            )
        return _compile(source)

    def holds(self, condition: cel.Program, bindings: dict[str, Any]) -> bool:
        """False for false, null, zero and what is empty."""
        return bool(self._attempt.evaluate(condition, bindings))
