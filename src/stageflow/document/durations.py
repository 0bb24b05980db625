"""A length of time as a document writes it: seconds, or text such as "15m"."""

from typing import Annotated, Final

from msgspec import Meta

from stageflow.document.base import Uses
from stageflow.phrases import Phrase

MAX_WAIT_SECONDS: Final = 100 * 365 * 86_400
"""Keeps every deadline a date that Python and a database can hold."""

_UNIT_SECONDS: Final = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

DURATION_PATTERN: Final = r"^[0-9]+(\.[0-9]+)?[smhd]$(?!\n)"

Duration = (
    Annotated[int, Meta(gt=0, le=MAX_WAIT_SECONDS)]
    | Annotated[float, Meta(gt=0, le=MAX_WAIT_SECONDS)]
    | Annotated[str, Meta(pattern=DURATION_PATTERN, max_length=30)]
)


def duration_seconds(duration: Duration) -> float:
    if isinstance(duration, str):
        return float(duration[:-1]) * _UNIT_SECONDS[duration[-1]]
    return float(duration)


def declare_duration(uses: Uses, duration: Duration, refusal: Phrase, field: str) -> None:
    """The shape bounds a number, and cannot bound a text."""
    if not 0 < duration_seconds(duration) <= MAX_WAIT_SECONDS:
        uses.refuse(refusal, field)
