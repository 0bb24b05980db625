"""The `entry` node."""

from typing import Any, ClassVar

from stageflow.document.base import (
    EXPRESSION,
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Link,
    Name,
    Retrier,
    Uses,
    declare_computed,
)


class EntryNode(BaseNode, frozen=True, kw_only=True, tag="entry"):
    """The start. `variables` sets defaults: `name` to a literal, `name.$` to a CEL expression."""

    type: ClassVar[str] = "entry"
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    variables: dict[Name, Any] = NO_KEYS
    next: Link = None

    def declare(self, uses: Uses) -> None:
        for key, value in self.variables.items():
            uses.writes(key.removesuffix(EXPRESSION), ("variables", key))
            if key.endswith(EXPRESSION):
                declare_computed(uses, self.variables, key, "variables")
            else:
                uses.passes_on(value, "variables", key)
