"""Collecting problems: their places, and "did you mean"."""

from collections.abc import Callable, Collection
from typing import Any, Final, Literal, NamedTuple

from stageflow.document import Path
from stageflow.document.base import MAX_NAME
from stageflow.exceptions import Problem
from stageflow.graph.ceilings import MAX_PROBLEMS
from stageflow.phrases import Phrase
from stageflow.wording import clip, misspelt, printable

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


class _Wording(NamedTuple):
    prefix: str
    text: Phrase
    hint: Phrase | None

    def fields(self, locale: str) -> dict[str, Any]:
        text, hint = self.text.worded(locale), self.hint
        return {
            "message": self.prefix + text,
            "text": text,
            "hint": hint and hint.worded(locale),
            "params": (hint.params(locale) if hint else {}) | self.text.params(locale),
        }


def make_problem(
    place: Place,
    text: Phrase,
    hint: Phrase | None = None,
    *,
    severity: Severity = "error",
    label: str | None = None,
    position: tuple[int, int] | None = None,
) -> Problem:
    """`[subpipeline] label: text`. The label is the node's id unless one is given.

    The code is the key of `text`, up to its first dot.
    """
    node = None if place.node is None else printable(place.node)
    label = node if label is None else label
    scope = "" if place.subpipeline is None else f"[{printable(place.subpipeline)}] "
    prefix, code = f"{scope}{label}: " if label else scope, text.key.partition(".")[0]
    advice, wording = str(hint) if hint else None, _Wording(prefix, text, hint)
    return Problem(
        severity, code, node, place.pointer, f"{prefix}{text}", advice, position, wording
    )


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
        place: Place,
        text: Phrase,
        hint: Phrase | None = None,
        *,
        severity: Severity = "error",
        label: str | None = None,
        position: tuple[int, int] | None = None,
    ) -> None:
        if not self.full:
            found = make_problem(
                place, text, hint, severity=severity, label=label, position=position
            )
            self.problems.append(found)

    def warn(
        self, place: Place, text: Phrase, hint: Phrase | None = None, label: str | None = None
    ) -> None:
        self.add(place, text, hint, severity="warning", label=label)

    def suggest(self, word: object, choices: Collection[str]) -> Phrase | None:
        """A "did you mean". Comparing is slow, so one report gets only so much of it."""
        if self.full or not isinstance(word, str):
            return None
        work = len(choices) * (8 + len(word) // 4)
        if work > self._hint_work:
            return None
        self._hint_work -= work
        meant = misspelt(word, choices)
        return Phrase("hint.meant", meant=meant) if meant is not None else None

    def suggest_among(
        self, word: str, choices: Collection[str], listing: Callable[[list[str]], Phrase]
    ) -> Phrase | None:
        """A "did you mean", or else the `listing` of the choices if they are few."""
        hint = self.suggest(word, choices)
        if hint or not 0 < len(choices) <= _LISTED:
            return hint
        return listing(sorted(map(clip, choices)))
