"""A run's open questions, each with an id of its own, and the answers to them."""

import time
from collections import OrderedDict, deque
from typing import Any, Final, NamedTuple, Protocol

from stageflow.exceptions import PayloadValidationError, StageFlowError
from stageflow.metering.futures import wake
from stageflow.runtime.core.events import logger
from stageflow.runtime.core.journal import Journal
from stageflow.runtime.core.secrets import Secrets
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import digest

MAX_KEPT: Final = 1_000
TIMED_OUT: Final[Any] = object()


class Answer(NamedTuple):
    payload: Any
    by: str | None = None


class AskingRun(Protocol):
    """What its questions need of a run."""

    id: str
    journal: Journal
    secrets: Secrets
    ending: Any


def request_id(run_id: str, path: str, number: int = 0) -> str:
    return digest(run_id, path, number)


def said_by(name: str | None) -> dict[str, str]:
    """The part of an event's payload that says who answered."""
    return {} if name is None else {"by": name}


class Questions:
    def __init__(self, run: AskingRun) -> None:
        self._run = run
        self.requests: dict[str, Request] = {}
        """The open ones, oldest first."""
        self._by_type: dict[str, OrderedDict[str, Request]] = {}
        self.kept: dict[str, deque[Answer]] = {}
        """Answers that came before their questions."""
        self.answered: dict[str, Answer] = {}
        """Answers that a restored run has not yet walked back to."""
        self.unreached: dict[str, Request] = {}
        """The open requests of which the same is true."""

    def is_waiting_for(self, type: str) -> bool:
        return bool(self._by_type.get(type))

    def open(self, request: Request) -> bool:
        """List `request`, and say if it is new. One that was asked before is taken up again."""
        if request.id in self.answered:
            request.answer, request.by = self.answered.pop(request.id)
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
        answer = kept.popleft()
        self._run.journal.note("unkept", request.input)
        try:
            request.check(answer.payload)
        except PayloadValidationError as error:
            reason = self._run.secrets.mask(str(error))
            logger.warning("%s dropped an early answer: %s", self._run, reason)
            return True
        self._close(request, answer)
        return False

    def answer(self, type: str, answer: Answer, id: str | None, at: float) -> Request | None:
        """Give `answer` to exactly one request, or keep it for the next."""
        request = self._find(type, id, at)
        if request is None:
            self._keep(type, answer)
        else:
            request.check(answer.payload)
            self._close(request, answer)
        return request

    def expire(self, request: Request) -> None:
        self._close(request, Answer(TIMED_OUT))

    def withdraw(self, request: Request) -> None:
        """Nobody wants the answer any more. Those of a run that has ended stay for its next go."""
        if request.id in self.requests and self._run.ending is None:
            self._remove(request)
            self._run.journal.note("withdrawn", request.id)

    def withdraw_unreached(self, path_prefix: str) -> None:
        for request in list(self.unreached.values()):
            if request.origin.path.startswith(path_prefix):
                self.withdraw(request)

    def forget_all(self) -> None:
        """The run cannot go on from here."""
        self.requests.clear()
        self._by_type.clear()

    def _find(self, type: str, id: str | None, at: float) -> Request | None:
        of_type = self._by_type.get(type, OrderedDict())
        if id is None:
            return next((request for request in of_type.values() if _in_time(request, at)), None)
        if id not in of_type:
            raise LookupError(f"no open request {id!r} for an answer of type {type!r}")
        if not _in_time(of_type[id], at):
            raise LookupError(f"no open request {id!r}: its deadline has passed")
        return of_type[id]

    def _keep(self, type: str, answer: Answer) -> None:
        if sum(map(len, self.kept.values())) >= MAX_KEPT:
            raise StageFlowError(f"{MAX_KEPT} answers are already waiting for their questions")
        self._run.journal.note("kept", type, *answer)
        self.kept.setdefault(type, deque()).append(answer)

    def _close(self, request: Request, answer: Answer) -> None:
        if request.id not in self.requests or self._run.ending is not None:
            return
        path = request.origin.path
        if answer.payload is TIMED_OUT:
            self._run.journal.note("expired", request.id, path)
        else:
            self._run.journal.note("answered", request.id, *answer, path)
        if answer.by is not None:
            self._run.journal.note("answerer", request.id, path, answer.by, time.time())
        if request.id in self.unreached:
            self.answered[request.id] = answer
        request.answer, request.by = answer
        self._remove(request)
        wake(request.waiter)

    def _remove(self, request: Request) -> None:
        del self.requests[request.id], self._by_type[request.input][request.id]
        self.unreached.pop(request.id, None)


def _in_time(request: Request, at: float) -> bool:
    return request.deadline is None or at <= request.deadline
