"""Finding stages by keywords, and describing each in a few lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from math import log
from typing import Any, Final

from stageflow.wording import shorten

Spec = Mapping[str, Any]

_IN_FULL: Final = 5
_BY_NAME: Final = 200
_PROSE: Final = 400
_FORMULA: Final = 80
_STEM: Final = 5
"""Letters that two words must share, so that "summary" finds "summarise"."""
_NOISE: Final = {"a", "an", "the", "of", "to", "in", "for", "and", "or", "by", "stage"}
_NESTING: Final = 4
_KINDS: Final = {"integer": "int", "boolean": "bool"}
_BOUNDS: Final = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "maxLength": "length <=",
    "maxItems": "length <=",
    "pattern": "matching",
    "format": "as",
}


def find(specs: Mapping[str, Spec], query: str) -> str:
    """The stages that `query` names, or else the best few in full, and the names of the others."""
    asked = dict.fromkeys(re.findall(r"[\w.-]+", query))
    if asked and asked.keys() <= specs.keys():
        return "\n\n".join(_describe(specs[name]) for name in asked)
    if not (ranked := _rank(specs, query)):
        names = _listed(sorted(specs)) if specs else "none"
        return f"{'Nothing matches. ' if query.strip() else ''}The stages are: {names}"
    parts = [_describe(specs[name]) for name in ranked[:_IN_FULL]]
    if others := ranked[_IN_FULL : 4 * _IN_FULL]:
        parts.append(f"Also matching: {_listed(others)}")
    return "\n\n".join(parts)


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - _BY_NAME} more" if len(names) > _BY_NAME else ""
    return f"{', '.join(names[:_BY_NAME])}{more}. Search for names to see those stages in full."


def _rank(specs: Mapping[str, Spec], query: str) -> list[str]:
    """A word counts most in a name and least in a field, and more the fewer stages have it."""
    wanted, weights = _stems(query), {}
    for name, spec in specs.items():
        fields = (*spec["arguments"], *spec["outputs"])
        places = {
            1: " ".join(f"{field['name']} {field['description'] or ''}" for field in fields),
            2: f"{spec['description'] or ''} {spec['category'] or ''}",
            4: name,
        }
        weights[name] = {stem: n for n, text in places.items() for stem in _stems(text) & wanted}
    holders = Counter(stem for found in weights.values() for stem in found)
    scores = {
        name: sum(n * log(1 + len(specs) / holders[stem]) for stem, n in sorted(found.items()))
        for name, found in weights.items()
        if found
    }
    return sorted(scores, key=lambda name: (-scores[name], name))


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {word.removesuffix("s")[:_STEM] for word in words if word not in _NOISE}


def _describe(spec: Spec) -> str:
    lines = [f"{spec['stage_name']}: {_prose(spec['description'])}".removesuffix(": ")]
    lines += _fields("argument", spec["arguments"])
    lines += _fields("output", spec["outputs"])
    for meter, amount in spec["reserve"].items():
        is_long = len(str(amount)) > _FORMULA
        lines.append(f"reserves {meter}" + (", by its arguments" if is_long else f" = {amount}"))
    if asks := ", ".join(asked["type"] for asked in spec["allowed_inputs"]):
        lines.append(f"may ask a person for: {asks}")
    return "\n  ".join(lines)


def _fields(role: str, fields: list[Spec]) -> Iterator[str]:
    for field in fields:
        name = (
            "(any other name)" if field["name"] == "*" else field["name"] + "?" * field["optional"]
        )
        kind = _spell(field["schema"], field["schema"], _NESTING)
        default = "" if field.get("default") is None else f" = {_literal(field['default'])}"
        prose = _prose(field["description"])
        yield f"{role} {name}: {kind}{default}" + (f"  # {prose}" if prose else "")


def _spell(schema: Any, root: Spec, levels: int) -> str:
    """A JSON Schema in the notation of declared types, which is several times shorter."""
    if not isinstance(schema, dict):
        return "any"
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        return _spell(root.get("$defs", {}).get(name), root, levels - 1) if levels > 0 else "any"
    if "enum" in schema or "const" in schema:
        return shorten(" | ".join(map(_literal, schema.get("enum") or [schema["const"]])), _PROSE)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        kinds = [_spell(choice, root, levels) for choice in choices]
    else:
        named = schema.get("type", "any")
        names = named if isinstance(named, list) else [named]
        kinds = [_spell_kind(name, schema, root, levels) for name in names]
    bounds = ", ".join(f"{sign} {schema[key]}" for key, sign in _BOUNDS.items() if key in schema)
    return " | ".join(dict.fromkeys(kinds)) + (f" ({shorten(bounds, _PROSE)})" if bounds else "")


def _spell_kind(kind: str, schema: Spec, root: Spec, levels: int) -> str:
    if kind not in ("array", "object"):
        return _KINDS.get(kind, kind)
    if kind == "object" and levels > 0 and (members := schema.get("properties")):
        required = schema.get("required", ())
        fields = (
            f"{name}{'?' * (name not in required)}: {_spell(member, root, levels - 1)}"
            for name, member in members.items()
        )
        return f"{{{', '.join(fields)}}}"
    name, key = ("list", "items") if kind == "array" else ("map", "additionalProperties")
    inner = _spell(schema.get(key), root, levels)
    return name if inner == "any" else f"{name}<{inner}>"


def _literal(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), _PROSE)


def _prose(text: str | None) -> str:
    return shorten(" ".join((text or "").split()), _PROSE)
