"""The host's handle on one run."""

import inspect
from asyncio import (
    CancelledError,
    get_running_loop,
    run_coroutine_threadsafe,
    sleep,
    wrap_future,
)
from collections.abc import Callable, Mapping
from contextvars import copy_context
from decimal import Decimal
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
from stageflow.metering.usage import BudgetView
from stageflow.policy import Limits, Policy
from stageflow.runtime.calls.invoke import invoke
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import Event, History, Record
from stageflow.runtime.core.questions import Answer, said_by
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.secrets import NO_SECRETS, Secrets
from stageflow.runtime.core.suspensions import waiting_on
from stageflow.runtime.core.visits import RUN
from stageflow.runtime.lifecycle import execute
from stageflow.runtime.nodes.compiler import compiled
from stageflow.runtime.observe import tracing
from stageflow.runtime.observe.debugger import StepDebugger
from stageflow.runtime.observe.observer import Observer
from stageflow.runtime.replay.ahead import require_way_ahead
from stageflow.runtime.replay.reading import read_answerers, read_run, take_up
from stageflow.runtime.replay.records import StoredRun
from stageflow.runtime.replay.resuming import new_journal, resumed_journal
from stageflow.runtime.replay.store import Store
from stageflow.runtime.result import SessionResult
from stageflow.runtime.tasks.movable import MovableTask
from stageflow.runtime.tasks.threads import post
from stageflow.tenant import Tenant
from stageflow.values import (
    CONTAINERS,
    Pulse,
    ReadOnlyDict,
    footprint,
    freeze,
    json_size,
    type_name,
)

