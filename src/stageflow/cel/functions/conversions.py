"""Conversions between types, and base64."""

import re
from base64 import b64decode, b64encode
from math import isinf, isnan
from typing import Any, Final

from stageflow.cel.cost import Evaluation, copying
from stageflow.cel.datatypes import (
    KINDS,
    TYPE_OF_KIND,
    Type,
    UInt,
    checked_int,
    checked_uint,
    native,
    to_double,
)
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.table import FLAT, METERED, define, overload

_DOUBLE: Final = r"(?ai)[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|inf|infinity|nan)"
_BOOLS: Final = {
    **dict.fromkeys(["1", "t", "T", "true", "True", "TRUE"], True),
    **dict.fromkeys(["0", "f", "F", "false", "False", "FALSE"], False),
}

define("dyn(any)", FLAT, lambda value: value)
for _kind in ("int", "uint", "double", "bool", "string", "bytes", "timestamp", "duration"):
    define(f"{_kind}({_kind})", FLAT, lambda value: value)


@overload("type(any)", METERED)
def _type(run: Evaluation, value: Any) -> Type:
    kind = KINDS.get(type(native(run, value)))
    if kind is None:
        raise ErrorValue("a host object has no CEL type")
    return TYPE_OF_KIND[kind]


@overload("int(double)", FLAT)
def _int_of_double(number: float) -> int:
    if not -(2.0**63) < number < 2.0**63:
        raise ErrorValue("{} is out of range for an int", number)
    return int(number)


@overload("uint(double)", 8)
def _uint_of_double(number: float) -> UInt:
    if not 0 <= number < 2.0**64:
        raise ErrorValue("{} is out of range for a uint", number)
    return UInt(number)


def _parse_integer(text: str) -> int:
    """Stricter than `int()`, which takes spaces, underscores and the digits of any script."""
    digits = text[1:] if text.startswith(("+", "-")) else text
    if not (digits.isascii() and digits.isdigit()):
        raise ErrorValue("{} is not an integer", text)
    number = int(digits.lstrip("0")[:21] or "0")  # 21 digits are out of any range
    return -number if text[0] == "-" else number


def _parsing(text: str) -> int:
    return 20 + len(text) // 4


define("int(uint)", FLAT, lambda number: checked_int(int(number)))
define("uint(int)", 8, checked_uint)
define("int(string)", _parsing, lambda text: checked_int(_parse_integer(text)))
define("uint(string)", _parsing, lambda text: checked_uint(_parse_integer(text)))
define("double(int|uint)", FLAT, to_double)


@overload("double(string)", lambda text: 30 + len(text))
def _parse_double(text: str) -> float:
    if not re.fullmatch(_DOUBLE, text):
        raise ErrorValue("{} is not a number", text)
    number = float(text)
    if isinf(number) and text[-1] not in "fFyY":
        raise ErrorValue("{} is out of range for a double", text)
    return number


@overload("bool(string)", copying)
def _parse_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise ErrorValue("{} is not a bool", text)
    return _BOOLS[text]


@overload("string(int|uint)", 8)
def integer_text(number: int) -> str:
    return str(checked_uint(number) if number > 0 else checked_int(number))


@overload("string(double)", 40)
def double_text(number: float) -> str:
    """A whole double is written as the int would be, since JSON does not tell them apart."""
    if isnan(number):
        return "NaN"
    if isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return f"{number:.0f}" if number.is_integer() and abs(number) < 1e21 else repr(number)


define("string(bool)", FLAT, lambda value: "true" if value else "false")


@overload("string(bytes)", lambda data: 4 + len(data) // 4)
def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ErrorValue("the bytes are not valid UTF-8") from None


@overload("bytes(string)", lambda text: 4 + copying(text))
def encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ErrorValue("the string holds half of a surrogate pair") from None


define("base64.encode(bytes)", lambda data: 8 + len(data) // 4, lambda b: b64encode(b).decode())


@overload("base64.decode(string)", lambda text: 16 + len(text) // 4)
def _from_base64(text: str) -> bytes:
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise ErrorValue("{} is not base64", text) from None
