"""Functions on strings. Positions count code points."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from stageflow.cel.cost import BYTES_PER_UNIT, Evaluation, copying, width
from stageflow.cel.datatypes import kind_of, native
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.table import METERED, define, overload

# Unicode's White_Space. Python's own idea of it takes in four control characters.
_SPACES: Final = (
    " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
_QUOTED: Final = dict(zip('\\"\a\b\f\n\r\t\v', '\\"abfnrtv', strict=True))
_STEPS_PER_UNIT: Final = 48


def _searching(text: str, part: str, *_: Any) -> int:
    """The worst case of CPython's forward search.

    It compares the whole of `part` at every position until the sizes pass its thresholds for a
    linear algorithm, and even then it may do so for the last few thousand positions.
    """
    positions = max(len(text) - len(part) + 1, 0)
    steps = max(
        min(positions, 2500) * len(part),
        min(positions, 30_000) * min(len(part), 100),
        len(text) * 6,
    )
    return 6 + steps // _STEPS_PER_UNIT


def _searching_back(text: str, part: str, *_: Any) -> int:
    """Searching backwards is quadratic at every size."""
    return 6 + (len(text) * 6 + max(len(text) - len(part) + 1, 0) * len(part)) // _STEPS_PER_UNIT


def _matching_end(text: str, part: str) -> int:
    return min(len(text), len(part)) // 16


def _position(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ErrorValue("position {} is outside a string of size {}", index, len(text))
    return index


define("<string>.contains(string)", _searching, str.__contains__)
define("<string>.startsWith(string)", _matching_end, str.startswith)
define("<string>.endsWith(string)", _matching_end, str.endswith)
define("<string>.indexOf(string)", _searching, str.find)
define("<string>.lastIndexOf(string)", _searching_back, str.rfind)
define("<string>.charAt(int)", 8, lambda text, i: text[_position(text, i) : i + 1])
define("<string>.reverse()", lambda text: 4 + copying(text), lambda text: text[::-1])
define("<string>.trim()", lambda text: 4 + len(text) // 3, lambda text: text.strip(_SPACES))


@overload("<string>.indexOf(string, int)", _searching)
def _index_from(text: str, part: str, start: int) -> int:
    return text.find(part, _position(text, start))


@overload("<string>.lastIndexOf(string, int)", _searching_back)
def _last_index_from(text: str, part: str, start: int) -> int:
    return text.rfind(part, 0, _position(text, start) + len(part))


@overload("<string>.substring(int)", METERED)
@overload("<string>.substring(int, int)", METERED)
def _substring(run: Evaluation, text: str, start: int, end: int | None = None) -> str:
    start, end = _position(text, start), len(text) if end is None else _position(text, end)
    if start > end:
        raise ErrorValue("a substring cannot start at {} and end at {}", start, end)
    run.charge(8 + (end - start) * width(text) // BYTES_PER_UNIT)
    return text[start:end]


def _ascii_case(change: Callable[[bytes], bytes]) -> Callable[[str], str]:
    return lambda text: change(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def _changing_case(text: str) -> int:
    return 8 + 3 * copying(text)


define("<string>.lowerAscii()", _changing_case, _ascii_case(bytes.lower))
define("<string>.upperAscii()", _changing_case, _ascii_case(bytes.upper))


def _occurrences(run: Evaluation, text: str, part: str, most: int) -> int:
    """Pays for two searches: this one, which sizes the result, and the one that builds it."""
    run.charge(8 + 2 * _searching(text, part))
    found = text.count(part)
    return found if most < 0 else min(found, most)


@overload("<string>.replace(string, string)", METERED)
@overload("<string>.replace(string, string, int)", METERED)
def _replace(run: Evaluation, text: str, old: str, new: str, most: int = -1) -> str:
    count = _occurrences(run, text, old, most)
    length = len(text) + count * (len(new) - len(old))
    run.charge(count // 2 + length * max(width(text), width(new)) // BYTES_PER_UNIT)
    return text.replace(old, new, count)


@overload("<string>.split(string)", METERED)
@overload("<string>.split(string, int)", METERED)
def _split(run: Evaluation, text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0 or not (text or separator):
        return []
    cuts = _occurrences(run, text, separator, most - 1)
    run.charge(6 * (cuts + 1) + copying(text))
    if separator:
        return text.split(separator, cuts)
    cuts = min(cuts, len(text) - 1)
    return [*text[:cuts], text[cuts:]]


@overload("<list>.join()", METERED)
@overload("<list>.join(string)", METERED)
def _join(run: Evaluation, parts: Sequence[Any], separator: str = "") -> str:
    run.charge(24 + 4 * len(parts))
    texts = [part if type(part) is str else _member_text(run, part) for part in parts]
    length = sum(map(len, texts)) + len(separator) * max(len(texts) - 1, 0)
    wide = 1 if all(map(str.isascii, texts)) else 4
    run.charge(length * max(wide, width(separator)) // BYTES_PER_UNIT)
    return separator.join(texts)


def _member_text(run: Evaluation, part: Any) -> str:
    text = native(run, part)
    if type(text) is not str:
        raise ErrorValue(f"join needs a list of strings, not one that holds {kind_of(text)}")
    return text


@overload("strings.quote(string)", lambda text: 20 + len(text) // 2 + 2 * copying(text))
def _quote(text: str) -> str:
    for character, letter in _QUOTED.items():
        text = text.replace(character, "\\" + letter)
    return f'"{text}"'
