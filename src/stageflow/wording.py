"""What messages share: cutting an echoed text short, and finding the name that was meant."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq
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


def misspelt(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` looks like a typo of: a letter off, or two in a long name.

    Case, `_` and `-` do not count, nor does the ending that the names of stages or errors share.
    """
    stem, plain = _spellings(word)
    spelt = sorted((name, *_spellings(name)) for name in names if name != word)
    for slips in range(1 + (len(stem) > 2) + (len(stem) > 7)):
        for name, its_stem, its_plain in spelt:
            if _within(stem, its_stem, slips) or (
                its_stem != its_plain and _within(plain, its_plain, slips)
            ):
                return name
    return None


def _spellings(name: str) -> tuple[str, str]:
    plain = name.casefold().replace("_", "").replace("-", "")
    return plain.removesuffix("stage").removesuffix("error") or plain, plain


def _within(one: str, other: str, slips: int) -> bool:
    """Whether that many letters added, dropped, changed or swapped make the two the same."""
    if not slips or abs(len(one) - len(other)) > slips:
        return one == other
    same = sum(takewhile(bool, map(eq, one, other)))
    one, other = one[same:], other[same:]
    mended = [(one[1:], other[1:]), (one[1:], other), (one, other[1:])]
    mended.append((one[1:2] + one[:1] + one[2:], other))
    return any(_within(*pair, slips - 1) for pair in mended)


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
