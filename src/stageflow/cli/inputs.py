"""Variables and answers, as people type them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stageflow.cli.errors import Misuse
from stageflow.graph.files import parse_json, read_json
from stageflow.values import type_name

_TEXT_TYPES = ("string", "str", "string?", "str?", "str | None")
_TRUTHS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
# `{"a": 1` is JSON with a mistake in it, while `[urgent] help` and `{name}` are text.
_MEANT_AS_JSON = re.compile(r"""\s*(\{\s*["']|\[\s*["'\d\[{])""")


def read_value(text: str, declared: object = None) -> Any:
    """JSON if `text` is JSON, and otherwise itself, unless its `declared` type says better."""
    if declared in _TEXT_TYPES:
        return text
    if declared == "bool" and text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    try:
        return parse_json(text)
    except ValueError:
        if _MEANT_AS_JSON.match(text):
            raise
        return text


def read_variables(
    file: Path | None, assignments: list[str], declared: Mapping[str, Any]
) -> dict[str, Any]:
    """The starting frame: `--vars`, and over it each `--var`."""
    variables = read_json(file) if file else {}
    if not isinstance(variables, dict):
        raise Misuse(f"{file}: expected a JSON object of variables, got {type_name(variables)}")
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise Misuse(f"--var {assignment}: expected NAME=VALUE")
        try:
            variables[name] = read_value(text, declared.get(name))
        except ValueError as error:
            raise Misuse(f"--var {name}: {error} (for text, put it in double quotes)") from None
    for name in variables:
        if not name.isidentifier():
            raise Misuse(f"{name!r} cannot name a variable: use letters, digits and underscores")
    return variables


def read_answer(text: str, schema: Any) -> Any:
    """A request's payload. Where it has one field, that field's value alone will do."""
    if isinstance(schema, Mapping) and len(schema) == 1 and not text.lstrip().startswith("{"):
        ((name, declared),) = schema.items()
        return {name: read_value(text, declared)}
    return read_value(text, schema)
