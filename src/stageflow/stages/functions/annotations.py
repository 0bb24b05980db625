"""What pydantic makes of one annotation: its JSON Schema, its type, and a way to convert."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from enum import Enum
from typing import Any, Final, Literal, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError

from stageflow.exceptions import StageContractError
from stageflow.stages.fields import Field
from stageflow.stages.functions import Described
from stageflow.stages.spec import Prose
from stageflow.typesystem.json_schema import DEFS, Schema, SchemaReader, inlined, reachable
from stageflow.wording import clip, dotted

_SCALARS: Final = frozenset({"str", "int", "bool", "none", "literal", "nullable", "union"})
_CHECKED: Final = frozenset(
    {"type", "metadata", "strict", "ge", "le", "max_length", "expected"}
    | {"schema", "choices", "items_schema", "keys_schema", "values_schema"}
)
"""The keys of pydantic's core schema whose whole meaning a `Type` holds."""
_SAFE_TO_HASH: Final = ("str", "bytes", "bool", "literal", "enum", "any")
"""`any` as a dict's key, which arrives as a string."""
_NOT_DATA: Final = ("generator", "is-subclass", "callable")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Annotation:
    def __init__(
        self,
        annotation: Any,
        mode: Literal["validation", "serialization"],
        scope: Mapping[str, Any],
    ) -> None:
        try:
            if sys.version_info < (3, 12):
                _admit_typed_dicts(annotation, scope, set())
            self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.adapter.rebuild(_types_namespace=scope)  # if a quoted name left it unfinished
            self.schema = self.adapter.json_schema(mode=mode, schema_generator=_Untitled)
        except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, NameError) as error:
            cause = re.split(r"\. |\n\n", str(error))[0]
            raise StageContractError(f"its type cannot be described as JSON ({cause})") from None
        self.defs: Schema = self.schema.pop("$defs", {})
        self._reader = SchemaReader(self.defs)
        self._parts = [part for part in _mappings(self.adapter.core_schema) if _kind(part)]
        if any(_kind(part) in _NOT_DATA for part in self._parts):
            raise StageContractError("its type cannot be described as JSON; is it a list?")

    def is_only(self, *kinds: str) -> bool:
        """Whether it is made of JSON's scalars and `kinds`, and the checker enforces all of it."""
        return all(
            (_kind(part) in _SCALARS or _kind(part) in kinds)
            and part.keys() <= _CHECKED
            and all(type(each) in (str, int, bool) for each in part.get("expected", ()))
            and _kind(part.get("keys_schema", {})) in (None, "str", "any")
            for part in self._parts
        )

    @property
    def hashes_numbers(self) -> bool:
        """Whether converting fills a set or a dict with values whose hashes a graph can choose."""
        hashed = [part.get("keys_schema") for part in self._parts if _kind(part) == "dict"]
        sets = [part for part in self._parts if _kind(part) in ("set", "frozenset")]
        hashed += [part.get("items_schema", {}) for part in sets]
        is_open = any(_kind(part.get("items_schema", {})) in (None, "any") for part in sets)
        return is_open or any(each and _kind(each) not in _SAFE_TO_HASH for each in hashed)

    def field(self, name: str, schema: Schema, description: Prose = "") -> Field:
        """The field that `schema`, which is this annotation's own or a part of it, describes."""
        schema = {key: held for key, held in schema.items() if key != "default"}
        own = schema.pop("description", "")
        description = schema.pop(Described.KEYWORD, None) or description or own
        admits = self._reader.read(schema)
        whole = inlined(schema, self.defs)
        return Field(name, admits.text, description=description, admits=admits, schema=whole)

    def check_input(self) -> None:
        """Refuse what no JSON converts to, or what a graph could make take exponential time."""
        for part in _mappings(self.adapter.core_schema):
            if part.get("regex_engine") == "python-re" or isinstance(
                part.get("pattern"), re.Pattern
            ):
                raise StageContractError("Python's re can backtrack; give the pattern as a string")
            options = part.get("expected", ()) if _kind(part) == "literal" else ()
            if any(isinstance(each, Enum) and each != each.value for each in options):
                raise StageContractError("an enum in a Literal must be a StrEnum or IntEnum")
        for name, definition in self.defs.items():
            for part in _mappings(definition):
                options = part.get("anyOf", ())
                kinds = [self._json_kind(o) for o in options if name in reachable(o, self.defs)]
                if len(kinds) > len(set(kinds)):
                    raise StageContractError(
                        f"{name} holds itself by two choices of one union; give it a discriminator"
                    )

    def _json_kind(self, schema: Schema) -> str:
        target = self.defs[schema["$ref"].removeprefix(DEFS)] if "$ref" in schema else schema
        return str(target.get("type"))


def first_problem(error: ValidationError) -> tuple[list[str | int], str]:
    """Where pydantic's first complaint is, and its words without the value."""
    first = error.errors(include_url=False, include_context=False, include_input=False)[0]
    return list(first["loc"]), clip(first["msg"].removeprefix("Value error, "), 300)


def spell(path: list[str | int], text: str) -> str:
    """As the checker words what follows a field's name."""
    return f"{dotted(path, '$')[1:]}: {text[:1].lower()}{text[1:]}"


def _kind(part: dict[str, Any]) -> str | None:
    kind = part.get("type")
    return kind if isinstance(kind, str) else None


def _mappings(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        values = ("metadata", "default") if _kind(schema) else ()
        schema = [held for key, held in schema.items() if key not in values]
    if isinstance(schema, list | tuple):
        for held in schema:
            yield from _mappings(held)


def _admit_typed_dicts(annotation: Any, scope: Mapping[str, Any], seen: set[int]) -> None:
    """On Python 3.11 pydantic refuses `typing.TypedDict`, so lend each one a twin's schema."""
    inner = list(get_args(annotation))
    cls = get_origin(annotation) or annotation
    has_fields = isinstance(cls, type) and (is_typeddict(cls) or is_dataclass(cls))
    if has_fields and id(cls) not in seen:
        seen.add(id(cls))
        hints = get_type_hints(cls, localns={**scope, cls.__name__: cls}, include_extras=True)
        inner += hints.values()
        if is_typeddict(cls) and not getattr(cls, "__parameters__", ()):
            _lend_twin(cls, hints)
    for part in inner:
        _admit_typed_dicts(part, scope, seen)


def _lend_twin(cls: Any, hints: dict[str, Any]) -> None:
    extensions: Any = typing_extensions
    for name, hint in hints.items():
        if get_origin(hint) not in (extensions.Required, extensions.NotRequired):
            hints[name] = hint if name in cls.__required_keys__ else extensions.NotRequired[hint]
    twin = extensions.TypedDict(cls.__name__, hints)
    twin.__pydantic_config__ = getattr(cls, "__pydantic_config__", None)
    cls.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(twin)
