"""The tree that the parser builds. Operators and macros are calls until they are compiled."""

from typing import Any

from msgspec import Struct


class Node(Struct, gc=False):
    start: int
    """The place of its first token."""
    depth: int
    """The levels below this node."""
    kind: str | None
    """The type of a literal; `None` for what only an evaluation can tell."""


class Literal(Node):
    value: Any


class Name(Node):
    """A variable, with all the fields that are then plainly read: `vars.order.total`."""

    path: list[str]
    rooted: bool
    """Written `.name`, which no macro's variable can hide."""


class Select(Node):
    """`target.a.b`, or `target.?a.b`."""

    target: Node
    fields: list[str]
    optional: bool
    """Whether the first field is."""
    place: int
    """Of the first dot."""


class Index(Node):
    target: Node
    key: Node
    optional: bool
    place: int
    """Of the opening bracket."""


class Call(Node):
    name: str
    target: Node | None
    arguments: list[Node]
    place: int
    """Of the function's name, or of the operator."""


class Entry(Struct, gc=False):
    """A member of a list, which has no key, or of a map."""

    key: Node | None
    value: Node
    optional: bool


class ListOf(Node):
    entries: list[Entry]


class MapOf(Node):
    entries: list[Entry]
