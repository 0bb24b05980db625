"""What the built-in stages share: their spec as data, and ways to read their arguments."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, Final, TypeVar

from stageflow import cel
from stageflow.exceptions import StageContractError
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import add_stage
from stageflow.stages.spec import declare
from stageflow.values import FrozenDict, FrozenList, freeze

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
    _grown_arguments: ClassVar[tuple[str, ...]] = ()
    """The arguments that may arrive as a `GrownList`. A stage that has any may return one."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._grown_arguments = vars(cls).get("_grown_arguments", ())  # a host's gets real lists

    def refusal(self, reason: str) -> StageContractError:
        return StageContractError(f"{self.stage_name}: {reason}")

    def sequence(self, name: str) -> FrozenList:
        """A list argument, with null read as an empty one."""
        items: FrozenList = freeze(self.arguments[name] or [])
        return items

    def mapping(self, name: str) -> FrozenDict:
        """An object argument, with null read as an empty one."""
        entries: FrozenDict = freeze(self.arguments[name] or {})
        return entries

    def others(self, *own: str) -> dict[str, Any]:
        """The arguments that the spec accepts as `*`."""
        return {name: value for name, value in self.arguments.items() if name not in own}

    def condition(self) -> cel.Program:
        source = self.arguments["condition"]
        if len(source) > MAX_CONDITION:
            raise self.refusal(
                f"'condition' has {len(source):,} characters, and the most is {MAX_CONDITION:,};"
                " pass long data as another argument"
            )
        return _compile(source)

    def holds(self, condition: cel.Program, bindings: dict[str, Any]) -> bool:
        """False for false, null, zero and what is empty."""
        return bool(self._attempt.evaluate(condition, bindings))
