"""Reading JSON strictly."""

import json
import re
from codecs import BOM_BE, BOM_LE
from math import isinf
from os import PathLike
from typing import Any, Final, NoReturn

from stageflow.exceptions import PipelineDefinitionError
from stageflow.graph.problems import Place, make_problem
from stageflow.phrases import Phrase, shown
from stageflow.values import MAX_DEPTH

_FENCED: Final = Phrase("json.fence")
_HABITS: Final = {
    r"```|~~~": _FENCED,
    r"//|/\*|#": Phrase("json.comment"),
    r"['‘’“”]": Phrase("json.quotes"),
    r"(True|False|None)\b": Phrase("json.python"),
}
"""What people and models write where JSON cannot have it."""

_COMPLAINTS: Final = {
    "Expecting value": Phrase("json.value"),
    "Expecting ',' delimiter": Phrase("json.comma"),
    "Expecting ':' delimiter": Phrase("json.colon"),
    "Expecting property name enclosed in double quotes": Phrase("json.key"),
    "Extra data": Phrase("json.extra"),
    "Unterminated string starting at": Phrase("json.open_string"),
    "Invalid control character at": Phrase("json.control"),
    "Invalid \\escape": Phrase("json.escape"),
    "Invalid \\uXXXX escape": Phrase("json.escape"),
}
"""Python's decoder has no codes but these."""


class JsonError(PipelineDefinitionError):
    """A text is not JSON. Its one problem gives the cause, and the place if it has one."""

    heading = "Invalid JSON"


class _Refused(Exception):
    """What Python's decoder would take. The argument is a `Phrase`."""


def read_json(path: str | PathLike[str]) -> Any:
    """`parse_json` of a file in UTF-8, or in UTF-16 as PowerShell writes. Errors name the file."""
    with open(path, "rb") as file:  # noqa: PTH123 - pathlib is slow to import
        data = file.read()
    try:
        text = data.decode("utf-16" if data.startswith((BOM_LE, BOM_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise _refusal(str(path), Phrase("invalid_json.encoding", byte=error.start)) from None
    return parse_json(text, str(path))


def parse_json(text: str, origin: str | None = None) -> Any:
    """The value in `text`. A repeated key, NaN or an infinity is a `JsonError` too."""
    try:
        return json.loads(
            text, object_pairs_hook=_object, parse_constant=_constant, parse_float=_float
        )
    except json.JSONDecodeError as error:
        cause = Phrase("invalid_json", line=error.lineno, column=error.colno, reason=_cause(error))
        raise _refusal(origin, cause, (error.lineno, error.colno)) from None
    except RecursionError:
        raise _refusal(origin, Phrase("invalid_json.deep", limit=MAX_DEPTH)) from None
    except _Refused as error:
        raise _refusal(origin, error.args[0]) from None
    except ValueError:  # Python's own limit on an int
        raise _refusal(origin, Phrase("invalid_json.digits")) from None


def _cause(error: json.JSONDecodeError) -> Phrase:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return Phrase("json.empty")
    if not before and re.search(r"(?m)^ {0,3}```", rest):
        return _FENCED
    if re.match(r",\s*[]}]", before[-1:] + rest) or re.match(r",\s*[]}]", rest):
        return Phrase("json.last_comma")
    plain = _COMPLAINTS.get(error.msg) or Phrase("json.other", detail=error.msg)
    return next((cause for habit, cause in _HABITS.items() if re.match(habit, rest)), plain)


def _refusal(
    origin: str | None, cause: Phrase, position: tuple[int, int] | None = None
) -> JsonError:
    return JsonError([make_problem(Place(), cause, label=origin, position=position)])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            if "id" in members:
                raise _Refused(Phrase("invalid_json.repeated_in", key=key, id=shown(members["id"])))
            raise _Refused(Phrase("invalid_json.repeated", key=key))
        members[key] = value
    return members


def _constant(name: str) -> NoReturn:
    raise _Refused(Phrase("invalid_json.constant", name=name))


def _float(text: str) -> float:
    number = float(text)
    if isinf(number):
        raise _Refused(Phrase("invalid_json.large", number=text))
    return number
