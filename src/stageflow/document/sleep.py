"""The `sleep` node."""

from datetime import datetime, timedelta
from typing import ClassVar, Final

from msgspec import field

from stageflow.document.base import NO_ITEMS, BaseNode, Link, Retrier, Uses, Wanted
from stageflow.document.durations import Duration, declare_duration, duration_seconds
from stageflow.phrases import Phrase

_LENGTH: Final = Wanted((int, float, timedelta), Phrase("gives.length"))
_MOMENT: Final = Wanted((datetime,), Phrase("gives.timestamp"))


class SleepNode(BaseNode, frozen=True, kw_only=True, tag="sleep"):
    """Pauses its road. It takes exactly one of `for`, `for.$` and `until.$`.

    `for` is seconds, or text such as "15m" or "7d". `for.$` is CEL that gives seconds or a
    duration, and `until.$` CEL that gives a timestamp.
    """

    type: ClassVar[str] = "sleep"
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    for_: Duration | None = field(default=None, name="for")
    for_expression: str | None = field(default=None, name="for.$")
    until: str | None = field(default=None, name="until.$")
    next: Link = None

    def seconds(self) -> float | None:
        """None if an expression decides."""
        return None if self.for_ is None else duration_seconds(self.for_)

    def declare(self, uses: Uses) -> None:
        if sum(way is not None for way in (self.for_, self.for_expression, self.until)) != 1:
            uses.refuse(Phrase("invalid_sleep.ways"))
        if self.for_ is not None:
            declare_duration(uses, self.for_, Phrase("invalid_sleep"), "for")
        if self.for_expression is not None:
            uses.evaluates(self.for_expression, "for.$", wanted=_LENGTH)
        if self.until is not None:
            uses.evaluates(self.until, "until.$", wanted=_MOMENT)
