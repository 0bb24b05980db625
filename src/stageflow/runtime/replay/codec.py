"""Values and errors as JSON, and back. Nothing that is read is ever imported or executed."""

import ipaddress
import sys
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from math import isfinite
from typing import Any, Final
from uuid import UUID
from zoneinfo import ZoneInfo

from stageflow import cel
from stageflow.exceptions import CheckpointError
from stageflow.metering.budget import NOTHING
from stageflow.runtime.core.signals import Failure
from stageflow.runtime.core.visits import StoredVisit
from stageflow.values import Pulse, freeze, to_json

_TAG: Final = "$"
"""A value that JSON lacks is `{"$": [tag, data]}`. A dict with that key is stored as pairs."""
_TEXTUAL: Final = frozenset(
    {Decimal, Fraction, UUID, date, time, ipaddress.IPv4Address, ipaddress.IPv6Address}
    | {
        ipaddress.IPv4Network,
        ipaddress.IPv6Network,
        ipaddress.IPv4Interface,
        ipaddress.IPv6Interface,
    }
)
"""What a database driver gives, and reads back from its text."""
_AS_IS: Final = frozenset({str, bool, type(None)})
_TO_THE_END: Final = Pulse(None)


def encode(value: Any, name: str, pulse: Pulse = _TO_THE_END) -> Any:
    """`name` says what the value is, for the error if it cannot be stored."""
    try:
        return _encode(value, pulse)
    except TypeError as error:
        raise CheckpointError(f"{name} cannot be stored: it holds {error}") from None


def encode_variables(
    values: Mapping[str, Any], names: Mapping[str, str] = NOTHING, pulse: Pulse = _TO_THE_END
) -> Any:
    """The error names the variable at fault: the one that `names` gives for a key, or that key."""
    try:
        return _encode(dict(values), pulse)
    except TypeError:
        for key, value in values.items():
            encode(value, f"variable '{names.get(key, key)}'", pulse)
        return encode(dict(values), "an output's name")


def _encode(value: Any, pulse: Pulse) -> Any:
    if type(value) in _AS_IS or (type(value) is int and abs(value) < 2**63):
        return value
    if not isinstance(value, (list, tuple, dict)):
        return _encode_scalar(value)
    if not value:  # they share one copy, as the server's estimates of memory assume
        return freeze(value)
    if not isinstance(value, dict):
        return list(map(_encode, pulse.over(value), repeat(pulse)))
    members = map(_encode, pulse.over(value.values()), repeat(pulse))
    if _TAG not in value and all(type(key) is str for key in value):
        return dict(zip(value, members, strict=True))
    return {_TAG: ["pairs", list(map(_encode, value, repeat(pulse))), list(members)]}


def _encode_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if isfinite(value) else {_TAG: ["float", str(value)]}
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return {_TAG: ["uint" if isinstance(value, cel.UInt) else "int", hex(value)]}
    if isinstance(value, bytes):
        return {_TAG: ["bytes", to_json(value)]}
    if isinstance(value, datetime):
        return {_TAG: ["timestamp", value.isoformat(), *_zone_of(value)]}
    if type(value) in _TEXTUAL:
        return {_TAG: [type(value).__name__, str(value)]}
    if isinstance(value, timedelta):
        return {_TAG: ["duration", value.days, value.seconds, value.microseconds]}
    raise TypeError(f"an object of the class {type(value).__name__}")


def _zone_of(moment: datetime) -> list[Any]:
    """What an offset alone would lose: the rules by which a day later is the same hour."""
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key is not None:
        return [zone.key, moment.fold]
    if zone is None or zone.utcoffset(None) is not None or hasattr(zone, "localize"):  # as pytz
        return []
    raise TypeError(f"a time zone of the class {type(zone).__name__}, which is not a ZoneInfo")


def _timestamp(text: str, zone: str | None = None, fold: int = 0) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if zone is None else moment.replace(tzinfo=ZoneInfo(zone), fold=fold)


_DECODERS: Final[dict[str, Callable[..., Any]]] = {
    "pairs": lambda keys, values: dict(zip(map(_as_key, keys), values, strict=True)),
    "float": float,
    "int": lambda digits: int(digits, 16),
    "uint": lambda digits: cel.UInt(int(digits, 16)),
    "bytes": b64decode,
    "timestamp": _timestamp,
    "duration": timedelta,
    **{cls.__name__: getattr(cls, "fromisoformat", cls) for cls in _TEXTUAL},
}


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, list) else key


def decode(fields: dict[str, Any]) -> Any:
    """The `object_hook` that undoes `encode`."""
    if _TAG not in fields:
        return fields
    tag, *data = fields[_TAG]
    return _DECODERS[tag](*data)


def freeze_each(values: Any) -> Any:
    """Freeze the members of a record's mapping, each of which may be as deep as a value can be."""
    if isinstance(values, dict):
        return {name: freeze(value) for name, value in values.items()}
    return [freeze_each(part) for part in values] if isinstance(values, list) else values


def encode_visit(visit: StoredVisit) -> list[Any]:
    return [visit.node_id, visit.path, visit.calls]


def encode_failure(failure: Failure) -> dict[str, Any]:
    return {
        "classes": [[cls.__module__, cls.__name__] for cls in type(failure.error).__mro__],
        "names": sorted(failure.names),
        "message": failure.message,
        "retry_after": failure.retry_after,
        "ends_block": failure.ends_block,
        "sources": failure.sources.copy(),
        "origin": encode_visit(StoredVisit.of(failure.origin)),
    }


def decode_failure(fields: dict[str, Any]) -> Failure:
    error = _revive(fields["classes"], fields["message"])
    origin, names = StoredVisit(*fields["origin"]), frozenset(fields["names"])
    failure = Failure(error, origin, fields["message"], names)
    failure.retry_after = fields.get("retry_after", 0)
    failure.ends_block, failure.sources = fields.get("ends_block"), fields.get("sources", [])
    return failure


def _revive(classes: list[list[str]], message: str) -> Exception:
    """An error with the stored name and text, of the nearest class that this process can make."""
    module, name = classes[0]
    for home, base_name in classes:
        with suppress(Exception):  # not loaded, or not to be made without arguments of its own
            return _error_of(vars(sys.modules[home])[base_name], module, name, message)
    return _error_of(Exception, module, name, message)


def _error_of(base: type[Exception], module: str, name: str, message: str) -> Exception:
    if not issubclass(base, Exception):
        raise TypeError(f"{base.__name__} is not an error")
    if (base.__module__, base.__name__) != (module, name) or not _prints_its_argument(base):
        base = type(name, (base,), {"__module__": module, "__str__": Exception.__str__})
    error = base.__new__(base)
    Exception.__init__(error, message)  # a frozen dataclass refuses a plain assignment
    return error


def _prints_its_argument(cls: type[Exception]) -> bool:
    return cls.__str__ in (Exception.__str__, OSError.__str__)
