"""The tree that the parser builds. Operators and macros are calls until they are compiled."""

from typing import Any

from msgspec import Struct


class Node(Struct, gc=False):
    start: int
    end: int
    depth: int
    """The levels below this node."""


class Literal(Node):
    value: Any


class Name(Node):
    name: str
    rooted: bool = False
    """Written `.name`, which no macro's variable can hide."""


class Select(Node):
    target: Node
    field: str
    optional: bool


class Index(Node):
    target: Node
    key: Node
    optional: bool


class Call(Node):
    name: str
    target: Node | None
    arguments: list[Node]
    offset: int
    """Where the function's name, or the operator, stands."""


class Entry(Struct, gc=False):
    """A member of a list, which has no key, or of a map."""

    key: Node | None
    value: Node
    optional: bool


class ListOf(Node):
    entries: list[Entry]


class MapOf(Node):
    entries: list[Entry]
