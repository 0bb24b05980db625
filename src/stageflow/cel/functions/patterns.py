"""`matches`, on RE2.

RE2 takes time linear in the text, but with the size of the pattern's program as a factor. And
compiling is not linear at all: `a{0,1000}` written forty times takes seconds. Neither can be
interrupted, so a pattern is sized from its text, and paid for, before RE2 sees it.
"""

import re
from functools import lru_cache
from typing import Any, Final

from msgspec import Struct

from stageflow.cel.cost import Evaluation, copying
from stageflow.cel.errors import ErrorValue, blank_controls
from stageflow.cel.functions.table import METERED, overload
from stageflow.wording import shorten

_MAX_MEMORY: Final = 1 << 20
_MAX_LENGTH: Final = 10_000
_MAX_INSTRUCTIONS: Final = 100_000
"""More than fit in `_MAX_MEMORY`."""

# RE2's syntax, as far as is needed to know what each repetition applies to.
_UNICODE_CLASS: Final = r"\\[pP](?:\{\^?\w*\}|.)"
_CHARACTER: Final = r"(?:\\x\{\w*\}|\\?.)"
_MEMBER: Final = rf"\[:\^?\w+:\]|{_UNICODE_CLASS}|\\[dDsSwW]|{_CHARACTER}(?:-(?!\]){_CHARACTER})?"
_TOKEN: Final = rf"""(?asx)
      (?P<nothing>\(\?[imsU-]*\)|\\Q\\E)
    | (?P<open>\((?:\?[imsU-]*:|\?P?<\w+>)?)
    | (?P<close>\))
    | (?P<repeat>\{{(?P<least>0|[1-9]\d{{0,3}})(?:,(?P<most>0|[1-9]\d{{0,3}})?)?\}}|[?*+])
    | \\Q.*?(?:\\E|\Z)
    | \[\^?(?:{_MEMBER})(?:(?!\])(?:{_MEMBER}))*\]?
    | {_UNICODE_CLASS}
    | {_CHARACTER}
"""


class _Size(Struct, frozen=True):
    """Of a pattern, or of a part, with its counted repetitions written out."""

    instructions: int = 0
    active: int = 0
    """The instructions that one byte of text can reach. Of `\\pL`'s thousand, only a few."""
    optionals: int = 0
    """RE2 compiles a chain of these in quadratic time."""

    def plus(self, other: "_Size", times: int = 1) -> "_Size":
        return _Size(
            self.instructions + other.instructions * times,
            self.active + other.active * times,
            self.optionals + other.optionals * times,
        )


@overload("matches(string, string)", METERED)
@overload("<string>.matches(string)", METERED)
def _matches(run: Evaluation, text: str, pattern: str) -> bool:
    regex, active = _paid_for(run, pattern)
    run.charge(70 + copying(text))
    data = text.encode(errors="surrogatepass")
    run.charge(len(data) * active // 4)
    return regex.search(data) is not None


def _paid_for(run: Evaluation, pattern: str) -> tuple[Any, int]:
    """Each evaluation pays to compile a pattern once, whether or not the process has it cached."""
    if len(pattern) > _MAX_LENGTH:
        raise ErrorValue("a regular expression is at most {} characters long", _MAX_LENGTH)
    run.charge(copying(pattern))
    if not hasattr(run, "patterns"):
        run.patterns = {}
    if pattern not in run.patterns:
        run.charge(600 + 50 * len(pattern))
        size = _measure(pattern)
        run.charge(16 * size.instructions + size.optionals**2 // 25)
        regex, instructions = _compile(pattern)
        run.patterns[pattern] = regex, min(instructions, 4 + size.active)
    regex, active = run.patterns[pattern]
    if isinstance(regex, str):
        raise ErrorValue("invalid regular expression: " + regex)
    return regex, active


@lru_cache(maxsize=256)
def _measure(pattern: str) -> _Size:
    before, last, outer = _Size(), _Size(), []
    for token in re.finditer(_TOKEN, pattern):
        if token["repeat"]:
            last = _repeated(last, token)
        elif token["open"]:
            outer.append(before.plus(last))
            before, last = _Size(), _Size()
        elif token["close"] and outer:
            before, last = outer.pop(), before.plus(last).plus(_Size(1, 1))
        elif not token["nothing"]:
            before, last = before.plus(last), _atom(token[0])
        if before.instructions + last.instructions > _MAX_INSTRUCTIONS:
            raise ErrorValue("the regular expression is too large")
    # A group left open is an error, but RE2 parses what comes before it.
    for part in outer:
        before = before.plus(part)
    return before.plus(last)


def _atom(text: str) -> _Size:
    if len(text) == 1 and text != ".":
        return _Size(len(text.encode(errors="surrogatepass")), 2)
    unicode_classes = text.count("\\p") + text.count("\\P")
    ranges = len(text) if text.isascii() else 4 * len(text)
    return _Size(8 + ranges + 1400 * unicode_classes, 2 + ranges + 20 * unicode_classes)


def _repeated(part: _Size, repeat: re.Match[str]) -> _Size:
    least = int(repeat["least"] or 0)
    copies = max(int(repeat["most"] or 0), least, 1)
    return _Size().plus(part, copies).plus(_Size(1, 1, 1), max(copies - least, 1))


@lru_cache(maxsize=64)
def _compile(pattern: str) -> tuple[Any, int]:
    """The compiled pattern and the size of its program, or what is wrong with it."""
    import re2

    options = re2.Options()
    options.max_mem = _MAX_MEMORY
    options.never_capture = True
    options.log_errors = False
    try:
        regex = re2.compile(pattern.encode(errors="surrogatepass"), options)
    except re2.error as error:
        return blank_controls(shorten(error.args[0].decode(errors="replace"), 80)), 0
    return regex, regex.programsize
