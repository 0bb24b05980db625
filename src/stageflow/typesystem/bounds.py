"""What narrows a type: the values, the range or the length that it allows."""

from typing import Any, NamedTuple

from stageflow.values import GrownList
from stageflow.wording import quote, shorten


class Bounds(NamedTuple):
    """Each applies to the kinds of value that it can measure, and takes no walk to check."""

    enum: tuple[Any, ...] | None = None
    """Scalars."""
    minimum: float | None = None
    maximum: float | None = None
    max_length: int | None = None

    def breach(self, value: Any) -> str | None:
        """How `value` is out of bounds, or None."""
        if self.enum is not None and not any(_same(value, option) for option in self.enum):
            options = shorten(", ".join(map(quote, self.enum)), 200)
            return f"expected one of {options}, got {quote(value)}"
        if isinstance(value, (str, bytes, list, tuple, dict, GrownList)):
            return self._of_length(len(value))
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return self._of_number(value)
        return None

    def _of_length(self, length: int) -> str | None:
        if self.max_length is not None and length > self.max_length:
            return f"expected a length of at most {self.max_length}, got {length}"
        return None

    def _of_number(self, number: float) -> str | None:
        # Each asks whether the bound holds, so that NaN breaks them all.
        if self.minimum is not None and not number >= self.minimum:
            return f"expected at least {self.minimum}, got {quote(number)}"
        if self.maximum is not None and not number <= self.maximum:
            return f"expected at most {self.maximum}, got {quote(number)}"
        return None


def _same(value: Any, option: Any) -> bool:
    """Equal as JSON, where true is not 1. A host's object is not asked."""
    if value is None or isinstance(value, bool) or isinstance(option, bool):
        return value is option
    return isinstance(value, (str, bytes, int, float)) and bool(value == option)
