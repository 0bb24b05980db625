"""The host's handle on one run."""

import inspect
import time
from asyncio import (
    CancelledError,
    get_running_loop,
    run_coroutine_threadsafe,
    sleep,
    wrap_future,
)
from collections.abc import Callable, Mapping
from contextvars import copy_context
from threading import get_ident
from types import NoneType
from typing import Any, Final, NoReturn, Self

from stageflow.exceptions import (
    BudgetExceeded,
    CheckpointError,
    NestingError,
    PayloadValidationError,
)
from stageflow.graph import Pipeline
from stageflow.metering.meters import Amount
from stageflow.metering.share import Share
from stageflow.policy import Limits, Policy
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import Event, EventLog, History
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.secrets import NO_SECRETS, Secrets
from stageflow.runtime.lifecycle import execute
from stageflow.runtime.nodes.compiler import program_of
from stageflow.runtime.observe import tracing
from stageflow.runtime.observe.debugger import StepDebugger
from stageflow.runtime.observe.observer import Observer
from stageflow.runtime.replay.journal import Journal
from stageflow.runtime.replay.records import read_label, read_past
from stageflow.runtime.replay.store import Store
from stageflow.runtime.result import SessionResult
from stageflow.runtime.tasks.movable import Carrier
from stageflow.runtime.tasks.threads import post
from stageflow.tenant import Tenant
from stageflow.values import ReadOnlyDict, freeze, type_name

_OPEN_POLICY: Final = Policy()
_NO_VARIABLES: Final = Context()
_TYPES: Final = {
    "id": (str,),
    "pipeline": (Pipeline,),
    "context": (Context, NoneType),
    "policy": (Policy, NoneType),
    "limits": (Limits, NoneType),
}
_COMMANDS: Final = {"stop": "stop", "pause": "pause", "resume": "resume", "skip": "request_skip"}


class _Services(ReadOnlyDict):
    __slots__ = ()

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"the host gave this run no service {name!r}")


_NO_SERVICES: Final = _Services()


