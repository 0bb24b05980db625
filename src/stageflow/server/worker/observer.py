"""Wires a segment's session to its log: the debugger, the event sink and the run's place."""

from typing import Any, Final, Protocol

from stageflow import StepDebugger
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import RunRecord
from stageflow.server.worker.recorder import Recorder
from stageflow.server.worker.requests import Requests
from stageflow.server.worker.store import SegmentStore

_ASKING: Final = frozenset(("waiting_for_input", "input_timeout", "user_input"))


class Observed(Protocol):
    """The segment, as its observer knows it."""

    store: SegmentStore

    def flush(self, *, post: bool) -> None: ...
    def check_storage(self) -> None: ...


class SegmentObserver:
    def __init__(self, run: RunRecord, log: LogWriter, segment: Observed) -> None:
        self.recorder = Recorder(run, log)
        self.debugger = StepDebugger(
            run.state.mode, run.state.delay, self._on_debugger_event, frames="delta"
        )
        self.requests: Requests | None = None
        """Set once there is a session."""
        self._state = run.state
        self._segment = segment

    def session_options(self) -> dict[str, Any]:
        return {"event_sink": self._on_engine_event, "debugger": self.debugger}

    def refresh(self) -> None:
        """Put the debugger's settings and the frame in the run's record."""
        state, debugger = self._state, self.debugger
        state.mode, state.delay, state.held = debugger.mode, debugger.delay, debugger.waiting
        self.recorder.keep_frame()

    def let_go(self) -> None:
        """These refer back to it, and would keep the run's values until a garbage collection."""
        self.requests = None
        del self.debugger, self._segment

    def _on_engine_event(self, record: tuple[str, Any, Any, float]) -> None:
        kind, origin, payload, _ = record
        self.recorder.engine_event(kind, origin, payload)
        if self.requests and self.requests.due:
            self.requests.note(kind, origin.path, payload)
            self._segment.flush(post=False)
        if kind in _ASKING:
            self._segment.flush(post=True)

    def _on_debugger_event(self, event: dict[str, Any]) -> None:
        if "path" not in event:
            self.recorder.edit_event(event)
            self._segment.store.must_post = True
            return
        self.recorder.frame_event(event, self.debugger.waiting)
        self._segment.check_storage()
        if event["type"] == "paused":
            self._segment.flush(post=True)
