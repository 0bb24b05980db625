"""The one JSON encoding of everything that the server stores or sends."""

from _json import encode_basestring_ascii, make_encoder
from typing import Any

from stageflow.values import to_json

# ASCII, because a tenant's text may hold a NUL or half a surrogate pair, which neither Postgres
# nor UTF-8 can carry. `JSONEncoder` would build this anew for each of a run's many small values.
_encode = make_encoder(
    markers=None,
    default=to_json,
    encoder=encode_basestring_ascii,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)


def dump(value: Any) -> str:
    try:
        return "".join(_encode(value, 0))
    except (ValueError, TypeError):  # a NaN or an odd key, for which `default` is not asked
        return "".join(_encode(to_json(value), 0))
