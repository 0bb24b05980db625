"""The `map` node."""

from typing import ClassVar, Final, Literal

from stageflow.document.base import (
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Link,
    Name,
    Retrier,
    Uses,
    Wanted,
    declare_copies,
    declare_reads,
    pairs,
)
from stageflow.phrases import Phrase

_LIST: Final = Wanted((list,), Phrase("gives.list"))


class MapNode(BaseNode, frozen=True, kw_only=True, tag="map"):
    """Runs the road from `body` for each member of the CEL list `items`.

    That road must end by itself, with no link to `next`. Only what `collect` names leaves a pass.
    """

    type: ClassVar[str] = "map"
    link_fields: ClassVar[tuple[str, ...]] = ("body", "next")

    items: str
    body: Name
    item_var: Name = "item"
    index_var: Name | None = None
    collect: dict[Name, Name] | list[Name] = NO_KEYS
    mode: Literal["sequential", "parallel"] = "sequential"
    cancel_on_error: bool = True
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def collected(self) -> dict[str, str]:
        """Each name that a pass writes, and the list that gathers it."""
        return pairs(self.collect)

    def declare(self, uses: Uses) -> None:
        uses.evaluates(self.items, "items", wanted=_LIST)
        uses.writes(self.item_var, ("item_var",))
        uses.writes(self.index_var, ("index_var",))
        if self.index_var == self.item_var:
            uses.refuse(Phrase("name_clash.item", name=self.item_var), "index_var")
        if isinstance(self.collect, list):
            # The list takes the name of what a pass wrote, so it is no new variable.
            declare_reads(uses, self.collect, "collect")
            return
        declare_copies(uses, self.collect, "collect")
        if len(set(self.collect.values())) < len(self.collect):
            uses.refuse(Phrase("name_clash.collect"), "collect")