_OPEN_POLICY: Final = Policy()
_LONGEST_NAME: Final = 500
_WHOLE_SHARE: Final = Share()
_NO_VARIABLES: Final = Context()
_TYPES: Final = {
    "id": (str,),
    "pipeline": (Pipeline,),
    "context": (Context, NoneType),
    "policy": (Policy, NoneType),
    "limits": (Limits, NoneType),
    "label": (str, NoneType),
    "tenant": (Tenant, NoneType),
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
    `event_sink` gets each event as a raw record, in place of the handler and the history.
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
        event_sink: Callable[[Record], None] | None = None,
        _stored: StoredRun | None = None,
    ) -> None:
        self.id = id
        self.pipeline = pipeline
        self.debugger = debugger
        self.tenant = tenant
        self.policy = _OPEN_POLICY if policy is None else policy
        given = (id, pipeline, context, policy, limits, label, tenant)
        if not all(map(isinstance, given, _TYPES.values())):
            _refuse_types(given)
        self.limits = self.policy.limits if limits is None else limits
        if event_handler is not None and inspect.iscoroutinefunction(event_handler):
            raise TypeError("event_handler must be a plain function; hand slow work to a queue")
        self.services: Mapping[str, Any] = _Services(services) if services else _NO_SERVICES

        vault = Secrets(secrets) if secrets else NO_SECRETS
        self._start = _NO_VARIABLES if context is None else context
        if vault.has_any and _stored is None:
            self._start = Context.of_frozen(vault.mask_each(self._start.vars))
        if _stored is None:
            pipeline.require_runnable(policy)
        self._compiled = compiled(pipeline)
        refusals, listeners = self._compiled.refusals(self.policy), (event_handler, event_sink)
        share = share or _WHOLE_SHARE
        run = self._run = Run(id, self, self.limits, share, vault, refusals, listeners)
        if store is not None and _stored is not None:
            run.journal = resumed_journal(run, store, pipeline, _stored, label)
        elif store is not None:
            run.journal = new_journal(run, store, pipeline, self._start.vars, label)

    @staticmethod
    async def stored_label(store: Store, id: str) -> str | None:
        """The last `label` that a stored run was given, to choose its policy by."""
        return (await read_run(store, id)).label

    @staticmethod
    async def stored_answerers(store: Store, id: str) -> list[dict[str, Any]]:
        """Who answered a stored run's requests, as `request_id`, `path`, `by` and `at`."""
        return await read_answerers(store, id)

    @classmethod
    async def restore(
        cls,
        store: Store,
        id: str,
        *,
        policy: Policy,
        takeover: bool = False,
        retry: bool = False,
        validate: bool = False,
        pipeline: Pipeline | None = None,
        **options: Any,
    ) -> Self:
        """Take up a stored run under `policy`. `options` are those of a new session.

        `takeover` says that the run's owner is dead, and makes sure it can commit nothing more.
        `retry` lets a run that failed go on from the node that failed.
        `validate` refuses it at once for what the policy would refuse on the way.
        A host that has the run's own `pipeline` at hand may pass it, to save reading it again.
        """
        if not isinstance(policy, Policy):
            raise TypeError(
                "restore needs a Policy: the one that the run began under is not stored"
            )
        stored = await take_up(store, id, takeover, retry)
        if pipeline is None:
            pipeline = Pipeline(stored.pipeline, _is_stored=True)
        elif pipeline.to_dict() != stored.pipeline:
            raise CheckpointError(f"run {id!r} was started with another pipeline")
        require_way_ahead(pipeline, policy, stored, validate)
        context = Context.of_frozen(stored.variables)
        return cls(id, pipeline, context, policy=policy, store=store, _stored=stored, **options)

    def prepare(self) -> None:
        """Weigh and encode the starting variables now, on any thread, and not on the event loop."""
        for value in self._start.vars.values():
            if type(value) in CONTAINERS:  # they remember both
                json_size(value)
                footprint(value)
        self._run.journal.prepare()

    async def run(self) -> SessionResult:
        """Run to an ending. An error that the graph did not catch is raised as itself."""
        run, loop = self._run, get_running_loop()
        if run.thread is not None:
            raise RuntimeError(f"session {self.id!r} has already run; make or restore another")
        run.begin(loop, invoke)
        tracer = tracing.current
        if self.debugger is not None:
            self.debugger.attach(run)
        if self.debugger or tracer:
            run.step = Observer(self.debugger, tracer).step
            run.on_billed = tracer.settled if tracer else None
        # In a task of its own, so that cancelling the caller is never mistaken for a stage's doing.
        walk = execute(run, self._compiled.main, self._start, tracer)
        task = MovableTask(loop, walk, copy_context(), run.share.step)
        try:
            await sleep(0)  # a short run is over by then, and needs no second turn to wake us
            outcome = await task.outcome
        except CancelledError:
            run.end("interrupted")
            await task.outlast()
            raise
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    # What can be read at any time.

    @property
    def meters(self) -> dict[str, Amount]:
        """The bill so far."""
        return self._run.usage.report()

    @property
    def cost(self) -> Decimal:
        """The meter `cost` so far, exactly."""
        return self._run.usage.cost()

    @property
    def budget(self) -> BudgetView:
        return BudgetView(self._run.usage)

    @property
    def blocking_stages(self) -> dict[str, float]:
        """The stages that have held up the event loop, and for how many seconds."""
        return dict(self._run.blockers)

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
        return self._run.controls.paused

    @property
    def failed_node(self) -> str | None:
        """The node at which the run failed or met a limit."""
        run = self._run
        cut_short = run.ended_at is not None and run.ending not in ("stopped", "waiting")
        return run.ended_at.node_id if cut_short and run.ended_at else None

    @property
    def stages_running(self) -> int:
        """How many stages are in flight and not waiting for a person."""
        return sum(attempt.is_working for attempt in self._run.in_flight)

    @property
    def stages_in_flight(self) -> int:
        """With those that wait for a person."""
        return len(self._run.in_flight)

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The open requests, oldest first."""
        return [request.to_dict() for request in list(self._run.questions.requests.values())]

    @property
    def waiting(self) -> dict[str, Any] | None:
        """The open requests and sleeps, in the form of `SessionResult.waiting`."""
        return waiting_on(suspensions) if (suspensions := self._run.waits_on()) else None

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
        post(self._run, self._set_paused, True)

    def resume(self) -> None:
        post(self._run, self._set_paused, False)

    def _set_paused(self, paused: bool) -> None:
        if self._run.ending is None:
            self._run.controls.set_paused(paused)

    def request_skip(self) -> None:
        """Skip the next stage, if it is `skipable`."""
        self._run.controls.skip_requested = True

    async def input(
        self,
        type: str,
        payload: Any,
        request_id: str | None = None,
        *,
        at: float | None = None,
        by: str | None = None,
    ) -> None:
        """Answer one request: the one named, or else the oldest of `type`, or else the next.

        `at` is when the answer was given, as Unix time, if it has been in a queue since. `by` is
        who gave it.
        Raises `PayloadValidationError`, or `LookupError` if `request_id` is not open.
        """
        run = self._run
        if not (by is None or (isinstance(by, str) and len(by) <= _LONGEST_NAME)):
            raise ValueError(f"by must be a text of at most {_LONGEST_NAME} characters")
        if run.thread not in (None, get_ident()) and run.ending is None:
            answering = self.input(type, _answer_of(payload), request_id, at=at, by=by)
            return await wrap_future(run_coroutine_threadsafe(answering, run.loop))
        if type == "command" and request_id is None and not self.is_waiting_for(type):
            return self._command(payload)
        if run.ending is None:
            at = run.usage.clock.unix_time() if at is None else at
            payload = run.secrets.mask_all(_answer_of(payload), Pulse(None))
            request = run.questions.answer(type, Answer(payload, by), request_id, at)
            event = {"type": type, "request_id": request and request.id, "payload": payload}
            event |= said_by(by)
            run.controls.announce("user_input", RUN if request is None else request.origin, event)
            await self.flush()
        elif run.journal.can_wait:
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
        await self._run.journal.flush()


def _answer_of(payload: Any) -> Any:
    try:
        return freeze([payload])[0]  # its event holds it one level down
    except NestingError as error:
        raise PayloadValidationError(f"the answer: {error}") from None


def _refuse_types(given: tuple[object, ...]) -> None:
    for value, (name, kinds) in zip(given, _TYPES.items(), strict=True):
        if not isinstance(value, kinds):
            raise TypeError(f"{name} must be a {kinds[0].__name__}, not {type_name(value)}")
