"""A run's open questions, each with an id of its own, and the answers to them."""

from asyncio import Future
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

from stageflow.exceptions import PayloadValidationError, StageFlowError
from stageflow.metering.slicer import wake
from stageflow.runtime.core.events import logger
from stageflow.runtime.core.visits import RUN, Place, Visit, digest
from stageflow.values import MISSING, thaw

if TYPE_CHECKING:
    from stageflow.runtime.core.run import Run

MAX_KEPT: Final = 1_000
TIMED_OUT: Final[Any] = object()


@dataclass(eq=False, slots=True)
class Request:
    id: str
    input: str
    origin: Visit | Place
    """A `Place` until a restored run has walked back to the request."""
    deadline: float | None
    payload_schema: Any
    check: Callable[[Any], None]
    """Raises `PayloadValidationError` for an answer that the asker could not use."""
    answer: Any = MISSING
    waiter: Future[None] | None = None
    standing: bool = False
    """Whether a road stands at a `wait` node for it."""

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
        }


class Questions:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self.requests: dict[str, Request] = {}
        """The open ones, oldest first."""
        self._by_type: dict[str, OrderedDict[str, Request]] = {}
        self.kept: dict[str, deque[Any]] = {}
        """Answers that came before their questions."""
        self.answered: dict[str, Any] = {}
        """Answers that a restored run has not yet walked back to."""
        self.unreached: dict[str, Request] = {}
        self.standing = 0
        """How many roads stand at a `wait` node."""

    def id_for(self, visit: Visit, number: int) -> str:
        return digest(self._run.id, visit.path, number)

    def is_waiting_for(self, type: str) -> bool:
        return bool(self._by_type.get(type))

    def open(self, request: Request) -> bool:
        """List `request`, and say if it is new. One that was asked before is taken up again."""
        if request.id in self.answered:
            request.answer = self.answered.pop(request.id)
            return False
        earlier = self.unreached.pop(request.id, None)
        if earlier is not None:
            request.deadline = earlier.deadline
        self.requests[request.id] = request
        self._by_type.setdefault(request.input, OrderedDict())[request.id] = request
        return earlier is None

    def offer_kept(self, request: Request) -> bool:
        """Offer the oldest early answer. Says if it was dropped, so that the next may be tried."""
        kept = self.kept.get(request.input)
        if not (kept and request.is_open):
            return False
        payload = kept.popleft()
        self._record("unkept", request.input)
        try:
            request.check(payload)
        except PayloadValidationError as error:
            reason = self._run.secrets.mask(str(error))
            logger.warning("run %r dropped an early answer: %s", self._run.id, reason)
            return True
        self._close(request, payload)
        return False

    def answer(self, type: str, payload: Any, request_id: str | None, at: float) -> None:
        """Give `payload` to exactly one request, or keep it for the next."""
        request = self._find(type, request_id, at)
        if request is None:
            self._keep(type, payload)
        else:
            request.check(payload)
            self._close(request, payload)
        event = {"type": type, "request_id": request and request.id, "payload": payload}
        self._run.announce("user_input", RUN if request is None else request.origin, event)

    @contextmanager
    def awaited(self, request: Request, standing: bool = False) -> Iterator[Future[None]]:
        """A future that resolves when `request` is answered or its deadline passes."""
        run, timer = self._run, None
        request.waiter = run.loop.create_future()
        if standing:
            request.standing = True
            self.standing += 1
            run.lanes.poke()
        if request.deadline is not None:
            left = request.deadline - run.unix_time()
            if left > 0:
                timer = run.loop.call_later(left, self._close, request, TIMED_OUT)
            else:
                self._close(request, TIMED_OUT)
        try:
            yield request.waiter
        finally:
            if timer is not None:
                timer.cancel()
            self.withdraw(request)

    def withdraw(self, request: Request) -> None:
        """Nobody wants the answer any more, unless the run is to be resumed."""
        run = self._run
        if request.id in self.requests and (run.journal is None or run.ending is None):
            self._remove(request)
            self._record("withdrawn", request.id)

    def withdraw_unreached(self, path_prefix: str) -> None:
        for request in list(self.unreached.values()):
            if request.origin.path.startswith(path_prefix):
                self.withdraw(request)

    def forget_all(self) -> None:
        """The run is over for good, and the requests that were kept for resuming are too."""
        for request in list(self.requests.values()):
            self._remove(request)

    def _find(self, type: str, request_id: str | None, at: float) -> Request | None:
        of_type = self._by_type.get(type, OrderedDict())
        if request_id is None:
            return next((request for request in of_type.values() if _in_time(request, at)), None)
        if request_id not in of_type:
            raise LookupError(f"no open request {request_id!r} for an answer of type {type!r}")
        if not _in_time(of_type[request_id], at):
            raise LookupError(f"no open request {request_id!r}: its deadline has passed")
        return of_type[request_id]

    def _keep(self, type: str, payload: Any) -> None:
        if sum(map(len, self.kept.values())) >= MAX_KEPT:
            raise StageFlowError(f"{MAX_KEPT} answers are already waiting for their questions")
        self._record("kept", type, payload)
        self.kept.setdefault(type, deque()).append(payload)

    def _close(self, request: Request, answer: Any) -> None:
        if request.id not in self.requests or self._run.ending is not None:
            return
        if answer is TIMED_OUT:
            self._record("expired", request.id)
        else:
            self._record("answered", request.id, answer)
        if request.id in self.unreached:
            self.answered[request.id] = answer
        request.answer = answer
        self._remove(request)
        wake(request.waiter)

    def _remove(self, request: Request) -> None:
        del self.requests[request.id], self._by_type[request.input][request.id]
        self.unreached.pop(request.id, None)
        if request.standing:
            self.standing -= 1

    def _record(self, kind: str, *fields: Any) -> None:
        if self._run.journal is not None:
            self._run.journal.note(kind, *fields)


def _in_time(request: Request, at: float) -> bool:
    return request.deadline is None or at <= request.deadline
