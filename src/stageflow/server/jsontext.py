"""The one JSON encoding of everything that the server stores or sends."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from stageflow.values import json_writer, to_json

__all__ = ["dump", "join", "quoted", "utc_text"]

# ASCII, because a tenant's text may hold a NUL or half a surrogate pair, which neither Postgres
# nor UTF-8 can carry.
_encode = json_writer(allow_nan=False)


def dump(value: Any) -> str:
    try:
        return _encode(value)
    except (ValueError, TypeError):  # a NaN or an odd key, for which `default` is not asked
        return _encode(to_json(value))


def join(members: Iterable[str]) -> str:
    """An object of members that are JSON already."""
    return f"{{{','.join(members)}}}"


def utc_text(moment: float) -> str:
    """A Unix time in ISO 8601."""
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def parse_object(text: str) -> dict[str, Any] | None:
    """A stored object, or `None` if its row is damaged."""
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
