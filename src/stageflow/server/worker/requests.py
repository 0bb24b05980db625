"""The open requests of a run that has a worker."""

from typing import Any, Final

from stageflow import Event, Session

_ATTEMPT_ENDINGS: Final = ("stage_completed", "stage_failed", "stage_timeout")
_BLOCK_CANCELLATIONS: Final = ("parallel_cancelled", "map_cancelled")


class Requests:
    """A session's own, and those that the last worker's stages were cut off in.

    No journal keeps a stage's question: the stage runs again, and asks it under the same id.
    Meanwhile it stays listed, or an answer would be told that another had won.
    """

    def __init__(self, session: Session, listed: list[dict[str, Any]]) -> None:
        self._session = session
        restored = {request["id"] for request in session.pending}
        self._due = {r["id"]: r for r in listed if r["id"] not in restored}

    def listed(self) -> list[dict[str, Any]]:
        return [*self._due.values(), *self._session.pending]

    def is_due(self, request: dict[str, Any]) -> bool:
        """Whether its stage has yet to ask again."""
        return request["id"] in self._due

    def note(self, event: Event) -> None:
        if self._due and event.type == "waiting_for_input":
            self._due.pop(event.payload["request_id"], None)
        elif self._due and event.type in _ATTEMPT_ENDINGS:
            self._due = {id: r for id, r in self._due.items() if r["path"] != event.path}
        elif self._due and event.type in _BLOCK_CANCELLATIONS:  # their stages report no ending
            inside = f"{event.path}["
            self._due = {id: r for id, r in self._due.items() if not r["path"].startswith(inside)}
