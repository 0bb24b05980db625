"""For testing stages: run one on the real engine and hold it to its spec, or swap in a double."""

import asyncio
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, StageContractError
from stageflow.graph import Pipeline
from stageflow.metering.meters import ENGINE_NAMES, Amount
from stageflow.policy import Limits
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import RESERVED_TYPES, Event
from stageflow.runtime.result import SessionResult
from stageflow.runtime.session import Session
from stageflow.stages import registry
from stageflow.stages.base import BaseStage
from stageflow.stages.fields import Signature
from stageflow.stages.functions import class_of
from stageflow.stages.spec import reserve_of, spec_of
from stageflow.values import freeze

Stage: TypeAlias = type[BaseStage] | Callable[..., Any]
"""A class or a function."""

Inputs: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]
"""Answers in order, each `{"type", "payload"}`; or one payload for each type."""


class SpecViolation(StageContractError, AssertionError):
    """A stage under test, or the test itself, did not keep to the stage's spec."""


@dataclass(frozen=True)
class StageResult:
    status: str
    """`completed`, `budget_exceeded`, `stopped`, or `failed` where the test expected an error."""
    outputs: dict[str, Any]
    events: list[Event]
    """What the stage itself emitted."""
    meters: dict[str, Amount]
    """What the stage cost, without the engine's own meters."""
    reserved: dict[str, Amount]
    error: BaseException | None = None

    def payloads(self, event_type: str) -> list[Any]:
        return [event.payload for event in self.events if event.type == event_type]


@contextmanager
def isolated_stages(
    doubles: Mapping[str, Stage] | None = None, /, **named: Stage
) -> Iterator[None]:
    """Swap stages by name, and put the registry back afterwards.

    Inside the block, `stage` and `register_stage` may also take a name that was taken before it.
    """
    with registry.isolation():
        for name, double in {**(doubles or {}), **named}.items():
            registry.register_stage(name)(class_of(double))
        yield


async def run_stage(
    stage: Stage | str,
    arguments: Mapping[str, Any] | None = None,
    *,
    inputs: Inputs = (),
    limits: Limits | None = None,
    services: Mapping[str, Any] | None = None,
    secrets: Mapping[str, str] | None = None,
    raises: type[BaseException] | None = None,
) -> StageResult:
    """Run a stage, registered or not, as the one node of a graph; `SpecViolation` if it strays.

    The stage's own error is raised as itself. With `raises` it is required and returned instead,
    beside what the failure cost.
    """
    cls = registry.get_stage(stage) if isinstance(stage, str) else class_of(stage)
    arguments = dict(arguments or {})
    events: list[Event] = []
    questions: asyncio.Queue[Event | None] = asyncio.Queue()

    def record(event: Event) -> None:
        if event.type == "waiting_for_input":
            questions.put_nowait(event)
        elif event.type not in RESERVED_TYPES:
            events.append(event)

    with _registered(cls) as name:
        spec = spec_of(cls)
        _require(cls, _strays(spec.takes, arguments))
        pipeline, context = _one_node(name, arguments)
        session = Session(
            "test", pipeline, context, record, limits=limits, services=services, secrets=secrets
        )
        # Before the run, which may change what a later attempt reserves.
        reserved = _reserved(cls, arguments, session)
        run = await _play(session, questions, inputs)

    for seconds in session.blocking_stages.values():
        # A warning, since a loaded machine can hold up any stage.
        warnings.warn(
            f"{cls.__name__} blocked the event loop for {seconds:.2f} s;"
            " await inside it, or write it as a plain def",
            RuntimeWarning,
            stacklevel=2,
        )
    error = run.exception()
    if isinstance(error, StageContractError) and error.field is not None:
        raise SpecViolation(f"{cls.__name__}: {str(error).split(': ', 2)[-1]}")
    if error is not None and not isinstance(error, raises or ()):
        raise error
    if error is None and raises is not None:
        raise SpecViolation(f"{cls.__name__} did not raise {raises.__name__}")
    result = StageResult(
        status="failed" if error else run.result().status,
        outputs={} if error else run.result().context.to_dict()["vars"].get("outputs", {}),
        events=events,
        meters={
            meter: spent for meter, spent in session.meters.items() if meter not in ENGINE_NAMES
        },
        reserved=reserved,
        error=error,
    )
    _require(cls, _broken_promises(cls, result))
    return result


