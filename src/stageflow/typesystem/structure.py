"""The fields of an object's type."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stageflow.typesystem.model import Type


class Structure:
    """An object with named fields."""

    __slots__ = ("fields", "keys", "required", "rest", "strict")

    def __init__(
        self, *, strict: bool = False, rest: "Type | None" = None, keys: "Type | None" = None
    ) -> None:
        self.fields: dict[Any, Type] = {}
        self.required: dict[Any, None] = {}
        """An ordered set, so that the field that a message names is always the same."""
        self.strict = strict
        self.rest = rest
        """The type of the members that `fields` does not name, if they have one."""
        self.keys = keys

    def add(self, name: Any, type: "Type", *, required: bool) -> None:
        self.fields[name] = type
        if required:
            self.required[name] = None
