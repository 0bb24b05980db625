"""The one JSON encoding of everything that the server stores or sends."""

import json
from typing import Any

from stageflow.values import to_json

# ASCII, because a tenant's text may hold a NUL or half a surrogate pair, which neither Postgres
# nor UTF-8 can carry.
dump = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
"""Encode data that holds only JSON's own types."""


def dump_value(value: Any) -> str:
    """Encode whatever a frame or an event may hold."""
    return dump(to_json(value))
