"""Values in JSON's own types."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from json import encoder
from math import isfinite
from typing import Any, Final

from stageflow.values.frozen import GrownList

# By name, so that a host that has no such values never loads their modules.
_SHOWN_AS_TEXT: Final = frozenset(
    {("decimal", "Decimal"), ("uuid", "UUID")}
    | {("ipaddress", f"IPv{v}{kind}") for v in (4, 6) for kind in ("Address", "Network")}
)


def to_json(value: Any) -> Any:
    """`value` in JSON's own types, as clients see it and as `json_size` measures it.

    Bytes become base64, dates and times ISO 8601, durations `"1.5s"`, NaN and the infinities null,
    a decimal, a UUID or an IP address its usual text, and any other object `<its class>`.
    """
    if isinstance(value, Mapping):
        return dict(zip(map(key_text, value), map(to_json, value.values()), strict=True))
    if isinstance(value, (list, tuple)):
        return list(map(to_json, value))
    if isinstance(value, float):
        return value if isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if type(value) is GrownList:
        return to_json(value.whole())
    return object_text(value)


def object_text(value: Any) -> str:
    """The text for a value that JSON has no type for."""
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if is_textual(type(value)):
        return str(value)
    return f"<{type(value).__name__}>"


def is_textual(kind: type) -> bool:
    """Whether it is a decimal, a UUID or an IP address."""
    return any((cls.__module__, cls.__name__) in _SHOWN_AS_TEXT for cls in kind.__mro__)


def key_text(key: Any) -> str:
    if isinstance(key, bool):
        return "true" if key else "false"
    return key if isinstance(key, str) else str(to_json(key))


def json_writer(*, allow_nan: bool) -> Callable[[Any], str]:
    """A function that writes compact JSON in ASCII.

    `JSONEncoder.encode` sets itself up at each call, which is most of what a small value costs.
    """
    quoted = encoder.encode_basestring_ascii
    make: Any = encoder.c_make_encoder  # type: ignore[attr-defined]
    write = make(None, to_json, quoted, None, ":", ",", False, False, allow_nan)
    return lambda value: "".join(write(value, 0))
