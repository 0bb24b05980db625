"""Explaining a document of the wrong shape.

msgspec decides, but it stops at the first fault and does not name a dict's key. This walks the
same declarations to say everything that is wrong, and exactly where.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Final, TypeVar

from msgspec import inspect as spec

from stageflow.document import NODE_CLASSES, Document, Path
from stageflow.document.base import MAX_NAME, is_name
from stageflow.document.budgets import DECIMAL_PATTERN
from stageflow.document.durations import DURATION_PATTERN
from stageflow.graph.problems import Place, Report
from stageflow.phrases import Phrase, shown
from stageflow.wording import clip, dotted

T = TypeVar("T")

_KINDS: Final[dict[type[spec.Type], tuple[Phrase, Any]]] = {
    spec.StrType: (Phrase("word.string"), str),
    spec.IntType: (Phrase("word.integer"), int),
    spec.FloatType: (Phrase("word.number"), (int, float)),
    spec.BoolType: (Phrase("word.bool"), bool),
    spec.NoneType: (Phrase("word.null"), type(None)),
    spec.ListType: (Phrase("word.list"), (list, tuple, set, frozenset)),
    spec.DictType: (Phrase("word.object"), Mapping),
    spec.StructType: (Phrase("word.object"), Mapping),
}
_PATTERNS: Final = {
    DURATION_PATTERN: Phrase("word.duration"),
    DECIMAL_PATTERN: Phrase("word.decimal"),
}


def explain(raw: Any, place: Place, report: Report, turns: Iterator[int]) -> None:
    """Report each way in which `raw`, less its subpipelines, is not a pipeline.

    Each value that it looks at uses up one of `turns`.
    """
    _Explainer(place, report, turns).value(_declaration(Document), raw, ())


@cache
def _declaration(struct: type) -> spec.Type:
    return spec.type_info(struct)


class _Explainer:
    """Explains a document or one of its nodes. Paths lead from there."""

    def __init__(self, place: Place, report: Report, turns: Iterator[int], label: str = "") -> None:
        self.place = place
        self.report = report
        self.turns = turns
        self.label = label

    def fault(
        self, path: Path, text: Phrase, key: str | None = None, hint: Phrase | None = None
    ) -> None:
        """`key` is a key of the object at `path`, for the pointer to lead on to."""
        place = self.place.at(*path) if key is None else self.place.at(*path, key)
        self.report.add(place, text, hint, label=dotted(path, self.label))

    def over(self, members: Iterable[T]) -> Iterator[T]:
        for member, _ in zip(members, self.turns, strict=False):
            if self.report.full:
                return
            yield member

    def value(self, declared: spec.Type, value: Any, path: Path) -> None:
        if isinstance(declared, spec.AnyType) or self.report.full:
            return
        if isinstance(declared, spec.LiteralType):
            self.one_of(declared.values, value, path)
            return
        choices = declared.types if isinstance(declared, spec.UnionType) else (declared,)
        chosen = next((choice for choice in choices if _is_kind(choice, value)), None)
        if chosen is None and value is None and path == ("body",):  # as in a block just drawn
            self.fault(path, Phrase("wrong_type.link"))
        elif chosen is None:
            wanted = tuple(dict.fromkeys(_KINDS[type(choice)][0] for choice in choices))
            self.fault(path, Phrase("wrong_type", expected=wanted, got=shown(value)))
        elif isinstance(chosen, spec.StructType) and chosen.tag:
            self.node(value, path)
        elif isinstance(chosen, spec.StructType):
            self.fields(chosen, value, path)
        elif isinstance(chosen, spec.DictType):
            self.entries(chosen, value, path)
        elif complaint := _out_of_bounds(chosen, value):
            self.fault(path, complaint)
        elif isinstance(chosen, spec.ListType):
            for index, item in self.over(enumerate(value)):
                self.value(chosen.item_type, item, (*path, index))

    def one_of(self, allowed: tuple[Any, ...], value: Any, path: Path) -> bool:
        if any(type(value) is type(choice) and value == choice for choice in allowed):
            return True
        hint = self.report.suggest(value, [c for c in allowed if isinstance(c, str)])
        if len(allowed) > 1:
            text = Phrase("invalid_value.choice", expected=allowed, got=shown(value))
        else:
            text = Phrase("invalid_value", expected=allowed[0], got=shown(value))
        self.fault(path, text, hint=hint)
        return False

    def node(self, raw: Mapping[Any, Any], path: Path) -> None:
        place, node_id = self.place.at(*path), raw.get("id")
        if is_name(node_id):
            inside = _Explainer(place._replace(node=node_id), self.report, self.turns, node_id)
        else:
            inside = _Explainer(place, self.report, self.turns, dotted(path))
        if "type" not in raw:
            inside.fault((), Phrase("missing_field", field="type"), "type")
        elif inside.one_of(tuple(NODE_CLASSES), raw["type"], ("type",)):
            inside.fields(_declaration(NODE_CLASSES[raw["type"]]), raw, ())

    def fields(self, declared: Any, raw: Mapping[Any, Any], path: Path) -> None:
        fields = {field.encode_name: field for field in declared.fields}
        for name, field in fields.items():
            if field.required and name not in raw:
                self.fault(path, Phrase("missing_field", field=name), name)
        for key, value in self.over(raw.items()):
            if key in fields:
                self.value(fields[key].type, value, (*path, key))
            elif not (declared.tag and key == "type"):
                hint = self.report.suggest(key, fields) or Phrase("hint.keys", choices=[*fields])
                name = key if isinstance(key, str) else None
                self.fault(path, Phrase("unknown_field", field=shown(key)), name, hint)

    def entries(self, declared: spec.DictType, raw: Mapping[Any, Any], path: Path) -> None:
        for key, value in self.over(raw.items()):
            if not isinstance(key, str):
                self.fault(path, Phrase("wrong_type.key", got=shown(key)))
            elif not _out_of_bounds(declared.key_type, key):
                self.value(declared.value_type, value, (*path, key))
            elif key:
                self.fault(path, Phrase("invalid_value.long_key", key=clip(key), limit=MAX_NAME))
            else:
                self.fault(path, Phrase("invalid_value.empty_key"))


def _is_kind(declared: spec.Type, value: Any) -> bool:
    if isinstance(value, bool):
        return isinstance(declared, spec.BoolType)
    return isinstance(value, _KINDS[type(declared)][1])


def _out_of_bounds(declared: spec.Type, value: Any) -> Phrase | None:
    if isinstance(declared, (spec.StrType, spec.ListType)):
        if declared.min_length and not value:
            return Phrase("invalid_value.empty")
        if declared.max_length and len(value) > declared.max_length:
            return Phrase("invalid_value.long", limit=declared.max_length)
    pattern = declared.pattern if isinstance(declared, spec.StrType) else None
    if pattern and not re.search(pattern, value):
        return Phrase("invalid_value", expected=_PATTERNS[pattern], got=value)
    if isinstance(declared, (spec.IntType, spec.FloatType)):
        # Negated, so that NaN fails.
        if declared.ge is not None and not value >= declared.ge:
            return Phrase("invalid_value.at_least", limit=declared.ge, got=shown(value))
        if declared.gt is not None and not value > declared.gt:
            return Phrase("invalid_value.above", limit=declared.gt, got=shown(value))
        if declared.le is not None and not value <= declared.le:
            return Phrase("invalid_value.at_most", limit=declared.le, got=shown(value))
    return None
