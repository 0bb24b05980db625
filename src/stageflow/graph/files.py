"""Reading JSON strictly."""

import json
from math import isinf
from os import PathLike
from typing import Any, NoReturn

from stageflow.exceptions import PipelineDefinitionError, Problem
from stageflow.graph.problems import quote
from stageflow.values import MAX_DEPTH


class JsonError(PipelineDefinitionError):
    """A text is not JSON. Its one problem gives the cause, and the place if it has one."""

    heading = "Invalid JSON"


def read_json(path: str | PathLike[str]) -> Any:
    """`parse_json` of a UTF-8 file. Errors name the file."""
    try:
        with open(path, encoding="utf-8-sig") as file:  # noqa: PTH123 - pathlib is slow to import
            text = file.read()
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
        cause = f"line {error.lineno}, column {error.colno}: {error.msg}"
        raise _refusal(origin, cause, (error.lineno, error.colno)) from None
    except RecursionError:
        raise _refusal(origin, f"a value nests more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise _refusal(origin, str(error)) from None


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
