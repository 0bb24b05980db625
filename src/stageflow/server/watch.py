"""Learning that a run has changed: from memory if it works here, and else from the database."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Final

from stageflow.server.db import runs
from stageflow.server.db.database import Records, retry_on_outage
from stageflow.server.db.pages import Page
from stageflow.server.db.runs import RunRecord

POLL_SECONDS: Final = 0.04
_RECENT_BYTES: Final = 32_000


async def heard(bell: asyncio.Event, seconds: float) -> bool:
    """Wait up to `seconds` for `bell`, and leave it ready to ring again."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await bell.wait()
    rang = bell.is_set()
    bell.clear()
    return rang


class LiveRun:
    """A run that works in this process, with the end of its log as far as that is stored."""

    def __init__(self, run: RunRecord) -> None:
        self.run = run
        self.is_closed = False
        """Whether its last page is posted, so that `run` is as the tables have it."""
        self.is_gone = False
        self.is_wanted = False
        """Whether someone has read its row since it was last posted."""
        self.values: dict[str, str] = {}
        """The long values that the tables lack."""
        self._recent: deque[tuple[int, str]] = deque()
        self._recent_bytes = 0
        self._first = self._end = run.events

    def add(self, page: Page) -> None:
        if page.events > self._end:
            self._end = page.events
            self._recent.append((page.events, page.lines))
            self._recent_bytes += len(page.lines)
        if page.values:
            self.values |= page.values

    def forget_posted(self) -> None:
        self.values, self.is_wanted = {}, False
        while self._recent_bytes > _RECENT_BYTES:
            self._first, lines = self._recent.popleft()
            self._recent_bytes -= len(lines)

    def lines(self, first: int) -> list[str] | None:
        """Those from index `first` on, or `None` if they are to be read from the tables."""
        if first < self._first:
            return None
        newer = [(end, lines) for end, lines in self._recent if end > first]
        found = [line for _, lines in newer for line in lines.split("\n")]
        return found[first - newer[-1][0] :] if newer else []


class Watch:
    """A change made here rings at once. One query finds those made elsewhere, for all watchers."""

    def __init__(self, records: Records) -> None:
        self.live: dict[str, LiveRun] = {}
        self._records = records
        self._has_bells = asyncio.Event()
        self._bells: dict[str, set[asyncio.Event]] = {}
        self._page_bells: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def bell(self, run_id: str, *, for_each_page: bool = False) -> Iterator[asyncio.Event]:
        """An event that is set after each change to the run's row, and now and then without one."""
        bell = asyncio.Event()
        self._has_bells.set()
        tables = (self._bells, self._page_bells) if for_each_page else (self._bells,)
        for table in tables:
            table.setdefault(run_id, set()).add(bell)
        try:
            yield bell
        finally:
            for table in tables:
                table[run_id].remove(bell)
                if not table[run_id]:
                    del table[run_id]

    def is_streamed(self, run_id: str) -> bool:
        return run_id in self._page_bells

    def ring(self, run_id: str) -> None:
        for bell in self._bells.get(run_id, ()):
            bell.set()

    def ring_page(self, run_id: str) -> None:
        for bell in self._page_bells.get(run_id, ()):
            bell.set()

    def ring_all(self) -> None:
        for run_id in self._bells:
            self.ring(run_id)

    async def poll(self) -> None:
        seen: dict[str, int] = {}
        while await self._has_bells.wait():
            await asyncio.sleep(POLL_SECONDS)
            if not self._bells:
                self._has_bells.clear()
            if watched := list(self._bells.keys() - self.live.keys()):
                revisions = partial(runs.revisions, run_ids=watched)
                found = await retry_on_outage(self._records.query, revisions)
                for run_id in watched:
                    if found.get(run_id, -1) != seen.get(run_id):
                        self.ring(run_id)
                seen = found
