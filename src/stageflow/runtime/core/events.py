"""What a run reports as it goes. Events are kept as records, and become `Event`s when read."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final, TypeAlias, overload

from stageflow.metering.clock import BusyClock
from stageflow.runtime.core.secrets import Secrets
from stageflow.runtime.core.visits import StoredVisit, SubpipelineRun, Visit
from stageflow.values import Sizer, freeze, json_size, thaw, to_json

MAX_EVENTS: Final = 10_000
MAX_BYTES: Final = 8_000_000
"""The most that the free-form payloads in a history may weigh."""

RESERVED_TYPES: Final = frozenset(
    """
    session_started session_completed session_stopped session_paused session_resumed session_failed
    session_terminated session_suspended session_restored entry_seeded budget_exceeded
    stage_started stage_completed stage_timeout stage_skipped skip_denied stage_failed stage_charged
    node_retry condition_evaluated switch_evaluated try_entered try_caught try_completed
    parallel_completed parallel_cancelled map_started map_completed map_cancelled map_item_started
    map_item_completed map_item_failed subpipeline_completed waiting_for_input input_timeout
    user_input waiting_started wait_completed wait_timed_out sleep_started sleep_completed
    agent_started agent_completed tool_call_started tool_call_completed tool_calls_cancelled
    node_enter node_exit paused var_set var_dropped var_rejected
    finished failed waiting events_truncated
    """.split()  # noqa: SIM905
)
"""The engine's, the debugger's and the server's event types, which no stage may forge."""

EMPTY: Final[Mapping[str, Any]] = {}
Origin: TypeAlias = Visit | StoredVisit | SubpipelineRun
Record: TypeAlias = tuple[str, Origin, Mapping[str, Any], float]
"""An event's type, origin and payload, and the run's clock when it happened."""
_WIDTH: Final = 4
"""Records lie end to end in one list: kept as tuples, each would be work for the collector."""

logger = logging.getLogger("stageflow")
logger.addHandler(logging.NullHandler())


@dataclass(slots=True)
class Event:
    type: str
    session_id: str
    """The run's id, followed inside subpipelines by `:<node>` for each."""
    node_id: str | None
    path: str
    """The visit that the event belongs to; empty for the run as a whole."""
    payload: dict[str, Any]
    timestamp: datetime

    @property
    def stage_id(self) -> str | None:
        return self.node_id

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON."""
        return {
            "type": self.type,
            "session_id": self.session_id,
            "node_id": self.node_id,
            "stage_id": self.node_id,
            "path": self.path,
            "payload": to_json(self.payload),
            "timestamp": self.timestamp.isoformat(),
        }


def _event(
    run_id: str, epoch: float, type: str, origin: Origin, shared: Mapping[str, Any], moment: float
) -> Event:
    payload = thaw(shared)
    if calls := origin.calls:
        run_id = ":".join([run_id, *calls])
        payload["subpipeline_node"] = calls[-1]
    timestamp = datetime.fromtimestamp(epoch + moment, UTC)
    return Event(type, run_id, origin.node_id, origin.path, payload, timestamp)


class History(Sequence[Event]):
    """A run's latest events, oldest first."""

    def __init__(self, run_id: str, epoch: float, records: list[Any], dropped: int) -> None:
        self._run_id = run_id
        self._epoch = epoch
        self._records = records
        self.dropped = dropped
        """How many earlier events were let go to keep the history bounded."""

    def __len__(self) -> int:
        return len(self._records) // _WIDTH

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        starts = range(0, len(self._records), _WIDTH)
        return (
            [*map(self._at, starts[index])] if isinstance(index, slice) else self._at(starts[index])
        )

    def __iter__(self) -> Iterator[Event]:
        return map(self._at, range(0, len(self._records), _WIDTH))

    def _at(self, start: int) -> Event:
        return _event(self._run_id, self._epoch, *self._records[start : start + _WIDTH])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<History of {len(self)} events, {self.dropped} dropped>"


class EventLog:
    """Records a run's events and hands them to the host's handler, or else all to its sink."""

    def __init__(
        self,
        run_id: str,
        clock: BusyClock,
        secrets: Secrets,
        handler: Callable[[Event], object] | None,
        sink: Callable[[Record], None] | None,
    ) -> None:
        self._clock = clock
        self._has_sink = sink is not None
        self._run_id = run_id
        self._handler = handler
        self._secrets = secrets
        self._records: list[Any] = []
        self._dropped = 0
        self._weights: deque[tuple[int, int]] = deque()
        """The position in the whole run, and the bytes, of each free-form payload."""
        self._bytes = 0
        self.emit: Callable[[Record], None] = sink or (
            self._deliver if handler else self._records.extend
        )
        """For payloads that the engine made, which hold nothing secret."""

    def emit_free(
        self,
        record: Record,
        emit: Callable[[Record], None] | None = None,
        interrupt: Callable[[], object] | None = None,
    ) -> None:
        """Emit a payload that holds a stage's or a person's data, or an error's text.

        `interrupt` may raise while a large one is masked and weighed, and then none is emitted.
        """
        type, origin, payload, moment = record
        sizer = Sizer(interrupt)
        payload = self._secrets.mask_all(freeze(payload), sizer)
        if not self._has_sink:
            weight = json_size(payload, MAX_BYTES, sizer)
            self._weights.append((self._dropped + len(self._records) // _WIDTH, weight))
            self._bytes += weight
        (emit or self.emit)((type, origin, payload, moment))
        self.trim(2)

    def trim(self, slack: int) -> None:
        """Drop the oldest events, once there are `slack` times too many."""
        count, weights = len(self._records) // _WIDTH, self._weights
        if count <= MAX_EVENTS * slack and self._bytes <= MAX_BYTES * slack:
            return
        first = self._dropped + max(0, count - MAX_EVENTS)
        while weights and (weights[0][0] < first or self._bytes > MAX_BYTES):
            position, weight = weights.popleft()
            self._bytes -= weight
            first = max(first, position + 1)
        first = min(first, self._dropped + count)
        del self._records[: (first - self._dropped) * _WIDTH]
        self._dropped = first

    def history(self) -> History:
        self.trim(1)
        return History(self._run_id, self._clock.epoch, self._records.copy(), self._dropped)

    def _deliver(self, record: Record) -> None:
        self._records.extend(record)
        assert self._handler is not None
        notify(self._handler, _event(self._run_id, self._clock.epoch, *record))


def notify(handler: Callable[[Any], object], event: object) -> None:
    """Call a host's handler, whose failure is no part of the run."""
    try:
        handler(event)
    except Exception:
        logger.exception("an event handler raised")
