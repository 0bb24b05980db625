"""Values and errors as JSON, and back. Nothing that is read is ever imported or executed."""

import sys
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from math import isfinite
from typing import Any, Final

from stageflow import cel
from stageflow.exceptions import CheckpointError
from stageflow.metering.budget import NOTHING
from stageflow.runtime.core.signals import Failure
from stageflow.runtime.core.visits import Place
from stageflow.values import freeze, to_json

_TAG: Final = "$"
"""A value that JSON lacks is `{"$": [tag, data]}`. A dict with that key is stored as pairs."""
_AS_IS: Final = frozenset({str, bool, type(None)})


def encode(value: Any, name: str) -> Any:
    """`name` says what the value is, for the error if it cannot be stored."""
    try:
        return _encode(value)
    except TypeError as error:
        raise CheckpointError(f"{name} cannot be stored: it holds {error}") from None


def encode_variables(values: Mapping[str, Any], names: Mapping[str, str] = NOTHING) -> Any:
    """The error names the variable at fault: the one that `names` gives for a key, or that key."""
    try:
        return _encode(dict(values))
    except TypeError:
        for key, value in values.items():
            encode(value, f"variable '{names.get(key, key)}'")
        return encode(dict(values), "an output's name")


def _encode(value: Any) -> Any:
    if type(value) in _AS_IS or (type(value) is int and abs(value) < 2**63):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(_encode, value))
    if not isinstance(value, dict):
        return _encode_scalar(value)
    members = map(_encode, value.values())
    if _TAG not in value and all(type(key) is str for key in value):
        return dict(zip(value, members, strict=True))
    return {_TAG: ["pairs", list(map(_encode, value)), list(members)]}


def _encode_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if isfinite(value) else {_TAG: ["float", str(value)]}
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return {_TAG: ["uint" if isinstance(value, cel.UInt) else "int", hex(value)]}
    if isinstance(value, (bytes, datetime)):
        return {_TAG: ["bytes" if isinstance(value, bytes) else "timestamp", to_json(value)]}
    if isinstance(value, timedelta):
        return {_TAG: ["duration", value.days, value.seconds, value.microseconds]}
    raise TypeError(f"an object of the class {type(value).__name__}")


_DECODERS: Final[dict[str, Callable[..., Any]]] = {
    "pairs": lambda keys, values: dict(zip(map(_as_key, keys), values, strict=True)),
    "float": float,
    "int": lambda digits: int(digits, 16),
    "uint": lambda digits: cel.UInt(int(digits, 16)),
    "bytes": b64decode,
    "timestamp": datetime.fromisoformat,
    "duration": timedelta,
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


def encode_place(place: Place) -> list[Any]:
    return [place.node_id, place.path, place.calls]


def encode_failure(failure: Failure) -> dict[str, Any]:
    return {
        "classes": [[cls.__module__, cls.__name__] for cls in type(failure.error).__mro__],
        "names": sorted(failure.names),
        "message": failure.message,
        "origin": encode_place(Place.of(failure.origin)),
    }


def decode_failure(fields: dict[str, Any]) -> Failure:
    error = _revive(fields["classes"], fields["message"])
    return Failure(error, Place(*fields["origin"]), fields["message"], frozenset(fields["names"]))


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
