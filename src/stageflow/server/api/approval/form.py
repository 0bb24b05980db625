"""From a payload's schema to a form's fields, and from what was sent back to a payload."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any, Final, Literal

from stageflow.graph.files import parse_json
from stageflow.server.api.approval.words import Words

Kind = Literal["choice", "text", "int", "number", "lines", "json", "any"]

_KINDS: Final[dict[str, Kind]] = {
    "str": "text",
    "string": "text",
    "int": "int",
    "float": "number",
    "number": "number",
    "list<str>": "lines",
    "list<string>": "lines",
    "list[str]": "lines",
    "any": "any",
}
_NOTHING: Final = ("None", "null")
_QUOTED: Final = r"""'([^'\\]*)'|"([^"\\]*)\""""


@dataclass
class FormField:
    key: str | None
    """Its place in the payload. `None` if it is the whole."""
    name: str
    """In the form."""
    kind: Kind
    is_optional: bool = False
    choices: dict[str, Any] = field(default_factory=dict)
    """By the text that the form sends for each."""
    given: list[str] = field(default_factory=list)
    problem: str | None = None

    @property
    def chosen(self) -> str | None:
        return next((text for text in self.given if text in self.choices), None)

    @property
    def written(self) -> str:
        return next((text for text in self.given if text and text not in self.choices), "")


def fields_of(schema: Any) -> list[FormField]:
    if schema is None:
        return [FormField(None, "answer", "any", is_optional=True)]
    if not isinstance(schema, dict):
        return [_field(None, "answer", schema)]
    # A browser would change a name that holds a line break.
    return [
        _field(key, key if key.isidentifier() else f"field-{place}", declared)
        for place, (key, declared) in enumerate(schema.items())
    ]


def fill(fields: list[FormField], sent: Iterable[tuple[str, str]], words: Words) -> Any:
    """The payload, unless some field is left with a `problem`."""
    given = defaultdict[str, list[str]](list)
    for name, text in sent:
        given[name].append(text.replace("\r\n", "\n"))
    values = {}
    for each in fields:
        each.given = given[each.name]
        try:
            values[each.key] = _value(each, words, is_alone=len(fields) == 1)
        except ValueError as error:
            each.problem = str(error)
    return values.get(None, values)


def _field(key: str | None, name: str, declared: Any) -> FormField:
    if not isinstance(declared, str):
        return FormField(key, name, "lines" if declared == ["str"] else "json")
    options = [option.strip() for option in declared.split("|")]
    is_optional = any(option in _NOTHING or option.endswith("?") for option in options)
    options = [option.removesuffix("?").strip() for option in options if option not in _NOTHING]
    literals = [re.fullmatch(_QUOTED, option) for option in options]
    if options and all(literals):
        texts = [found[1] or found[2] or "" for found in literals if found]
        return FormField(key, name, "choice", is_optional, {text: text for text in texts})
    only = options[0] if len(options) == 1 else ""
    kind = "choice" if only == "bool" else _KINDS.get(only, "json")
    # A value of no declared type is most often a yes or a no.
    choices = {"true": True, "false": False} if kind in ("choice", "any") else {}
    return FormField(key, name, kind, is_optional, choices)


def _value(field: FormField, words: Words, is_alone: bool) -> Any:
    text = field.written
    if field.chosen is not None:
        if text.strip():
            raise ValueError(words.one_only)
        return field.choices[field.chosen]
    if not text.strip() and field.is_optional:
        return None
    if field.kind == "lines":
        return [line.strip() for line in text.split("\n") if line.strip()]
    if field.kind == "text" or (field.kind == "any" and not text.strip() and not is_alone):
        return text
    if not text.strip() or field.kind == "choice":
        raise ValueError(words.needed)
    return _parsed(text, field.kind, words)


def _parsed(text: str, kind: Kind, words: Words) -> Any:
    problem = {"int": words.not_whole, "number": words.not_number}.get(kind, words.not_json)
    try:
        # A browser's number field may send 007 or .5, which JSON does not allow.
        value = Decimal(text) if kind in ("int", "number") else parse_json(text)
    except (ValueError, InvalidOperation):
        if kind == "any":
            return text
        raise ValueError(problem) from None
    if not isinstance(value, Decimal):
        return value
    if not value.is_finite() or value.adjusted() > 17 or (kind == "int" and value % 1):
        raise ValueError(problem)
    return float(value) if value % 1 else int(value)
