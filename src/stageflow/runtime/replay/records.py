"""Reading a run's log back.

Each entry is one JSON object. The first has `format`, `pipeline` and `vars`; any may have `status`,
`label`, `meters` (the engine's own), `trails` (positions that moved) and `records`. A record is a
list that starts with its kind, and each kind is a method of `Past` below.
"""

import json
import time
from asyncio import sleep
from collections import Counter, deque
from typing import Any, Final, NamedTuple

from stageflow.exceptions import CheckpointConflict, CheckpointError
from stageflow.metering.meters import Amount
from stageflow.metering.slicer import SLICE
from stageflow.runtime.core.questions import TIMED_OUT
from stageflow.runtime.core.visits import Place
from stageflow.runtime.replay.codec import decode
from stageflow.runtime.replay.snapshots import Snapshots
from stageflow.runtime.replay.store import Commit, Store
from stageflow.values import MISSING, freeze

FORMAT: Final = 1
_CHASE: Final = 1_000
"""How many entries a takeover follows a live owner for."""


class Begun(NamedTuple):
    place: Place
    stage: str
    reserved: dict[str, Amount]


class Asked(NamedTuple):
    place: Place
    routine: tuple[str | int, ...]
    deadline: float | None
    variables: dict[str, str]
    """For `Snapshots.load`."""


class Outcome(NamedTuple):
    kind: str
    """`value`, `failure`, `terminal`, or `patched` for what `patches.split` gave."""
    position: int
    """Where the road stood afterwards."""
    data: Any


class Past:
    """All that a run's log says, folded."""

    def __init__(self) -> None:
        self.began_reading = time.perf_counter()
        self.length = 0
        self.pipeline: dict[str, Any] = {}
        self.variables: dict[str, Any] = {}
        self.status = "running"
        self.label: str | None = None
        self.meters: dict[str, Amount] = {}
        self.trails: dict[str, int] = {}
        self.costs: list[dict[str, Amount]] = []
        self.unsettled: dict[str, Begun] = {}
        self.starts: Counter[str] = Counter()
        """How often the stage at each path was started."""
        self.outcomes: dict[tuple[str, str], Outcome] = {}
        self.capped: set[str] = set()
        self.edits: dict[str, dict[str, Any]] = {}
        self.requests: dict[str, Asked] = {}
        self.snapshots = Snapshots()
        self.answers: dict[str, Any] = {}
        self.kept: dict[str, deque[Any]] = {}

    def read(self, data: str) -> None:
        entry = json.loads(data, object_hook=decode)
        if self.length == 0:
            if entry["format"] > FORMAT:
                raise CheckpointError("the run was stored by a newer version of StageFlow")
            self.pipeline, self.variables = entry["pipeline"], entry["vars"]
        self.length += 1
        self.status = entry.get("status", self.status)
        self.label = entry.get("label", self.label)
        self.meters = entry.get("meters", self.meters)
        self.trails.update(entry.get("trails", ()))
        for kind, *fields in entry.get("records", ()):
            getattr(self, f"_on_{kind}")(*fields)

    def _on_begun(self, place: list[Any], stage: str, reserved: dict[str, Amount]) -> None:
        begun = Begun(Place(*place), stage, reserved)
        self.unsettled[begun.place.path] = begun
        self.starts[begun.place.path] += 1

    def _on_unstarted(self, path: str) -> None:
        del self.unsettled[path]
        self.starts[path] -= 1

    def _on_settled(self, path: str, cost: dict[str, Amount]) -> None:
        self.unsettled.pop(path, None)
        self.costs.append(cost)

    def _on_outcome(self, path: str, part: str, kind: str, position: int, data: Any) -> None:
        self.outcomes[path, part] = Outcome(kind, position, data)

    def _on_capped(self, path: str) -> None:
        self.capped.add(path)

    def _on_edited(self, path: str, name: str, *value: Any) -> None:
        self.edits.setdefault(path, {})[name] = freeze(value[0]) if value else MISSING

    def _on_asked(
        self, id: str, place: list[Any], routine: list[Any], deadline: float | None, changes: Any
    ) -> None:
        variables = self.snapshots.apply(changes)
        self.requests[id] = Asked(Place(*place), tuple(routine), deadline, variables)

    def _on_answered(self, id: str, payload: Any) -> None:
        self._on_withdrawn(id)
        self.answers[id] = freeze(payload)

    def _on_expired(self, id: str) -> None:
        self._on_answered(id, TIMED_OUT)

    def _on_withdrawn(self, id: str) -> None:
        self.requests.pop(id, None)

    def _on_kept(self, type: str, payload: Any) -> None:
        self.kept.setdefault(type, deque()).append(freeze(payload))

    def _on_unkept(self, type: str) -> None:
        self.kept[type].popleft()


async def read_past(store: Store, run_id: str, takeover: bool) -> Past:
    """The past of a run that can go on. Taking over a running one shuts its owner out at once."""
    past = Past()
    await _read_on(past, store, run_id)
    if past.status != "running":
        return past
    if not takeover:
        raise CheckpointConflict(
            f"run {run_id!r} is running elsewhere; if its owner has died, take it over"
        )
    if await _claim(store, run_id, past.length):
        past.length += 1
    else:
        await _overtake(store, run_id, past.length)
        await _read_on(past, store, run_id)
    return past


async def read_label(store: Store, run_id: str) -> str | None:
    await _read_on(past := Past(), store, run_id)
    return past.label


async def _read_on(past: Past, store: Store, run_id: str) -> None:
    """Fold in the entries that `past` lacks, and refuse a run that is over."""
    entries = await store.read(run_id)
    until = time.perf_counter() + SLICE
    for number in range(past.length, len(entries)):
        try:
            past.read(entries[number])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise CheckpointError(
                f"run {run_id!r}: entry {number} of its log is damaged"
            ) from error
        if time.perf_counter() > until:
            await sleep(0)  # a long log must not hold up the loop
            until = time.perf_counter() + SLICE
    if past.status in ("completed", "stopped", "failed"):
        raise CheckpointError(f"run {run_id!r} has ended ({past.status}) and cannot go on")


async def _claim(store: Store, run_id: str, sequence: int) -> bool:
    try:
        await store.append(Commit(run_id, sequence, "{}", None))
    except CheckpointConflict:
        return False
    return True


async def _overtake(store: Store, run_id: str, known: int) -> None:
    """Get ahead of an owner that still writes. It would win every race that began with a read."""
    length = len(await store.read(run_id))
    for sequence in range(length, length + _CHASE) if length > known else ():
        if await _claim(store, run_id, sequence):
            return
    raise CheckpointConflict(f"run {run_id!r} could not be taken from its owner")
