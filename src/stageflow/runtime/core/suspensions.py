"""What a road can stand still for, and what the run then waits on."""

from asyncio import Future
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from stageflow.runtime.core.visits import StoredVisit, Visit
from stageflow.values import MISSING, thaw


@dataclass(eq=False, slots=True)
class Suspension:
    """By itself a timer: it ends at its deadline."""

    kind: ClassVar[str] = "timer"

    origin: Visit | StoredVisit
    deadline: float | None
    """Unix time."""
    waiter: Future[None] | None = field(default=None, init=False)


@dataclass(eq=False, slots=True)
class Request(Suspension):
    """A question, which an answer ends sooner."""

    kind: ClassVar[str] = "question"

    id: str
    input: str
    payload_schema: Any
    check: Callable[[Any], None]
    """Raises `PayloadValidationError` for an answer that the asker could not use."""
    prompt: str | None = None
    shown: Mapping[str, Any] = field(default_factory=dict)
    answer: Any = MISSING
    by: str | None = None
    """Who gave the answer, if the host said."""

    @property
    def is_open(self) -> bool:
        return self.answer is MISSING

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "node": self.origin.node_id,
            "path": self.origin.path,
            "input": self.input,
            "deadline": self.deadline,
            "payload_schema": thaw(self.payload_schema),
            "prompt": self.prompt,
            "shown": thaw(self.shown),
        }


def waiting_on(suspensions: Collection[Suspension], with_requests: bool = True) -> dict[str, Any]:
    """`SessionResult.waiting`. It leads with the oldest question, or else the oldest timer."""
    requests = [each for each in suspensions if isinstance(each, Request)]
    first = next(iter(requests or suspensions))
    return {
        "status": "waiting",
        "node": first.origin.node_id,
        "input": requests[0].input if requests else None,
        "deadline": first.deadline,
        "due": min((s.deadline for s in suspensions if s.deadline is not None), default=None),
        "requests": [request.to_dict() for request in requests if with_requests],
    }
