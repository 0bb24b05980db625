"""`'%d of %s'.format([...])`."""

import re
from collections.abc import Sequence
from math import isfinite
from typing import Any, Final

from stageflow.cel.cost import Evaluation, copying
from stageflow.cel.datatypes import (
    DICTS,
    INTEGERS,
    LISTS,
    NUMBERS,
    Duration,
    Timestamp,
    Type,
    entries,
    kind_of,
    native,
    to_double,
)
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.conversions import double_text, encode, integer_text
from stageflow.cel.functions.table import METERED, overload
from stageflow.cel.functions.times import duration_text, timestamp_text
from stageflow.values import MAX_DEPTH

_CLAUSE: Final = r"(?as)%(?:\.(\d+))?(.?)"
_MAX_PRECISION: Final = 100
_TEXT_OF: Final[dict[type, Any]] = {
    str: str,
    type(None): lambda _: "null",
    bool: lambda value: "true" if value else "false",
    float: double_text,
    bytes: lambda data: data.decode(errors="replace"),
    Timestamp: timestamp_text,
    Duration: duration_text,
    Type: str,
    **dict.fromkeys(INTEGERS, integer_text),
}


@overload("<string>.format(list)", METERED)
def _format(run: Evaluation, template: str, arguments: Sequence[Any]) -> str:
    run.charge(30 + len(template) // 4)
    pieces, used, position = [], 0, 0
    for clause in re.finditer(_CLAUSE, template):
        run.charge(30)
        pieces.append(template[position : clause.start()])
        position = clause.end()
        if clause[0] == "%%":
            pieces.append("%")
            continue
        if used == len(arguments):
            raise ErrorValue("format has more clauses than its {} arguments", used)
        pieces.append(_clause(run, clause[2], clause[1], native(run, arguments[used])))
        used += 1
    return _joined(run, [*pieces, template[position:]], "")


def _clause(run: Evaluation, verb: str, precision: str | None, value: Any) -> str:
    cls = type(value)
    if verb == "s" or (verb == "d" and cls in NUMBERS):
        return _text(run, value, 0)
    if verb in ("f", "e") and cls in NUMBERS:
        return _decimal(run, verb, precision or "6", to_double(value))
    if (verb in ("b", "o", "x", "X") and cls in INTEGERS) or (verb == "b" and cls is bool):
        return format(int(integer_text(int(value))), verb)
    if verb in ("x", "X") and cls in (str, bytes):
        run.charge(5 * copying(value))
        digits: str = (encode(value) if cls is str else value).hex()
        return digits.upper() if verb == "X" else digits
    if verb and verb in "dfeboxX":
        raise ErrorValue(f"%{verb} cannot format {kind_of(value)}")
    raise ErrorValue("format has no clause {}", "%" + verb)


def _decimal(run: Evaluation, verb: str, precision: str, number: float) -> str:
    if len(precision) > 3 or int(precision) > _MAX_PRECISION:
        raise ErrorValue("format allows a precision of at most {}", _MAX_PRECISION)
    run.charge(20 + 2 * int(precision) + (0 if abs(number) < 1e21 else 300))
    return format(number, f".{precision}{verb}") if isfinite(number) else double_text(number)


def _text(run: Evaluation, value: Any, level: int) -> str:
    """What `%s` gives."""
    value = native(run, value)
    if type(value) in _TEXT_OF:
        run.charge(_writing(value))
        return _TEXT_OF[type(value)](value)  # type: ignore[no-any-return]
    if level >= MAX_DEPTH:
        raise ErrorValue("cannot format a value that nests more than {} levels deep", MAX_DEPTH)
    if type(value) not in LISTS and type(value) not in DICTS:
        raise ErrorValue(f"%s cannot format {kind_of(value)}")
    run.charge(40)
    if type(value) in LISTS:
        members = [_text(run, member, level + 1) for member in value]
        return "[" + _joined(run, members, ", ") + "]"
    pairs = [(_text(run, k, level + 1), _text(run, v, level + 1)) for k, v in entries(value)]
    members = [_joined(run, pair, ": ") for pair in sorted(pairs)]
    return "{" + _joined(run, members, ", ") + "}"


def _writing(scalar: Any) -> int:
    if type(scalar) is bytes:
        return 20 + len(scalar) // 2
    return 80 if type(scalar) in (float, Timestamp, Duration) else 20


def _joined(run: Evaluation, pieces: Sequence[str], separator: str) -> str:
    """Pays as for the widest characters, and for the copy that brackets will make."""
    run.charge(10 + sum(map(len, pieces)) // 2)
    return separator.join(pieces)
