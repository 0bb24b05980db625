"""Errors, and the wording that they share."""

from collections.abc import Iterable
from heapq import nsmallest
from itertools import islice
from typing import Any, Final, Literal, NamedTuple

from stageflow.exceptions import ExpressionError, NestingError
from stageflow.phrases import Phrase
from stageflow.wording import misspelt, shorten

_ECHO: Final = 40
_EXCERPT: Final = 36
NO_STACK: Final = Phrase("cel.no_stack")


class CompileError(ExpressionError):
    """An expression that cannot be compiled. Its text ends with an excerpt and a caret."""

    def __init__(self, reason: Phrase, source: str, offset: int) -> None:
        self._reason = reason
        self.reason = str(reason)
        """What is wrong, without the place."""
        self.source = source
        self.offset = offset
        """Characters from the start of the source, counted from 0."""
        self.line = source.count("\n", 0, offset) + 1
        self.column = offset - source.rfind("\n", 0, offset)
        self.phrase = Phrase(
            "invalid_expression", reason=reason, line=self.line, column=self.column
        )
        super().__init__(f"{self.phrase}\n{self._excerpt()}")

    def _excerpt(self) -> str:
        before = self.source[self.offset - self.column + 1 : self.offset]
        after = self.source[self.offset :].partition("\n")[0]
        if len(before) > _EXCERPT:
            before = "..." + before[-_EXCERPT:]
        shown = blank_controls(before + shorten(after, _EXCERPT)).rstrip()
        return f"  {shown}\n  {' ' * len(before)}^"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._reason, self.source, self.offset)


class Mistake(NamedTuple):
    """Something in an expression that fails whenever it is evaluated."""

    kind: Literal["name", "function", "operand"]
    text: str | Phrase
    """The unknown name or function, or else what is wrong with the operand."""
    certain: bool = False
    """Whether every evaluation fails."""


class ResultNestingError(ExpressionError, NestingError):
    """An expression built a value too deep for a frame to hold."""


class ErrorValue(Exception):
    """CEL's error value, on its way up. Most are absorbed unread, so the wording waits.

    The arguments are a template and the values to echo into it.
    """

    def describe(self) -> str:
        template, *values = self.args
        return str(template.format(*map(echo, values)) if values else template)


class MissingKey(ErrorValue):
    """The arguments are the key, the map that lacks it, and what that map is called."""

    def describe(self) -> str:
        key, container, where = self.args
        return f"no key {echo(key)} in {where}{hint(key, container)}"


class UnknownName(ErrorValue):
    """The arguments are what kind of thing was named, its name, and the names that exist."""

    def describe(self) -> str:
        kind, name, known = self.args
        return f"unknown {kind} {echo(name)}{hint(name, known)}"


def blank_controls(text: str) -> str:
    """`text` with a space for what cannot be printed. An escape would shift the caret."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def excerpt(text: str) -> str:
    """As much of the source as a message repeats."""
    return shorten(text, _ECHO)


def echo(value: object) -> str:
    """A tenant's string or number, fit to stand in a message. Anything else words itself."""
    if isinstance(value, str):
        return repr(excerpt(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return "(a huge number)" if isinstance(value, int) and abs(value) >= 10**_ECHO else str(value)


def hint(wanted: object, known: Iterable[object]) -> str:
    """` (did you mean 'x'?)`, or nothing. Its work is bounded, whatever it is given."""
    if type(wanted) is not str or len(wanted) > _ECHO:
        return ""
    names = [n for n in islice(known, 500) if type(n) is str and abs(len(n) - len(wanted)) <= 3]
    letters = set(wanted)
    likeliest = nsmallest(5, names, key=lambda name: len(letters.symmetric_difference(name)))
    meant = misspelt(wanted, likeliest)
    return f" (did you mean {echo(meant)}?)" if meant else ""
