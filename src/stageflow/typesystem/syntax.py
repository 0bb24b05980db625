"""Reading types: `list<Order> | null`, `{"id": "string", "note?": "string"}`."""

import re
from collections.abc import Callable
from typing import Any, Final

from stageflow.exceptions import TypeDeclarationError
from stageflow.phrases import Phrase, shown
from stageflow.typesystem.model import ANY, NULL, Type, union
from stageflow.typesystem.structure import Structure

MAX_NESTING: Final = 100
"""Levels in a declared type."""

BUILT_IN: Final = {
    "any": ANY,
    "null": NULL,
    "string": Type("string", scalars=[str]),
    "str": Type("str", scalars=[str]),
    "int": Type("int", scalars=[int]),
    "float": Type("float", scalars=[int, float]),
    "number": Type("number", scalars=[int, float]),
    "bool": Type("bool", scalars=[bool]),
    "list": Type("list", items=ANY),
    "map": Type("map", members=ANY),
}

_END: Final = ""

Resolver = Callable[[str], Type]
"""Gives the type that a declared name stands for."""


def parse_type(declaration: Any, resolve: Resolver, grammar: "type[Text] | None" = None) -> Type:
    """The type that a text or a structure declares; `TypeDeclarationError` if it is malformed.

    The error's one argument is a `Phrase`, unless `resolve` or `grammar` raised it.
    """
    return _Declaration(resolve, grammar or Text).read(declaration, 1)


class _Declaration:
    def __init__(self, resolve: Resolver, grammar: "type[Text]") -> None:
        self.resolve = resolve
        self.grammar = grammar
        self.structures: dict[int, Type] = {}  # by identity: YAML and Python can share them

    def read(self, declaration: Any, level: int) -> Type:
        _check_level(level)
        if isinstance(declaration, str):
            return self.grammar(declaration, self.resolve).read(level)
        if not isinstance(declaration, dict):
            raise TypeDeclarationError(Phrase("invalid_type.kind", got=shown(declaration)))
        if id(declaration) not in self.structures:
            structure = self.structure(declaration, level)
            self.structures[id(declaration)] = Type("structure", members=structure)
        return self.structures[id(declaration)]

    def structure(self, fields: dict[Any, Any], level: int) -> Structure:
        strict = False
        if isinstance(fields.get("fields"), dict) and fields.keys() <= {"fields", "strict"}:
            fields, strict = fields["fields"], fields.get("strict", False)
            if not isinstance(strict, bool):
                raise TypeDeclarationError(Phrase("invalid_type.strict", got=shown(strict)))
        structure = Structure(strict=strict)
        for key, declaration in fields.items():
            if not isinstance(key, str):
                raise TypeDeclarationError(Phrase("invalid_type.field", got=shown(key)))
            name = key.removesuffix("?")
            if name in structure.fields:
                raise TypeDeclarationError(Phrase("invalid_type.twice", field=name))
            structure.add(name, self.read(declaration, level + 1), required=name == key)
        return structure


class Text:
    """Reads one type that is written as text."""

    token = re.compile(r"[^\s<>|?(),]+|\S")

    def __init__(self, text: str, resolve: Resolver) -> None:
        self.text = text
        self.resolve = resolve
        self.tokens: list[str] = [_END, *reversed(self.token.findall(text))]

    def read(self, level: int) -> Type:
        whole = self.union(level)
        self.expect(_END)
        return whole

    def union(self, level: int) -> Type:
        _check_level(level)
        parts = [self.term(level)]
        while self.take("|"):
            parts.append(self.term(level))
        return union(parts)

    def term(self, level: int) -> Type:
        word = self.tokens[-1]
        if word != "(" and not word.isidentifier():
            raise self.unexpected(Phrase("type.a_type"))
        self.tokens.pop()
        if word == "(":
            inner = self.union(level + 1)
            self.expect(")")
            term = Type(f"({inner})", parts=[inner])
        else:
            term = self.name(word, level)
        return Type(f"{term}?", parts=[term, NULL]) if self.take("?") else term

    def name(self, word: str, level: int) -> Type:
        """What `word` names, with the parameters that follow it."""
        if word in ("list", "map") and self.take("<"):
            inner = self.union(level + 1)
            self.expect(">")
            text = f"{word}<{inner}>"
            return Type(text, items=inner) if word == "list" else Type(text, members=inner)
        return BUILT_IN.get(word) or self.resolve(word)

    def take(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(_spell(token))

    def unexpected(self, wanted: Phrase | str) -> TypeDeclarationError:
        found = _spell(self.tokens[-1])
        return TypeDeclarationError(
            Phrase("invalid_type", type=self.text, expected=wanted, found=found)
        )


def _spell(token: str) -> Phrase | str:
    return token or Phrase("type.end")


def _check_level(level: int) -> None:
    if level > MAX_NESTING:
        raise TypeDeclarationError(Phrase("invalid_type.deep", limit=MAX_NESTING))
