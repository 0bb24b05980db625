"""The tree that the parser builds. Operators and macros are calls until they are compiled."""

from typing import Any

from msgspec import Struct


class Node(Struct, gc=False):
    start: int
    end: int
    depth: int
    """The levels below this node."""
    kind: str | None
    """The type of a literal; `None` for what only an evaluation can tell."""


class Literal(Node):
    value: Any


class Name(Node):
    """A variable, with all the fields that are then plainly read: `vars.order.total`."""

    path: list[str]
    rooted: bool = False
    """Written `.name`, which no macro's variable can hide."""

    def as_selection(self) -> "Select":
        """The same, as a selection of its last field."""
        *rest, field = self.path
        end = self.end - len(field) - 1
        target = Name(self.start, end, self.depth - 1, None, rest, self.rooted)
        return Select(self.start, self.end, self.depth, None, target, field, optional=False)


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
