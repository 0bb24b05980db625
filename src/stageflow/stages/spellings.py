"""The types in a stage's spec: the syntax of pipelines, and Python's and JSON Schema's words.

A name stands only for what the spec itself declares. A graph's `types` have no say in it.
"""

import re
from datetime import date, datetime, timedelta
from typing import Any, Final

from stageflow.exceptions import TypeDeclarationError
from stageflow.typesystem import BUILT_IN, NULL, Structure, Type, parse_type, union
from stageflow.typesystem.syntax import Text
from stageflow.wording import closest, quote

_SYNONYMS: Final = {
    **dict.fromkeys(("array", "sequence", "tuple"), "list"),
    **dict.fromkeys(("dict", "object", "mapping"), "map"),
    "text": "string",
    "integer": "int",
    "double": "float",
    "boolean": "bool",
    "none": "null",
    "json": "any",
    "timestamp": "datetime",
    "duration": "timedelta",
}
_WORDS: Final = BUILT_IN | {
    cls.__name__: Type(cls.__name__, scalars=[cls]) for cls in (bytes, date, datetime, timedelta)
}
_CAPITALISED: Final = frozenset(
    {"Any", "None", "List", "Dict", "Tuple", "Sequence", "Mapping", "Optional", "Union"}
    | {"String", "Int", "Integer", "Float", "Number", "Bool", "Boolean", "Array", "Object", "Map"}
)
_CLOSING: Final = {"<": ">", "[": "]"}


class Names:
    """The `types` of one spec, and a reader for the types that use them."""

    def __init__(self, declared: dict[Any, Any]) -> None:
        for name in declared:
            if not (isinstance(name, str) and name.isidentifier()) or _word(name) in _WORDS:
                raise TypeDeclarationError(f"{quote(name)} cannot name a type")
        # Every name exists before any is read, so that they may refer to each other.
        self._named = {name: Type(name, named=True) for name in declared}
        for name, named in self._named.items():
            named.parts.append(self.read(declared[name]))
        for named in self._named.values():
            _refuse_circle(named)

    def read(self, declaration: Any) -> Type:
        if isinstance(declaration, list) and len(declaration) == 1:  # YAML's reading of `[string]`
            items = self.read(declaration[0])
            return Type(f"list<{items}>", items=items)
        return parse_type(declaration, self._resolve, _HostText)

    def _resolve(self, name: str) -> Type:
        if name in self._named:
            return self._named[name]
        meant = closest(name, [*self._named, *_WORDS, *_SYNONYMS], 0.75)
        advice = f"did you mean '{meant}'?" if meant else "declare it under the spec's 'types'"
        raise TypeDeclarationError(f"unknown type {quote(name)} ({advice})")


def _word(name: str) -> str:
    name = name.lower() if name in _CAPITALISED else name
    return _SYNONYMS.get(name, name)


def _refuse_circle(named: Type) -> None:
    reached = list(named.parts)
    for part in reached:
        if part is named:
            raise TypeDeclarationError(f"{quote(named.text)} is defined by itself")
        reached += [inner for inner in part.parts if inner not in reached]


class _HostText(Text):
    token = re.compile(r"[^\s<>|?(),\[\]]+|\S")

    def name(self, word: str, level: int) -> Type:
        written, word = word, _word(word)
        parameters = self.parameters(level)
        text = f"{written}<{', '.join(map(str, parameters))}>"
        match word, parameters:
            case _, []:
                found = _WORDS.get(word) or self.resolve(written)
                found = found if found.text == written else Type(written, parts=[found])
            case "list", [items]:
                found = Type(text, items=items)
            case "map", [members]:
                found = Type(text, members=members)
            case "map", [keys, members]:
                found = Type(text, members=Structure(rest=members, keys=keys))
            case "optional", [inner]:
                found = union([inner, NULL])
            case "union", _:
                found = union(parameters)
            case _:
                raise TypeDeclarationError(f"there is no type {quote(text)}")
        while self.tokens[-2:] == ["]", "["]:
            del self.tokens[-2:]
            found = Type(f"{found}[]", items=found)
        return found

    def parameters(self, level: int) -> list[Type]:
        closing = _CLOSING.get(self.tokens[-1])
        if closing is None or self.tokens[-2:] == ["]", "["]:
            return []
        self.tokens.pop()
        parameters = [self.union(level + 1)]
        while self.take(","):
            if not self.take("..."):
                parameters.append(self.union(level + 1))
        self.expect(closing)
        return parameters
