"""What a problem says, as a key and parameters that `en.toml` and `ru.toml` put into words.

A template is a format string, with these specs besides Python's own:

    {name:q}             quoted and cut short, as a tenant's text must be
    {count:step|steps}   the number, and the form of the noun that goes with it
    {names:or}           a tuple joined by "or"; with `->`, by arrows; otherwise by commas
    {type:node}          a node type, quoted, by its name in the editor where a language has one

A parameter that is itself a `Phrase` is worded in the same language.
"""

import re
from functools import cache
from math import isfinite
from string import Formatter
from typing import Any, Final

from stageflow.values import type_name
from stageflow.wording import ECHO, clip, printable, quote, shorten

LOCALES: Final = ("en", "ru")
"""The first is the fallback."""

_TENANTS_ENGLISH: Final = "en-x-plan"
_LONGEST: Final = 300
_PREFERENCE: Final = r"\s*([A-Za-z]+)[\w-]*\s*(?:;\s*[qQ]=([01](?:\.\d{0,3})?)\s*)?"


class Phrase:
    """A sentence, or a part of one, not yet in any language. `str` gives it in English."""

    __slots__ = ("_params", "key")

    def __init__(self, key: str, /, **params: Any) -> None:
        self.key = key
        self._params = {name: _kept(value) for name, value in params.items()}

    def worded(self, locale: str) -> str:
        if locale != _TENANTS_ENGLISH:
            locale = choose_locale(locale)
        return _Wording(locale).vformat(catalogue(locale)[self.key], (), self._params)

    def params(self, locale: str) -> dict[str, Any]:
        """Its parameters as JSON."""
        return {name: _as_json(value, locale) for name, value in self._params.items()}

    def __str__(self) -> str:
        return self.worded(LOCALES[0])

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Phrase) and (self.key, self._params) == (other.key, other._params)

    def __hash__(self) -> int:
        return hash((self.key, *self._params.values()))


def shown(value: object) -> object:
    """Any value of a tenant's as a parameter: itself if it can be echoed, or else its type."""
    if isinstance(value, (str, float)) or (isinstance(value, int) and abs(value) < 10**ECHO):
        return value
    return Phrase("word.null") if value is None else Phrase("word.type", name=type_name(value))


def choose_locale(preferred: str | None) -> str:
    """The best of `LOCALES` for a tag such as `ru_RU`, or for an `Accept-Language` header."""
    if preferred in LOCALES:
        return preferred
    best, weight = LOCALES[0], 0.0
    for choice in (preferred or "")[:_LONGEST].split(","):
        found = re.fullmatch(_PREFERENCE, choice)
        if found and found[1].lower() in LOCALES and float(found[2] or 1) > weight:
            best, weight = found[1].lower(), float(found[2] or 1)
    return best


def for_tenants(locale: str) -> str:
    """That language as a server speaks it: its tenants know their policy as their plan."""
    return _TENANTS_ENGLISH if locale == "en" else locale


@cache
def catalogue(locale: str) -> dict[str, str]:
    """The templates of one language, by key."""
    import tomllib  # here, since a sound graph needs no words
    from importlib.resources import files

    if locale == _TENANTS_ENGLISH:
        return {key: text.replace("policy", "plan") for key, text in catalogue("en").items()}
    return tomllib.loads((files(__name__) / f"{locale}.toml").read_text("utf-8"))


class _Wording(Formatter):
    def __init__(self, locale: str) -> None:
        self._locale = locale
        self._words = catalogue(locale)

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Phrase):
            return value.worded(self._locale)
        if format_spec in ("or", "->"):
            joint = self._words["grammar.or"] if format_spec == "or" else " -> "
            return joint.join(self.format_field(member, "") for member in value)
        if isinstance(value, tuple):
            return ", ".join(self.format_field(member, format_spec) for member in value)
        if format_spec == "node":
            return self.format_field(self._words.get(f"node.{value}", value), "q")
        if format_spec == "q":
            is_text = isinstance(value, str)
            return self._words["grammar.quoted"].format(clip(value)) if is_text else quote(value)
        if "|" in format_spec:
            return f"{value} {_plural(value, *format_spec.split('|'))}"
        return printable(format(value, format_spec))


def _plural(number: float, one: str, few: str, many: str | None = None) -> str:
    """English has two forms, and Russian three."""
    if many is None:
        return one if number == 1 else few
    if number % 100 // 10 != 1 and number % 10 == 1:
        return one
    return few if number % 1 or (number % 100 // 10 != 1 and number % 10 in (2, 3, 4)) else many


def _kept(value: Any) -> Any:
    """A problem outlives its document, so it keeps nothing large of it."""
    if isinstance(value, (list, tuple)):
        return tuple(map(_kept, value))
    return shorten(value, _LONGEST) if isinstance(value, str) else value


def _as_json(value: Any, locale: str) -> Any:
    if isinstance(value, Phrase):
        return value.worded(locale)
    if isinstance(value, tuple):
        return [_as_json(member, locale) for member in value]
    is_number = isinstance(value, int) or (isinstance(value, float) and isfinite(value))
    return value if is_number else printable(str(value))
