"""Reading a run's log from a store, and taking the run from its owner."""

import json
from asyncio import sleep
from time import perf_counter
from typing import Any, Final

from stageflow.exceptions import CheckpointConflict, CheckpointError
from stageflow.metering.slicer import SLICE
from stageflow.runtime.replay.records import ANSWERER, CHECKPOINT, StoredRun
from stageflow.runtime.replay.store import Commit, Store

_CHASE: Final = 1_000
"""How many entries a takeover follows a live owner for."""


async def read_run(store: Store, run_id: str) -> StoredRun:
    first, start, entries = await store.read_tail(run_id)
    skipped = max((i for i, data in enumerate(entries) if data.startswith(CHECKPOINT)), default=0)
    number, until = 0, perf_counter() + SLICE
    try:
        stored = StoredRun.begun_by(run_id, first)
        stored.spared = [place for place, data in enumerate(entries, start) if ANSWERER in data]
        stored.length = start + skipped
        for number in range(start + skipped, start + len(entries)):
            stored.read(entries[number - start])
            if perf_counter() > until:
                await sleep(0)  # a long log must not hold up the loop
                until = perf_counter() + SLICE
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise CheckpointError(f"run {run_id!r}: entry {number} of its log is damaged") from error
    return stored


async def read_answerers(store: Store, run_id: str) -> list[dict[str, Any]]:
    entries = (json.loads(data) for data in await store.read(run_id) if ANSWERER in data)
    records = (record for entry in entries for record in entry["records"])
    keys = ("request_id", "path", "by", "at")
    return [dict(zip(keys, rest, strict=True)) for kind, *rest in records if kind == "answerer"]


async def take_up(store: Store, run_id: str, takeover: bool, retry: bool) -> StoredRun:
    """A run that can go on. Taking over a running one shuts its owner out at once."""
    stored = await read_run(store, run_id)
    if retry and stored.status == "failed":
        if stored.failure is None:
            raise CheckpointError(
                f"run {run_id!r} failed under a version that did not record where"
            )
        return stored
    _unless_over(run_id, stored)
    if stored.status != "running":
        return stored
    if not takeover:
        raise CheckpointConflict(
            f"run {run_id!r} is running elsewhere; if its owner has died, take it over"
        )
    if await _claim(store, run_id, stored.length):
        stored.length += 1
        return stored
    await _overtake(store, run_id, stored.length)
    return _unless_over(run_id, await read_run(store, run_id))


def _unless_over(run_id: str, stored: StoredRun) -> StoredRun:
    if stored.status in ("completed", "stopped", "failed"):
        how = " unless it is retried" * (stored.status == "failed")
        raise CheckpointError(f"run {run_id!r} has ended ({stored.status}) and cannot go on{how}")
    return stored


async def _claim(store: Store, run_id: str, sequence: int) -> bool:
    try:
        await store.append(Commit(run_id, sequence, "{}", None))
    except CheckpointConflict:
        return False
    return True


async def _overtake(store: Store, run_id: str, known: int) -> None:
    """Get ahead of an owner that still writes. It would win every race that began with a read."""
    tail = await store.read_tail(run_id)
    length = tail.start + len(tail.entries)
    for sequence in range(length, length + _CHASE) if length > known else ():
        if await _claim(store, run_id, sequence):
            return
    raise CheckpointConflict(f"run {run_id!r} could not be taken from its owner")
