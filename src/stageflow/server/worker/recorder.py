"""Turns what a session and its debugger report into the run's log and its place in the graph."""

from collections.abc import Mapping
from typing import Any

from stageflow import Event
from stageflow.server.records.events import LogWriter, changes
from stageflow.server.records.runs import Run
from stageflow.values import MISSING


class Recorder:
    def __init__(self, run: Run, log: LogWriter) -> None:
        self._run = run
        self._log = log
        self._frame: Mapping[str, Any] | None = None
        self._edited: dict[str, Any] = {}
        """Edits that have been applied since `_frame` was reported."""
        self._kept: Mapping[str, Any] = {}
        self._paths: dict[str, str] = {}

    def engine_event(self, event: Event) -> None:
        if not self._run.state.log_is_full:
            self._log.add(
                {
                    "type": event.type,
                    "node": event.node_id,
                    "session": event.session_id,
                    "path": event.path,
                    "payload": event.payload,
                    "timestamp": event.timestamp.timestamp(),
                }
            )

    def debugger_event(self, event: dict[str, Any], is_held: bool) -> None:
        if "vars" not in event:
            self._note_edit(event)
            self._log.add(event)
            return
        self._paths[event["node"]] = event["path"]
        # A sibling that ends must not displace the node that the debugger holds.
        if not is_held or event["type"] == "paused":
            self._frame, self._edited = event["vars"], {}
            self.point_at(event["node"])
        frame = event.pop("vars")
        self._log.add(event, frame)

    def point_at(self, node: str | None) -> None:
        """Make the last visit of `node` the run's place."""
        if node is not None:
            self._run.brief.node, self._run.state.path = node, self._paths.get(node)

    def keep_frame(self, frame: Mapping[str, Any] | None = None) -> None:
        """Put `frame`, or else the latest one reported, in the run's record."""
        if frame is None and self._frame is not None:
            frame = {k: v for k, v in {**self._frame, **self._edited}.items() if v is not MISSING}
        if frame is not None:
            kept, slots = self._kept, self._run.state.frame or {}
            changed = self._log.slots(changes(kept, frame))
            self._run.state.frame = {name: changed.get(name) or slots[name] for name in frame}
            self._kept = frame

    def _note_edit(self, event: dict[str, Any]) -> None:
        state, name = self._run.state, event["name"]
        state.edits.pop(name, None)
        state.drops.pop(name, None)
        if event["type"] != "var_rejected":
            self._edited[name] = event.get("value", MISSING)
