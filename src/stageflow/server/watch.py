"""Learning that a run has changed, whichever process changed it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Final

from stageflow.server.db import runs
from stageflow.server.db.database import Records, patiently

POLL_SECONDS: Final = 0.04


async def heard(bell: asyncio.Event, seconds: float) -> bool:
    """Wait up to `seconds` for `bell`, and leave it ready to ring again."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await bell.wait()
    rang = bell.is_set()
    bell.clear()
    return rang


class Watch:
    """A change made here rings at once. One query finds those made elsewhere, for all watchers."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._bells: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def bell(self, run_id: str) -> Iterator[asyncio.Event]:
        """An event that is set after each change to the run, and now and then without one."""
        bell = asyncio.Event()
        self._bells.setdefault(run_id, set()).add(bell)
        try:
            yield bell
        finally:
            self._bells[run_id].remove(bell)
            if not self._bells[run_id]:
                del self._bells[run_id]

    def ring(self, run_id: str) -> None:
        for bell in self._bells.get(run_id, ()):
            bell.set()

    def ring_all(self) -> None:
        for run_id in self._bells:
            self.ring(run_id)

    async def poll(self) -> None:
        seen: dict[str, int] = {}
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if watched := list(self._bells):
                found = await patiently(
                    self._records.query, partial(runs.revisions, run_ids=watched)
                )
                for run_id in watched:
                    if found.get(run_id, -1) != seen.get(run_id):
                        self.ring(run_id)
                seen = found
