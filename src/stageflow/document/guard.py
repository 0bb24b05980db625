"""The `try` node."""

from fractions import Fraction
from typing import Annotated, ClassVar

from msgspec import Meta, field

from stageflow.document.base import (
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Errors,
    Link,
    Name,
    Part,
    Path,
    Retrier,
    Uses,
)
from stageflow.document.budgets import Ceiling, exact_ceilings


class Handler(Part, frozen=True):
    """Sends the errors in `error_equals` ("*" or class names) to the node `next`."""

    error_equals: Errors
    next: Link
    result_var: Name | None = None


class TryNode(BaseNode, frozen=True, kw_only=True, tag="try"):
    """Runs the road from `body`, sends an error to the first match in `except`, then `next`.

    `budget` bounds what one entry into the body may spend of the stages' meters. Passing it
    raises BlockBudgetExceeded.
    """

    type: ClassVar[str] = "try"

    body: Name
    except_: Annotated[list[Handler], Meta(min_length=1)] = field(name="except")
    budget: dict[Name, Ceiling] = NO_KEYS
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def links(self) -> list[tuple[Path, str | None]]:
        handlers = [(("except", i, "next"), h.next) for i, h in enumerate(self.except_)]
        return [(("body",), self.body), *handlers, (("next",), self.next)]

    def ceilings(self) -> dict[str, int | Fraction]:
        return exact_ceilings(self.budget)

    def declare(self, uses: Uses) -> None:
        for meter in self.budget:
            uses.bounds(meter, "budget", meter)
        for index, handler in enumerate(self.except_):
            uses.catches(handler.error_equals, "except", index, "error_equals")
            uses.writes(handler.result_var, ("except", index, "result_var"))