@contextmanager
def _registered(cls: type[BaseStage]) -> Iterator[str]:
    name = getattr(cls, "stage_name", "")
    if registry.find_stage(name) is cls:
        yield name
        return
    # A name of its own, so that tests may run at the same time.
    name = f"{cls.__name__}#{registry.generation()}"
    registry.register_stage(name)(cls)
    if cls.stage_name == name:
        cls.stage_name = cls.__name__
    try:
        yield name
    finally:
        registry.unregister_stage(name)


def _one_node(stage: str, arguments: dict[str, Any]) -> tuple[Pipeline, Context]:
    # Through variables, because a constant must be JSON and an argument need not be.
    variables = {name: f"argument_{index}" for index, name in enumerate(arguments)}
    node = {
        "id": "stage",
        "type": "stage",
        "stage": stage,
        "arguments": {"vars": variables},
        "outputs": {"outputs.$": "output"},
    }
    context = Context(vars={variables[name]: value for name, value in arguments.items()})
    return Pipeline.from_dict({"entry": "stage", "nodes": [node]}), context


async def _play(
    session: Session, questions: asyncio.Queue[Event | None], inputs: Inputs
) -> asyncio.Task[SessionResult]:
    """Run the session to its end, answering what it asks."""
    if isinstance(inputs, Mapping):
        answers = list(inputs.items())
    else:
        answers = [(answer["type"], answer.get("payload")) for answer in inputs]
    run = asyncio.create_task(session.run())
    run.add_done_callback(lambda _: questions.put_nowait(None))
    try:
        while (question := await questions.get()) is not None:
            await _answer(session, question.payload, answers)
    finally:
        run.cancel()
        await asyncio.wait([run])
    return run


async def _answer(
    session: Session, question: Mapping[str, Any], answers: list[tuple[str, Any]]
) -> None:
    kind, request_id = question["type"], question["request_id"]
    request = next((r for r in session.pending if r["id"] == request_id), None)
    if request is None:
        return
    for index, (offered, payload) in enumerate(answers):
        if offered == kind:
            del answers[index]
            await session.input(kind, payload, request_id)
            return
    if request["deadline"] is None:
        raise SpecViolation(f"the stage would wait for ever: inputs has no answer for '{kind}'")


def _reserved(
    cls: type[BaseStage], arguments: dict[str, Any], session: Session
) -> dict[str, Amount]:
    spec = spec_of(cls)
    try:
        given = {name: value for name, value in arguments.items() if value is not None}
        bound = freeze({**arguments, **spec.defaults, **given})
        declared = {
            meter: held.evaluate({"args": bound}) if isinstance(held, cel.Program) else held
            for meter, held in reserve_of(cls).items()
        }
        return dict(cls.reservation(declared, bound, session))
    except (Exception, BudgetExceeded):  # the run meets the same error, and reports it
        return {}


def _broken_promises(cls: type[BaseStage], result: StageResult) -> Iterator[str]:
    if result.status == "completed":
        yield from _strays(spec_of(cls).gives, result.outputs)
    for meter, held in result.reserved.items():
        if result.meters.get(meter, 0) > held:
            yield f"charged {result.meters[meter]} {meter}, above its reservation of {held}"
    if cls.pure and any(result.meters.values()):
        yield "it is marked pure, and yet it costs something"


def _strays(signature: Signature, values: dict[str, Any]) -> Iterator[str]:
    """All that is wrong with `values`, where a run stops at the first."""
    for name in sorted(signature.required - values.keys()):
        yield f"{signature.noun} '{name}' is missing"
    for name, value in values.items():
        expected = signature.type_of(name)
        if problem := " is not in the spec" if expected is None else expected.mismatch(value):
            yield f"{signature.noun} '{name}'{problem}"


def _require(cls: type[BaseStage], problems: Iterable[str]) -> None:
    if found := "; ".join(problems):
        raise SpecViolation(f"{cls.__name__}: {found}")
