"""Reading types: `list<Order> | null`, `{"id": "string", "note?": "string"}`."""

import re
from collections.abc import Callable
from typing import Any, Final

from stageflow.exceptions import TypeDeclarationError
from stageflow.graph.ceilings import MAX_NESTING
from stageflow.graph.problems import quote
from stageflow.graph.types import Structure, Type

ANY: Final = Type("any", anything=True)

BUILT_IN: Final = {
    "any": ANY,
    "null": Type("null", scalars=[type(None)]),
    "string": Type("string", scalars=[str]),
    "str": Type("str", scalars=[str]),
    "int": Type("int", scalars=[int]),
    "float": Type("float", scalars=[int, float]),
    "number": Type("number", scalars=[int, float]),
    "bool": Type("bool", scalars=[bool]),
    "list": Type("list", items=ANY),
    "map": Type("map", members=ANY),
}

_TOKEN: Final = re.compile(r"[^\s<>|?(),]+|\S")
_END: Final = ""

Resolver = Callable[[str], Type]
"""Gives the type that a declared name stands for."""


def parse_type(declaration: Any, resolve: Resolver) -> Type:
    """The type that a text or a structure declares; `TypeDeclarationError` if it is malformed."""
    return _Declaration(resolve).read(declaration, 1)


def parse_hint(text: str, find: Callable[[str], Type | None] = lambda name: None) -> Type:
    """The type that a stage's spec hints at. What is unknown or cannot be read is `any`."""

    def resolve(name: str) -> Type:
        return find(name) or (BUILT_IN["map"] if name == "dict" else ANY)

    try:
        return parse_type(text, resolve)
    except TypeDeclarationError:
        return ANY


class _Declaration:
    def __init__(self, resolve: Resolver) -> None:
        self.resolve = resolve
        self.structures: dict[int, Type] = {}  # by identity: YAML and Python can share them

    def read(self, declaration: Any, level: int) -> Type:
        _check_level(level)
        if isinstance(declaration, str):
            return _Text(declaration, self.resolve).read(level)
        if not isinstance(declaration, dict):
            raise TypeDeclarationError(f"a type is a string or an object, not {quote(declaration)}")
        if id(declaration) not in self.structures:
            structure = self.structure(declaration, level)
            self.structures[id(declaration)] = Type("structure", members=structure)
        return self.structures[id(declaration)]

    def structure(self, fields: dict[Any, Any], level: int) -> Structure:
        strict = False
        if isinstance(fields.get("fields"), dict) and fields.keys() <= {"fields", "strict"}:
            fields, strict = fields["fields"], fields.get("strict", False)
            if not isinstance(strict, bool):
                raise TypeDeclarationError(f"'strict' is true or false, not {quote(strict)}")
        structure = Structure({}, {}, strict)
        for key, declaration in fields.items():
            if not isinstance(key, str):
                raise TypeDeclarationError(f"a field's name is a string, not {quote(key)}")
            name = key.removesuffix("?")
            if name in structure.fields:
                raise TypeDeclarationError(f"the field {quote(name)} is declared twice")
            structure.fields[name] = self.read(declaration, level + 1)
            if name == key:
                structure.required[name] = None
        return structure


class _Text:
    def __init__(self, text: str, resolve: Resolver) -> None:
        self.text = text
        self.resolve = resolve
        self.tokens: list[str] = [_END, *reversed(_TOKEN.findall(text))]

    def read(self, level: int) -> Type:
        whole = self.union(level)
        self.expect(_END)
        return whole

    def union(self, level: int) -> Type:
        _check_level(level)
        parts = [self.term(level)]
        while self.take("|"):
            parts.append(self.term(level))
        return parts[0] if len(parts) == 1 else Type(" | ".join(map(str, parts)), parts=parts)

    def term(self, level: int) -> Type:
        word = self.tokens[-1]
        if word != "(" and not word.isidentifier():
            raise self.unexpected("a type")
        self.tokens.pop()
        if word == "(":
            inner = self.union(level + 1)
            self.expect(")")
            term = Type(f"({inner})", parts=[inner])
        elif word in ("list", "map") and self.take("<"):
            inner = self.union(level + 1)
            self.expect(">")
            text = f"{word}<{inner}>"
            term = Type(text, items=inner) if word == "list" else Type(text, members=inner)
        else:
            term = BUILT_IN.get(word) or self.resolve(word)
        return Type(f"{term}?", parts=[term, BUILT_IN["null"]]) if self.take("?") else term

    def take(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(_spell(token))

    def unexpected(self, wanted: str) -> TypeDeclarationError:
        found = _spell(self.tokens[-1])
        return TypeDeclarationError(
            f"malformed type {quote(self.text)}: expected {wanted}, found {found}"
        )


def _spell(token: str) -> str:
    return quote(token) if token else "the end"


def _check_level(level: int) -> None:
    if level > MAX_NESTING:
        raise TypeDeclarationError(f"the type nests more than {MAX_NESTING} levels deep")
