"""What messages share: cutting an echoed text short, and finding the name that was meant."""

from collections.abc import Iterable
from typing import Final

from stageflow.values import type_name

ECHO: Final = 60
"""Characters of a tenant's text that a message repeats."""


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


def closest(word: str, names: Iterable[str], likeness: float = 0.6) -> str | None:
    """The name most like `word`. This is slow: where a tenant chooses either, bound them first."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, names, 1, likeness)), None)


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a message stays one harmless line."""
    return text if text.isprintable() else repr(text)[1:-1]


def clip(text: str, length: int = ECHO) -> str:
    return printable(shorten(text, length))


def quote(value: object) -> str:
    """A tenant's value, short enough to echo."""
    if isinstance(value, str):
        return f"'{clip(value)}'"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**ECHO):
        return repr(value)
    return type_name(value)


def dotted(path: Iterable[str | int], start: str = "") -> str:
    """A path as people write it: `route.cases[1].when`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{clip(step)}" for step in path)
    text = "".join(steps)
    return printable(start) + text if start else text.removeprefix(".")
