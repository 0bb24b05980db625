"""What narrows a type: the values, the range or the length that it allows."""

import re
from typing import Any, Final, NamedTuple

from stageflow.phrases import Phrase, shown
from stageflow.values import GrownList
from stageflow.wording import quote, shorten

_YEAR: Final = re.compile("[0-9]{4}-")


class Bounds(NamedTuple):
    """Each applies to the kinds of value that it can measure, and takes no walk to check."""

    enum: tuple[Any, ...] | None = None
    """Scalars."""
    minimum: float | None = None
    maximum: float | None = None
    max_length: int | None = None
    is_date: bool = False
    """Whether text must begin with a year. pydantic would take "20300131" for seconds."""

    def breach(self, value: Any) -> Phrase | None:
        """How `value` is out of bounds, or None."""
        if self.enum is not None and not any(_same(value, option) for option in self.enum):
            options = shorten(", ".join(map(quote, self.enum)), 200)
            return Phrase("type.choice", expected=options, got=shown(value))
        if self.is_date and isinstance(value, str) and not _YEAR.match(value):
            return Phrase("type.date", got=shown(value))
        if isinstance(value, (str, bytes, list, tuple, dict, GrownList)):
            return self._of_length(len(value))
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return self._of_number(value)
        return None

    def _of_length(self, length: int) -> Phrase | None:
        if self.max_length is not None and length > self.max_length:
            return Phrase("type.long", limit=self.max_length, length=length)
        return None

    def _of_number(self, number: float) -> Phrase | None:
        # Each asks whether the bound holds, so that NaN breaks them all.
        if self.minimum is not None and not number >= self.minimum:
            return Phrase("type.at_least", limit=self.minimum, got=shown(number))
        if self.maximum is not None and not number <= self.maximum:
            return Phrase("type.at_most", limit=self.maximum, got=shown(number))
        return None


def _same(value: Any, option: Any) -> bool:
    """Equal as JSON, where true is not 1. A host's object is not asked."""
    if value is None or isinstance(value, bool) or isinstance(option, bool):
        return value is option
    return isinstance(value, (str, bytes, int, float)) and bool(value == option)
