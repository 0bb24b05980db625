"""The times of a cron line in a time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.resources import files
from itertools import islice, pairwise, takewhile
from typing import Final
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from stageflow.config.errors import near_miss
from stageflow.phrases import Phrase
from stageflow.server.errors import Refusal, about

_SHOWN: Final = 5
_SAMPLED: Final = 64
"""Ticks, which is enough to go round the seconds, the minutes, the hours or the days."""
_YEAR: Final = 366 * 86_400
_FIELDS: Final = Phrase("refusal.cron_fields")
_NAMED: Final = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def ticks(cron: str, timezone: str, after: float) -> Iterator[float]:
    """A time of day that the clocks skip comes when they change, and one that they repeat comes
    once. A line with `*` for its minute or hour follows elapsed time."""
    seconds, line = _split(cron)
    for minute in CronSim(line, datetime.fromtimestamp(after - 60, ZoneInfo(timezone))):
        start = minute.timestamp()
        yield from (start + second for second in seconds if start + second > after)


def latest(cron: str, timezone: str, after: float, until: float) -> float | None:
    """The last tick between two times, which may have millions between them."""
    span, since, found = 1, until, list[float]()
    while not found and since > after:
        since = max(after, until - span)
        found = list(takewhile(lambda tick: tick <= until, ticks(cron, timezone, since)))
        span *= 2
    return found[-1] if found else None


def coming(cron: str, timezone: str, after: float) -> list[float]:
    return list(islice(ticks(cron, timezone, after), _SHOWN))


def check(cron: str, timezone: str, least: int, now: float, place: str = "") -> float:
    """The seconds between a schedule's closest ticks. Refuses a wrong one, or one below `least`."""
    if timezone not in _zones():
        meant = near_miss(timezone, _zones())
        hint = Phrase("hint.meant", meant=meant) if meant else Phrase("refusal.zone_example")
        cause = Phrase("refusal.zone", zone=timezone, hint=hint)
        raise Refusal(400, about(f"{place}timezone", cause))
    if problem := _problem(cron, now):
        raise Refusal(400, about(f"{place}cron", problem))
    # In UTC, so that a daily line is a day apart even where one day has 23 hours.
    first = next(ticks(cron, "UTC", now))
    sample = takewhile(lambda tick: tick <= first + _YEAR, ticks(cron, "UTC", now))
    gaps = (later - tick for tick, later in pairwise(islice(sample, _SAMPLED)))
    if (spacing := min(gaps, default=_YEAR)) < least:
        cause = Phrase("refusal.too_often", spacing=spacing, least=least)
        raise Refusal(403, about(f"{place}cron", cause))
    return spacing


def _problem(cron: str, now: float) -> Phrase | None:
    fields = _NAMED.get(cron, cron).split()
    if len(fields) not in (5, 6):
        return Phrase("refusal.cron_count", count=len(fields), fields=_FIELDS)
    try:
        # In any month, or the library would call the 30th of February a bad day.
        CronSim(" ".join([*fields[:-2], "*", fields[-1]]), datetime.now(UTC))
        CronSim(f"* * * {fields[-2]} *", datetime.now(UTC))
    except CronSimError as error:
        return Phrase("refusal.cron_field", cause=str(error).lower(), fields=_FIELDS)
    try:
        next(ticks(cron, "UTC", now))
    except (CronSimError, StopIteration):
        return Phrase("refusal.cron_never")
    return None


@lru_cache(maxsize=1024)
def _split(cron: str) -> tuple[list[int], str]:
    """Its seconds, and its other fields: the library heeds a change of clocks only in five."""
    fields = _NAMED.get(cron, cron).split()
    return sorted(CronSim(" ".join(fields), datetime.now(UTC)).seconds), " ".join(fields[-5:])


@cache
def _zones() -> frozenset[str]:
    return frozenset((files("tzdata") / "zones").read_text("ascii").split())
