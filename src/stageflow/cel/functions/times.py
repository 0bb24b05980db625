"""Timestamps and durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, partial
from typing import Any, Final

from stageflow.cel.datatypes import (
    EPOCH,
    Duration,
    Timestamp,
    checked_duration,
    checked_timestamp,
    divide,
)
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.operators import ORDERINGS
from stageflow.cel.functions.table import FLAT, define, overload

_SECOND: Final = 10**9
_UNITS: Final = {
    "ns": 1,
    **dict.fromkeys(["us", "\u00b5s", "\u03bcs"], 10**3),
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_LONGEST: Final = 100
"""No timestamp or duration needs more characters, so parsing one has a fixed worst case."""
_PART: Final = rf"(?a)(?=\.?\d)(\d*)(?:\.(\d*))?({'|'.join(_UNITS)})"
_RFC_3339: Final = (
    r"(?a)(\d{4}-\d\d-\d\d[Tt](?:[01]\d|2[0-3]):\d\d:\d\d)(?:\.(\d+))?([Zz]|[+-]\d\d:[0-5]\d)"
)
_OFFSET: Final = r"(?a)([+-]?)([01]?\d|2[0-3]):([0-5]\d)"


@overload("timestamp(string)", 70)
def _parse_timestamp(text: str) -> Timestamp:
    parts = re.fullmatch(_RFC_3339, text) if len(text) <= _LONGEST else None
    try:
        moment = datetime.fromisoformat((parts[1] + parts[3]).upper() if parts else "")
    except ValueError:
        raise ErrorValue("{} is not a timestamp such as '2030-01-31T09:00:00Z'", text) from None
    assert parts is not None
    seconds = (moment - EPOCH) // timedelta(seconds=1)
    return checked_timestamp(seconds * _SECOND + _fraction(parts[2], _SECOND))


@overload("duration(string)", lambda text: 40 + 12 * min(len(text), _LONGEST))
def _parse_duration(text: str) -> Duration:
    start = int(text.startswith(("+", "-")))
    nanos, position, pattern = 0, start, re.compile(_PART)
    while len(text) <= _LONGEST and (part := pattern.match(text, position)):
        unit = _UNITS[part[3]]
        nanos += int(part[1] or 0) * unit + _fraction(part[2], unit)
        position = part.end()
    if not start < position == len(text) and text not in ("0", "+0", "-0"):
        raise ErrorValue("{} is not a duration such as '1h30m' or '2.5s'", text)
    return checked_duration(-nanos if text[0] == "-" else nanos)


def _fraction(digits: str | None, unit: int) -> int:
    return int(digits) * unit // int(10 ** len(digits)) if digits else 0


def _decimals(nanos: int) -> str:
    return f".{nanos % _SECOND:09}".rstrip("0").rstrip(".")


@overload("string(timestamp)", 70)
def timestamp_text(moment: Timestamp) -> str:
    return f"{moment.to_python().isoformat()[:19]}{_decimals(moment.nanos)}Z"


@overload("string(duration)", 24)
def duration_text(span: Duration) -> str:
    nanos = abs(span.nanos)
    return f"{'-' if span.nanos < 0 else ''}{nanos // _SECOND}{_decimals(nanos)}s"


def _by_nanos(compare: Callable[[int, int], bool], a: Duration, b: Duration) -> bool:
    return compare(a.nanos, b.nanos)


define("timestamp(int)", 10, lambda seconds: checked_timestamp(seconds * _SECOND))
define("int(timestamp)", FLAT, lambda moment: moment.nanos // _SECOND)
define("+(timestamp, duration)", 10, lambda a, b: checked_timestamp(a.nanos + b.nanos))
define("+(duration, timestamp)", 10, lambda a, b: checked_timestamp(a.nanos + b.nanos))
define("+(duration, duration)", 10, lambda a, b: checked_duration(a.nanos + b.nanos))
define("-(timestamp, duration)", 10, lambda a, b: checked_timestamp(a.nanos - b.nanos))
define("-(timestamp, timestamp)", 10, lambda a, b: checked_duration(a.nanos - b.nanos))
define("-(duration, duration)", 10, lambda a, b: checked_duration(a.nanos - b.nanos))
define("-(duration)", 10, lambda span: checked_duration(-span.nanos))
for _symbol, _compare in ORDERINGS.items():
    define(f"{_symbol}(timestamp, timestamp)", FLAT, partial(_by_nanos, _compare))
    define(f"{_symbol}(duration, duration)", FLAT, partial(_by_nanos, _compare))


@cache
def _zone_names() -> frozenset[str]:
    from importlib.resources import files

    return frozenset(files("tzdata").joinpath("zones").read_text(encoding="utf-8").split())


@cache
def _named_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def _zone(name: str) -> tzinfo:
    if len(name) <= _LONGEST:
        if offset := re.fullmatch(_OFFSET, name):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
            return timezone(-ahead if offset[1] == "-" else ahead)
        # ZoneInfo takes a name for a path, so a tenant's text reaches it only from this list.
        if name in _zone_names():
            return _named_zone(name)
    raise ErrorValue("unknown time zone {}", name)


def _part_of_date(read: Callable[[datetime], int], moment: Timestamp, zone: Any = None) -> int:
    try:
        return read(moment.to_python().astimezone(UTC if zone is None else _zone(zone)))
    except OverflowError:
        raise ErrorValue("in that time zone the date is outside the years 1 to 9999") from None


_PARTS_OF_DATE: Final[dict[str, Callable[[datetime], int]]] = {
    "getFullYear": lambda date: date.year,
    "getMonth": lambda date: date.month - 1,
    "getDate": lambda date: date.day,
    "getDayOfMonth": lambda date: date.day - 1,
    "getDayOfWeek": lambda date: date.isoweekday() % 7,
    "getDayOfYear": lambda date: date.timetuple().tm_yday - 1,
    "getHours": lambda date: date.hour,
    "getMinutes": lambda date: date.minute,
    "getSeconds": lambda date: date.second,
    "getMilliseconds": lambda date: date.microsecond // 1000,
}
for _name, _read in _PARTS_OF_DATE.items():
    define(f"<timestamp>.{_name}()", 50, partial(_part_of_date, _read))
    define(f"<timestamp>.{_name}(string)", 100, partial(_part_of_date, _read))

define("<duration>.getHours()", 4, lambda span: divide(span.nanos, _UNITS["h"]))
define("<duration>.getMinutes()", 4, lambda span: divide(span.nanos, _UNITS["m"]))
define("<duration>.getSeconds()", 4, lambda span: divide(span.nanos, _SECOND))


@overload("<duration>.getMilliseconds()", 8)
def _milliseconds(span: Duration) -> int:
    """Unlike the others, only the part within the second."""
    return divide(span.nanos, _UNITS["ms"]) - 1000 * divide(span.nanos, _SECOND)
