"""A tenant's JSON Schema, applied by `jsonschema` within a bound on time.

The library runs patterns on a backtracking engine, compares items pairwise and quotes whole values
in its errors. This module replaces those parts, and looks at the clock at every subschema.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from time import thread_time
from typing import Any, Final

import attrs
from jsonschema import Draft3Validator, Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, ExpressionError, StageContractError

MAX_CHARACTERS: Final = 100_000
MAX_SECONDS: Final = 1
"""Of processor time, to read a schema or to check a reply."""
_MAX_UNEVALUATED: Final = 5_000
"""The `unevaluated` keywords take quadratic time in the members of one value."""

_MATCHES: Final = cel.compile("text.matches(pattern)")
_deadline: Final[ContextVar[float]] = ContextVar("deadline")

_Errors = Iterator[ValidationError]


class _TooCostly(Exception):
    pass


class ReplySchema:
    """A schema that has been found usable. Make and use one off the event loop."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise _unusable(f"it is over {MAX_CHARACTERS} characters long")
        _deadline.set(thread_time() + MAX_SECONDS)
        schema = _brief(json.loads(text))
        try:
            draft = _bounded(_draft(schema))
            if problem := _first_problem(draft(draft.META_SCHEMA), schema, "schema"):
                raise _unusable(problem)
            _check_parts(schema, draft.META_SCHEMA["$schema"])
        except (_TooCostly, RecursionError):
            raise _unusable("it is too complex") from None
        # With a registry of our own, the library fetches nothing.
        self._validator = draft(schema, registry=Registry())

    def problem(self, value: Any) -> str | None:
        """Why `value` cannot be said to fit."""
        _deadline.set(thread_time() + MAX_SECONDS)
        try:
            return _first_problem(self._validator, _brief(value), "data")
        except (_TooCostly, RecursionError):
            return "checking it takes too long"


@lru_cache(maxsize=64)
def read_schema(text: str) -> ReplySchema:
    return ReplySchema(text)


def _unusable(reason: str) -> StageContractError:
    return StageContractError(f"'schema' cannot be used: {reason}")


def _draft(schema: dict[str, Any]) -> Any:
    named = {"$schema": str(schema.get("$schema"))}
    try:
        draft = validators.validator_for(named, Draft202012Validator)
    except ValueError:
        raise _unusable("$schema is not an address") from None
    return Draft202012Validator if draft is Draft3Validator else draft


def _first_problem(validator: Any, value: Any, name: str) -> str | None:
    error = next(validator.iter_errors(value), None)
    return None if error is None else f"{name}{error.json_path[1:]:.200}: {error.message:.200}"


def _check_parts(schema: dict[str, Any], dialect: str) -> None:
    """Refuse, before a call is paid for, the references and patterns that would fail after it."""
    specification = specification_with(dialect)
    parts, targets = {}, []
    try:
        root = specification.create_resource(schema)
        waiting = [(schema, Registry().resolver_with_root(root))]
        while waiting:
            part, resolver = waiting.pop()
            _watch_clock()
            parts[id(part)] = part
            for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
                _matches(pattern, "")
            references = [part[k] for k in ("$ref", "$dynamicRef", "$recursiveRef") if k in part]
            targets += [resolver.lookup(reference).contents for reference in references]
            for inner in specification.subresources_of(part):
                if isinstance(inner, dict):
                    resource = specification.create_resource(inner)
                    waiting.append((inner, resolver.in_subresource(resource)))
    except (Unresolvable, ValueError, TypeError, AttributeError):
        raise _unusable("a reference leads nowhere in it, and none is fetched") from None
    except ExpressionError as error:
        raise _unusable(f"a pattern is not in RE2's syntax ({error})") from None
    if not all(id(target) in parts or isinstance(target, bool) for target in targets):
        raise _unusable("a reference leads to something other than a subschema")
    # Together, the library would run the patterns on its own engine.
    if {"unevaluatedProperties", "patternProperties"} <= set().union(*parts.values()):
        raise _unusable("it has both unevaluatedProperties and patternProperties")


@cache
def _bounded(draft: Any) -> Any:
    keywords: dict[str, Callable[..., _Errors]] = {
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "uniqueItems": _unique_items,
    }
    for name in draft.VALIDATORS.keys() & {"unevaluatedItems", "unevaluatedProperties"}:
        keywords[name] = _for_few_members(draft.VALIDATORS[name])
    bounded = validators.extend(draft, keywords)
    # The library's own changes to an unbounded class wherever a subschema has `$schema`.
    bounded.evolve = _evolve
    return bounded


def _evolve(validator: Any, **changes: Any) -> Any:
    _watch_clock()
    return attrs.evolve(validator, **changes)


def _watch_clock() -> None:
    if thread_time() > _deadline.get():
        raise _TooCostly


def _matches(pattern: str, text: str) -> bool:
    _watch_clock()
    try:
        return bool(_MATCHES.evaluate({"text": str(text), "pattern": _for_re2(pattern)}))
    except BudgetExceeded:
        raise _TooCostly from None


def _for_re2(pattern: str) -> str:
    escape = r"\\(?:u([0-9a-fA-F]{4})|.)"
    return re.sub(
        escape, lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], str(pattern)
    )


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> _Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> _Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], inner, path=name)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Any) -> _Errors:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name in value if isinstance(value, dict) else ():
        if name in named or any(_matches(pattern, name) for pattern in patterns):
            continue
        if inner is False:
            yield ValidationError(f"{name!r} is not an allowed property")
        else:
            yield from validator.descend(value[name], inner, path=name)


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> _Errors:
    # As decimals: in floats, 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> _Errors:
    if wanted and isinstance(value, list):
        seen = {json.dumps(item, sort_keys=True) for item in value}
        if len(seen) < len(value):
            yield ValidationError("an item is repeated")


def _for_few_members(keyword: Callable[..., _Errors]) -> Callable[..., _Errors]:
    def check(validator: Any, inner: Any, value: Any, schema: Any) -> _Errors:
        if isinstance(value, list | dict) and len(value) > _MAX_UNEVALUATED:
            raise _TooCostly
        return keyword(validator, inner, value, schema)

    return check


class _Object(dict[str, Any]):
    def __repr__(self) -> str:
        return "{...}"


class _Array(list[Any]):
    def __repr__(self) -> str:
        shown = ["[...]" if isinstance(item, list) else repr(item) for item in self[:8]]
        return f"[{', '.join(shown)}{', ...' if len(self) > 8 else ''}]"


class _String(str):
    def __repr__(self) -> str:
        return repr(self[:60] + "..." * (len(self) > 60))


def _brief(value: Any) -> Any:
    """A copy that prints in constant time, and in which 1.0 is 1."""
    if isinstance(value, dict):
        return _Object({_String(name): _brief(member) for name, member in value.items()})
    if isinstance(value, list):
        return _Array(map(_brief, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return _String(value) if isinstance(value, str) else value
