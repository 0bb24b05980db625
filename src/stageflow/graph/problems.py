"""Collecting problems: their places, their wording's limits, and "did you mean"."""

from collections.abc import Collection, Iterable
from typing import Final, Literal, NamedTuple

from stageflow.document import Path
from stageflow.document.base import MAX_NAME
from stageflow.exceptions import Problem
from stageflow.graph.ceilings import MAX_PROBLEMS
from stageflow.values import type_name
from stageflow.wording import closest, shorten

_ECHO: Final = 60
_STEP: Final = 2 * MAX_NAME  # only a key that is refused for its length, or unknown, is longer
_HINT_WORK: Final = 500_000


class Place(NamedTuple):
    """Where in a document a problem is."""

    path: Path = ()
    """From the top of the document."""
    subpipeline: str | None = None
    node: str | None = None

    def at(self, *path: str | int) -> "Place":
        return Place(self.path + path, self.subpipeline, self.node)

    @property
    def pointer(self) -> str:
        steps = (str(step)[:_STEP].replace("~", "~0").replace("/", "~1") for step in self.path)
        return "".join(f"/{step}" for step in steps).encode(errors="replace").decode()


class Report:
    """The problems found so far. It keeps the first hundred."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._hint_work = _HINT_WORK

    @property
    def full(self) -> bool:
        return len(self.problems) >= MAX_PROBLEMS

    def add(
        self,
        code: str,
        place: Place,
        text: str,
        hint: str | None = None,
        *,
        severity: Literal["error", "warning"] = "error",
        label: str | None = None,
        position: tuple[int, int] | None = None,
    ) -> None:
        """Add `[subpipeline] label: text`. The label is the node's id unless one is given."""
        if self.full:
            return
        node = None if place.node is None else printable(place.node)
        label = node if label is None else label
        scope = "" if place.subpipeline is None else f"[{printable(place.subpipeline)}] "
        message = f"{scope}{label}: {text}" if label else scope + text
        self.problems.append(Problem(severity, code, node, place.pointer, message, hint, position))

    def warn(self, code: str, place: Place, text: str, hint: str | None = None) -> None:
        self.add(code, place, text, hint, severity="warning")

    def suggest(self, word: object, choices: Collection[str]) -> str | None:
        """A "did you mean". Comparing is slow, so one report gets only so much of it."""
        if self.full or not isinstance(word, str):
            return None
        work = len(choices) * (len(word) + 4) ** 2 // 4
        if work > self._hint_work:
            return None
        self._hint_work -= work
        meant = closest(word, choices)
        return f"did you mean {quote(meant)}?" if meant is not None else None


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a message stays one harmless line."""
    return text if text.isprintable() else repr(text)[1:-1]


def clip(text: str, length: int = _ECHO) -> str:
    return printable(shorten(text, length))


def quote(value: object) -> str:
    """A tenant's value, short enough to echo."""
    if isinstance(value, str):
        return f"'{clip(value)}'"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**_ECHO):
        return repr(value)
    return type_name(value)


def dotted(path: Iterable[str | int], start: str = "") -> str:
    """A path as people write it: `route.cases[1].when`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{clip(step)}" for step in path)
    text = "".join(steps)
    return printable(start) + text if start else text.removeprefix(".")
