"""Turns what a session and its debugger report into the run's log and its place in the graph."""

from collections.abc import Mapping
from typing import Any, Final

from stageflow import Event
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import Run
from stageflow.values import MISSING

_WIDE: Final = 100
"""A frame of more variables is stored apart, and not with every revision of the run."""
_LOGGED_REQUESTS: Final = 10
"""Each answer is followed by a list of those still open. In full, the log would be quadratic."""


class Recorder:
    def __init__(self, run: Run, log: LogWriter) -> None:
        self._run = run
        self._log = log
        self._latest: dict[str, Any] = {}
        """The frame of the last event."""
        self._astray: dict[str, None] = {}
        """The variables in which the frame at the run's place may differ from `_latest`."""
        self._unkept: dict[str, Any] | None = None
        """What the run's record has yet to be told of the frame at its place."""
        self._has_kept = False
        self._paths: dict[str, str] = {}
        self._failed: Event | None = None
        self._crossing: Event | None = None
        self.crossed_meter: str | None = None
        """Set when a charge crosses the month. The stage that settles that meter next did it."""

    def engine_event(self, event: Event) -> None:
        if event.type in ("stage_failed", "budget_exceeded"):
            self._failed = event
        elif event.type == "stage_charged" and self.crossed_meter in event.payload:
            self._crossing = self._crossing or event
        elif event.type == "session_suspended":
            del event.payload["requests"][_LOGGED_REQUESTS:]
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
        if "path" not in event:
            self._note_edit(event)
            self._log.add(event)
            return
        changed = event.pop("vars") if "vars" in event else event.pop("set")
        dropped = event.pop("drop", None)
        self._paths[event["node"]] = event["path"]
        self._follow(changed, dropped or [])
        # A sibling that ends must not displace the node that the debugger holds.
        if not is_held or event["type"] == "paused":
            self._catch_up()
            self.point_at(event["node"])
        self._log.add(event, changed, dropped)

    def point_at(self, node: str | None) -> None:
        """Make the last visit of `node` the run's place."""
        if node is not None:
            self._run.brief.node, self._run.state.path = node, self._paths.get(node)

    def blame(self, node: str | None) -> None:
        """Make the visit that cut the run short its place. Other passes may have come later."""
        self.point_at(node)
        visit = self._crossing or self._failed
        if visit and (visit is self._crossing or (node and visit.node_id == node)):
            self._run.brief.node, self._run.state.path = visit.node_id, visit.path

    def keep_frame(self, frame: Mapping[str, Any] | None = None) -> None:
        """Put `frame`, or else the latest one reported, in the run's record."""
        state = self._run.state
        if frame is not None:
            state.frame, state.frame_base, self._unkept = self._log.slots(frame), None, None
        elif self._unkept is not None:
            unkept, self._unkept = self._unkept, {}
            slots = {k: "" if v is MISSING else self._log.slot(v) for k, v in unkept.items()}
            if self._has_kept and state.frame is not None:
                state.frame |= slots
            elif len(slots) > _WIDE:
                state.frame, state.frame_base = {}, self._log.slot(slots)
            else:
                state.frame, state.frame_base = slots, None
            self._has_kept = True

    def _follow(self, changed: dict[str, Any], dropped: list[str]) -> None:
        self._latest |= changed
        for name in dropped:
            del self._latest[name]
        self._astray |= dict.fromkeys([*changed, *dropped])

    def _catch_up(self) -> None:
        self._unkept = unkept = self._unkept or {}
        for name in self._astray:
            unkept[name] = self._latest.get(name, MISSING)
        self._astray.clear()

    def _note_edit(self, event: dict[str, Any]) -> None:
        state, name = self._run.state, event["name"]
        state.edits.pop(name, None)
        state.drops.pop(name, None)
        if event["type"] != "var_rejected" and self._unkept is not None:
            self._unkept[name], self._astray[name] = event.get("value", MISSING), None
