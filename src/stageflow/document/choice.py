"""The nodes that choose a road: `condition` and `switch`."""

from typing import Annotated, ClassVar, Final

from msgspec import Meta, field

from stageflow.document.base import NO_ITEMS, BaseNode, Link, Part, Path, Retrier, Uses, Wanted
from stageflow.phrases import Phrase

BOOL: Final = Wanted((bool,), Phrase("gives.bool"))


class ConditionNode(BaseNode, frozen=True, kw_only=True, tag="condition"):
    """Goes to `then` or `else` by a CEL expression over `vars`, which must give a bool."""

    type: ClassVar[str] = "condition"
    link_fields: ClassVar[tuple[str, ...]] = ("then", "else_")
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    condition: str
    then: Link
    else_: Link = field(default=None, name="else")

    def declare(self, uses: Uses) -> None:
        uses.evaluates(self.condition, "condition", wanted=BOOL)


class Case(Part, frozen=True):
    """Goes to `next` if the CEL expression `when` is true."""

    when: str
    next: Link


class SwitchNode(BaseNode, frozen=True, kw_only=True, tag="switch"):
    """Follows the first of `cases` that is true, or else `default`."""

    type: ClassVar[str] = "switch"
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    cases: Annotated[list[Case], Meta(min_length=1)]
    default: Link = None

    def links(self) -> list[tuple[Path, str | None]]:
        cases = [(("cases", i, "next"), case.next) for i, case in enumerate(self.cases)]
        return [*cases, (("default",), self.default)]

    def declare(self, uses: Uses) -> None:
        for index, case in enumerate(self.cases):
            uses.evaluates(case.when, "cases", index, "when", wanted=BOOL)
