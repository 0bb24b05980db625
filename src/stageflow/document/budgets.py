"""A node's own budget, as a document writes it."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Final

from msgspec import Meta

DECIMAL_PATTERN: Final = r"^[0-9]+(\.[0-9]+)?$(?!\n)"

Ceiling = (
    Annotated[int, Meta(ge=0, le=10**18)]
    | Annotated[float, Meta(ge=0, le=10**18)]
    | Annotated[str, Meta(pattern=DECIMAL_PATTERN, max_length=40)]
)


def exact_ceilings(budget: Mapping[str, Ceiling]) -> dict[str, int | Fraction]:
    """The budget, exactly as it was written: 0.1 is one tenth."""
    exact = {meter: Fraction(str(amount)) for meter, amount in budget.items()}
    return {meter: int(n) if n.denominator == 1 else n for meter, n in exact.items()}
