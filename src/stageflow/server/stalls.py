"""Telling who has fallen silent, without comparing two machines' clocks."""

import time
from collections.abc import Mapping


class StallDetector:
    """Is shown everyone's latest sign of life again and again, and times those that stand still."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._heard: dict[str, tuple[object, float]] = {}
        self._looked = time.monotonic()

    def stalled(self, signs: Mapping[str, object]) -> list[str]:
        """Those whose sign has been the same for too long."""
        now = time.monotonic()
        # After a gap nobody is suspect: in an outage of the database, all were silent.
        before = self._heard if now - self._looked <= self._seconds / 2 else {}
        self._looked = now
        self._heard = {
            name: before[name] if name in before and before[name][0] == sign else (sign, now)
            for name, sign in signs.items()
        }
        return [name for name, (_, since) in self._heard.items() if now - since > self._seconds]