class Session:
    """One run of a pipeline under a policy. `limits`, if given, replaces the policy's.

    `label` is a text for the store to keep with the run, such as the name of its plan.
    """

    def __init__(
        self,
        id: str,
        pipeline: Pipeline,
        context: Context | None = None,
        event_handler: Callable[[Event], object] | None = None,
        debugger: StepDebugger | None = None,
        policy: Policy | None = None,
        limits: Limits | None = None,
        *,
        services: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        store: Store | None = None,
        label: str | None = None,
        tenant: Tenant | None = None,
        share: Share | None = None,
    ) -> None:
        self.tenant = tenant
        self.share = share or Share()
        self.id = id
        self.pipeline = pipeline
        self.debugger = debugger
        self.policy = _OPEN_POLICY if policy is None else policy
        self._start = _NO_VARIABLES if context is None else context
        given = (id, pipeline, context, policy, limits)
        if not all(map(isinstance, given, _TYPES.values())):
            _refuse_types(given)
        self.limits = self.policy.limits if limits is None else limits
        if event_handler is not None and inspect.iscoroutinefunction(event_handler):
            raise TypeError("event_handler must be a plain function; hand slow work to a queue")
        self.services: Mapping[str, Any] = _Services(services) if services else _NO_SERVICES

        pipeline.require_runnable(policy)
        self._program = program_of(pipeline)
        vault = Secrets(secrets) if secrets else NO_SECRETS
        events = EventLog(id, event_handler, vault)
        self._run = Run(self, self.limits, self._program.refusals(self.policy), vault, events)
        if store is not None:
            if not isinstance(label, str | None):
                raise TypeError(f"label must be a str, not {type_name(label)}")
            self._run.journal = Journal(self._run, store, self._start, label)

    @staticmethod
    async def stored_label(store: Store, id: str) -> str | None:
        """The last `label` that a run which can go on was given, to choose its policy by."""
        return await read_label(store, id)

    @classmethod
    async def restore(
        cls,
        store: Store,
        id: str,
        *,
        policy: Policy,
        takeover: bool = False,
        pipeline: Pipeline | None = None,
        **options: Any,
    ) -> Self:
        """Take up a stored run under `policy`. `options` are those of a new session.

        `takeover` says that the run's owner is dead, and makes sure it can commit nothing more.
        A host that has the run's own `pipeline` at hand may pass it, to save reading it again.
        """
        if not isinstance(policy, Policy):
            raise TypeError(
                "restore needs a Policy: the one that the run began under is not stored"
            )
        past = await read_past(store, id, takeover)
        if pipeline is None:
            pipeline = Pipeline.from_dict(past.pipeline)
        elif pipeline.to_dict() != past.pipeline:
            raise CheckpointError(f"run {id!r} was started with another pipeline")
        session = cls(id, pipeline, Context(past.variables), policy=policy, store=store, **options)
        assert session._run.journal is not None
        session._run.journal.resume(past, session._program)
        return session

    async def run(self) -> SessionResult:
        """Run to an ending. An error that the graph did not catch is raised as itself."""
        run, loop = self._run, get_running_loop()
        if run.thread is not None:
            raise RuntimeError(f"session {self.id!r} has already run; make or restore another")
        run.bind(loop, time.time())
        run.tracer = tracing.current
        if self.debugger is not None:
            self.debugger.attach(run)
        if self.debugger or run.tracer or run.journal:
            run.observer = Observer(self.debugger, run.tracer)
        # In a task of its own, so that cancelling the caller is never mistaken for a stage's doing.
        carrier = Carrier(loop, execute(run, self._program.main, self._start), copy_context())
        try:
            await sleep(0)  # a short run is over by then, and needs no second turn to wake us
            outcome = await carrier.outcome
        except CancelledError:
            run.end("interrupted")
            await carrier.outlast()
            raise
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    # What can be read at any time.

    @property
    def meters(self) -> dict[str, Amount]:
        """The bill so far."""
        return self._run.meters()

    @property
    def context(self) -> Context:
        """The main road's frame."""
        frame = self._run.frame
        return self._start if frame is None else Context.of_frozen(frame.flatten())

    @property
    def event_history(self) -> History:
        return self._run.events.history()

    @property
    def stopped(self) -> bool:
        return self._run.ending == "stopped"

    @property
    def paused(self) -> bool:
        return self._run.paused

    @property
    def failed_node(self) -> str | None:
        """The node at which the run failed or met a limit."""
        run = self._run
        cut_short = run.ended_at is not None and run.ending not in ("stopped", "waiting")
        return run.ended_at.node_id if cut_short and run.ended_at else None

    @property
    def stages_running(self) -> int:
        """How many stages are in flight and not waiting for a person."""
        attempts = self._run.suspended_attempts
        return sum(not (attempt.dialogue and attempt.dialogue.waits) for attempt in attempts)

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The open requests, oldest first."""
        return [request.to_dict() for request in list(self._run.questions.requests.values())]

    def is_waiting_for(self, type: str) -> bool:
        return self._run.questions.is_waiting_for(type)

    def secret(self, name: str) -> str:
        return self._run.secrets.get(name)

    def mask(self, text: str) -> str:
        """`text` without the values of the run's secrets."""
        return self._run.secrets.mask(text)

    # Steering. These act at any depth, and may be called from any thread.

    def stop(self) -> None:
        post(self._run, self._run.end, "stopped")

    def exceed(self, exceeded: BudgetExceeded) -> None:
        """End the run on a limit that the host keeps itself, such as a monthly quota."""
        post(self._run, self._run.end, exceeded)

    def interrupt(self) -> None:
        """As cancelling `run()` does, except that a run which has just ended keeps its result."""
        post(self._run, self._run.end, "interrupted")

    def pause(self) -> None:
        """Start no node until `resume`. Stages in flight finish."""
        post(self._run, self._run.set_paused, True)

    def resume(self) -> None:
        post(self._run, self._run.set_paused, False)

    def request_skip(self) -> None:
        """Skip the next stage, if it is `skipable`."""
        self._run.skip_requested = True

    async def input(
        self, type: str, payload: Any, request_id: str | None = None, *, at: float | None = None
    ) -> None:
        """Answer one request: the one named, or else the oldest of `type`, or else the next.

        `at` is when the answer was given, as Unix time, if it has been in a queue since.
        Raises `PayloadValidationError`, or `LookupError` if `request_id` is not open.
        """
        run = self._run
        if run.thread not in (None, get_ident()) and run.ending is None:
            answering = self.input(type, _answer_of(payload), request_id, at=at)
            return await wrap_future(run_coroutine_threadsafe(answering, run.loop))
        if type == "command" and request_id is None and not self.is_waiting_for(type):
            return self._command(payload)
        if run.ending is None:
            at = run.unix_time() if at is None else at
            run.questions.answer(type, _answer_of(payload), request_id, at)
            await self.flush()
        elif run.journal is not None:
            raise CheckpointError(f"run {self.id!r} has left this session; restore it to answer")
        elif request_id is not None:
            raise LookupError(f"no open request {request_id!r}: the run has ended")
        return None

    def _command(self, payload: Any) -> None:
        name = payload.get("name") if isinstance(payload, Mapping) else None
        if not isinstance(name, str) or name not in _COMMANDS:
            raise PayloadValidationError(f"a command's name is one of {', '.join(_COMMANDS)}")
        getattr(self, _COMMANDS[name])()

    async def flush(self) -> None:
        """Return once the store has all that the run has done. Does nothing outside `run()`."""
        if self._run.journal is not None:
            await self._run.journal.flush()

    async def give_way(self) -> None:
        """How a busy run yields to its event loop. Override it to share a loop by priority."""
        await self.share.give_way()


def _answer_of(payload: Any) -> Any:
    try:
        return freeze([payload])[0]  # its event holds it one level down
    except NestingError as error:
        raise PayloadValidationError(f"the answer: {error}") from None


def _refuse_types(given: tuple[object, ...]) -> None:
    for value, (name, kinds) in zip(given, _TYPES.items(), strict=True):
        if not isinstance(value, kinds):
            raise TypeError(f"{name} must be a {kinds[0].__name__}, not {type_name(value)}")
