"""`matches`, on RE2.

RE2 takes time linear in the text, but with the size of the pattern's program as a factor, and
compiling a pattern can cost more than running it. All three are charged.
"""

from functools import lru_cache
from typing import Any, Final

from stageflow.cel.cost import Evaluation, copying
from stageflow.cel.errors import Failure, printable, shorten
from stageflow.cel.functions.table import METERED, overload

_MAX_MEMORY: Final = 1 << 20
_MAX_LENGTH: Final = 10_000
_TOO_LARGE: Final = 400_000
"""The cost of finding out that a program does not fit in `_MAX_MEMORY`."""


@overload("matches(string, string)", METERED)
@overload("<string>.matches(string)", METERED)
def _matches(run: Evaluation, text: str, pattern: str) -> bool:
    regex, size = _paid_for(run, pattern)
    run.charge(60 + copying(text))
    data = text.encode(errors="surrogatepass")
    run.charge(len(data) * size // 4)
    return regex.search(data) is not None


def _paid_for(run: Evaluation, pattern: str) -> tuple[Any, int]:
    """Each evaluation pays to compile a pattern once, whether or not the process has it cached."""
    if len(pattern) > _MAX_LENGTH:
        raise Failure("a regular expression is at most {} characters long", _MAX_LENGTH)
    run.charge(copying(pattern))
    if not hasattr(run, "patterns"):
        run.patterns = {}
    if pattern not in run.patterns:
        run.charge(_parsing(pattern))
        regex, size = run.patterns[pattern] = _compile(pattern)
        run.charge(_TOO_LARGE if isinstance(regex, str) and "too large" in regex else 12 * size)
    regex, size = run.patterns[pattern]
    if isinstance(regex, str):
        raise Failure("invalid regular expression: " + regex)
    return regex, size


def _parsing(pattern: str) -> int:
    unicode_classes = pattern.count("\\p") + pattern.count("\\P")
    return 400 + 20 * len(pattern) + 4000 * unicode_classes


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
        return printable(shorten(error.args[0].decode(errors="replace"), 80)), 0
    return regex, regex.programsize
