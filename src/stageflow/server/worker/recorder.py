"""Turns what a session and its debugger report into the run's log and its place in the graph."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import RunRecord
from stageflow.server.jsontext import dump, quoted

_LOGGED_REQUESTS: Final = 10
"""Each answer is followed by a list of those still open. In full, the log would be quadratic."""
_NOTED: Final = frozenset(("stage_failed", "budget_exceeded", "session_suspended"))


class _Place(NamedTuple):
    node: str | None
    path: str


class Recorder:
    def __init__(self, run: RunRecord, log: LogWriter) -> None:
        self._run = run
        self._log = log
        self._origin: Any = None
        self._calls: list[str] = []
        self._where = ""
        self._slots: dict[str, str] | None = None
        """The frame of the last event, once there has been one."""
        self._unlogged: dict[str, Any] = {}
        """The values in it that a full log did not take."""
        self._shown: dict[str, str] | None = None
        """The frame at the node that the debugger holds, which is then the run's place."""
        self._paths: dict[str, str] = {}
        self._failed: _Place | None = None
        self._crossing: _Place | None = None
        self.crossed_meter: str | None = None
        """Set when a charge crosses the month. The stage that settles that meter next did it."""

    def engine_event(self, kind: str, origin: Any, payload: Mapping[str, Any]) -> None:
        if kind in _NOTED:
            if kind == "session_suspended":
                payload = {**payload, "requests": payload["requests"][:_LOGGED_REQUESTS]}
            else:
                self._failed = _Place(origin.node_id, origin.path)
        elif self.crossed_meter and kind == "stage_charged" and self.crossed_meter in payload:
            self._crossing = self._crossing or _Place(origin.node_id, origin.path)
        if self._log.has_room():
            if origin is not self._origin:
                self._move_to(origin)
            if self._calls:
                payload = {**payload, "subpipeline_node": self._calls[-1]}
            data = dump(payload) if payload else "{}"
            self._log.add(f'"type":{quoted(kind)},{self._where},"payload":{data}')

    def _move_to(self, origin: Any) -> None:
        """Most events come from where the one before did."""
        self._origin, self._calls, node = origin, origin.calls, origin.node_id
        session = quoted(":".join([self._run.id, *self._calls]))
        named = "null" if node is None else quoted(node)
        self._where = f'"node":{named},"session":{session},"path":{quoted(origin.path)}'

    def frame_event(self, event: dict[str, Any], is_held: bool) -> None:
        kind, node, path, log = event["type"], event["node"], event["path"], self._log
        changed, dropped = event["vars"] if "vars" in event else event["set"], event.get("drop")
        if self._slots is None:
            self._slots = {}
        for name in dropped or ():
            self._slots.pop(name, None)
            self._unlogged.pop(name, None)
        if log.has_room():
            frame = "{},[]"
            if changed or dropped != []:
                self._slots |= (slots := log.slots(changed))
                frame = dump((slots, dropped))[1:-1]
            node_type = f'"node_type":"{event["node_type"]}",' if "node_type" in event else ""
            members = f'"type":"{kind}","node":{quoted(node)},{node_type}"path":{quoted(path)}'
            log.add(members, frame)
        else:
            self._unlogged |= changed
        self._paths[node] = path
        # A sibling that ends must not displace the node that the debugger holds.
        if not is_held or kind == "paused":
            self._shown = self._frame() if is_held else None
            self._run.brief.node, self._run.state.path = node, path

    def edit_event(self, event: dict[str, Any]) -> None:
        kind, name = event["type"], event["name"]
        text = self._run.state.edits.pop(name, None)
        if kind != "var_rejected" and self._slots is not None:
            self._shown = self._shown or self._frame()
            self._shown.pop(name, None)
            if text is not None:
                self._shown[name] = self._log.slot(event["value"])
        if self._log.has_room():
            self._log.add_event(event)

    def blame(self, node: str | None) -> None:
        """Make the visit that cut the run short its place. Other passes may have come later."""
        place = _Place(node, self._paths.get(node, "")) if node is not None else None
        if self._crossing or (node and self._failed and self._failed.node == node):
            place = self._crossing or self._failed
        if place:
            self._run.brief.node, self._run.state.path = place.node, place.path or None

    def keep_frame(self, frame: Mapping[str, Any] | None = None) -> None:
        """Put `frame`, or else the one at the run's place, in the run's record."""
        if frame is not None:
            self._run.state.frame = self._log.slots(frame)
        elif self._slots is not None:
            self._run.state.frame = self._frame() if self._shown is None else self._shown

    def _frame(self) -> dict[str, str]:
        assert self._slots is not None
        self._slots |= self._log.slots(self._unlogged, keep=False)
        self._unlogged.clear()
        return dict(self._slots)
