"""The open requests of a run that has a worker."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from stageflow import Session
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import OpenRequest

_ATTEMPT_ENDINGS: Final = ("stage_completed", "stage_failed", "stage_timeout")
_BLOCK_CANCELLATIONS: Final = ("parallel_cancelled", "map_cancelled")
_BRIEF: Final = ("id", "node", "path", "input", "deadline")


class Requests:
    """A session's own, and those that the last worker's stages were cut off in.

    No journal keeps a stage's question: the stage runs again, and asks it under the same id.
    Meanwhile it stays listed, or an answer would be told that another had won.
    """

    def __init__(self, session: Session, log: LogWriter, listed: list[OpenRequest]) -> None:
        self._session = session
        self._log = log
        self._known = {request.id: request for request in listed}
        restored = {request["id"] for request in session.pending} if listed else ()
        self.due = {request.id: request for request in listed if request.id not in restored}
        """Those whose stages have yet to ask again."""

    def listed(self) -> list[OpenRequest]:
        return [*self.due.values(), *self.stored(self._session.pending)]

    def stored(self, requests: Iterable[Mapping[str, Any]]) -> list[OpenRequest]:
        self._known = {r["id"]: self._known.get(r["id"]) or self._store(r) for r in requests}
        return list(self._known.values())

    def _store(self, request: Mapping[str, Any]) -> OpenRequest:
        detail = {key: value for key, value in request.items() if key not in _BRIEF}
        return OpenRequest(**{key: request[key] for key in _BRIEF}, detail=self._log.slot(detail))

    def note(self, kind: str, path: str, payload: Mapping[str, Any]) -> None:
        if kind == "waiting_for_input":
            self.due.pop(payload["request_id"], None)
            self._known.pop(payload["request_id"], None)
        elif kind in _ATTEMPT_ENDINGS:
            self.due = {id: r for id, r in self.due.items() if r.path != path}
        elif kind in _BLOCK_CANCELLATIONS:  # their stages report no ending
            self.due = {id: r for id, r in self.due.items() if not r.path.startswith(f"{path}[")}
