"""Collecting problems: their places, and "did you mean"."""

from collections.abc import Collection
from typing import Final, Literal, NamedTuple

from stageflow.document import Path
from stageflow.document.base import MAX_NAME
from stageflow.exceptions import Problem
from stageflow.graph.ceilings import MAX_PROBLEMS
from stageflow.wording import clip, misspelt, printable, quote

_STEP: Final = 2 * MAX_NAME  # only a key that is refused for its length, or unknown, is longer
_HINT_WORK: Final = 200_000
_LISTED: Final = 12

Severity = Literal["error", "warning"]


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
        severity: Severity = "error",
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
        work = len(choices) * (8 + len(word) // 4)
        if work > self._hint_work:
            return None
        self._hint_work -= work
        meant = misspelt(word, choices)
        return f"did you mean {quote(meant)}?" if meant is not None else None

    def suggest_among(self, word: str, choices: Collection[str], plural: str) -> str | None:
        """A "did you mean", or else the choices if they are few."""
        if not 0 < len(choices) <= _LISTED:
            return self.suggest(word, choices)
        listed = ", ".join(sorted(map(clip, choices)))
        return self.suggest(word, choices) or f"the {plural} are {listed}"
