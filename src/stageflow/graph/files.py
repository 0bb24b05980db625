"""Reading JSON strictly."""

import json
import re
from codecs import BOM_BE, BOM_LE
from math import isinf
from os import PathLike
from typing import Any, Final, NoReturn

from stageflow.exceptions import PipelineDefinitionError, Problem
from stageflow.values import MAX_DEPTH
from stageflow.wording import quote

_FENCED: Final = "the JSON is inside a Markdown fence; remove the ``` lines and all outside them"
_HABITS: Final = {
    r"```|~~~": _FENCED,
    r"//|/\*|#": "JSON has no comments; remove this one, or keep it under 'metadata'",
    r"['‘’“”]": 'JSON takes plain double quotes, as in "text"',
    r"(True|False|None)\b": "JSON spells these true, false and null",
}
"""What people and models write where JSON cannot have it."""


class JsonError(PipelineDefinitionError):
    """A text is not JSON. Its one problem gives the cause, and the place if it has one."""

    heading = "Invalid JSON"


def read_json(path: str | PathLike[str]) -> Any:
    """`parse_json` of a file in UTF-8, or in UTF-16 as PowerShell writes. Errors name the file."""
    with open(path, "rb") as file:  # noqa: PTH123 - pathlib is slow to import
        data = file.read()
    try:
        text = data.decode("utf-16" if data.startswith((BOM_LE, BOM_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise _refusal(str(path), f"not UTF-8 text (byte {error.start})") from None
    return parse_json(text, str(path))


def parse_json(text: str, origin: str | None = None) -> Any:
    """The value in `text`. A repeated key, NaN or an infinity is a `JsonError` too."""
    try:
        return json.loads(
            text, object_pairs_hook=_object, parse_constant=_constant, parse_float=_float
        )
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: {_cause(error)}"
        raise _refusal(origin, cause, (error.lineno, error.colno)) from None
    except RecursionError:
        raise _refusal(origin, f"a value nests more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise _refusal(origin, str(error)) from None


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "there is no text"
    if not before and re.search(r"(?m)^ {0,3}```", rest):
        return _FENCED
    if re.match(r",\s*[]}]", before[-1:] + rest) or re.match(r",\s*[]}]", rest):
        return "JSON takes no comma after the last item"
    return next((cause for habit, cause in _HABITS.items() if re.match(habit, rest)), error.msg)


def _refusal(origin: str | None, cause: str, position: tuple[int, int] | None = None) -> JsonError:
    message = f"{origin}: {cause}" if origin else cause
    return JsonError([Problem("error", "invalid_json", None, "", message, None, position)])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            owner = f" in the object with id {quote(members['id'])}" if "id" in members else ""
            raise ValueError(f"the key {quote(key)} is repeated{owner}")
        members[key] = value
    return members


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _float(text: str) -> float:
    number = float(text)
    if isinf(number):
        raise ValueError(f"the number {quote(text)} is too large")
    return number
