"""A configuration's one error, and the wording that its complaints share."""

from collections.abc import Iterable

from stageflow.exceptions import StageFlowError
from stageflow.wording import closest


class ConfigError(StageFlowError, ValueError):
    """The configuration cannot be read, or what it names cannot be loaded."""


def no_such_plan(name: str, plans: Iterable[str]) -> str:
    return f"no plan {name!r} (plans: {', '.join(plans) or 'none'})"


def near_miss(word: str, names: Iterable[str], likeness: float = 0.82) -> str | None:
    """The name that `word` seems to be a slip for, in any case. By default, about a letter off."""
    folded = {name.casefold(): name for name in names}
    meant = closest(word.casefold(), folded, likeness)
    return None if meant is None else folded[meant]
