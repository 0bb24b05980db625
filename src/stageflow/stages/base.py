"""The class that hosts subclass to write a stage."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from stageflow.stages.spec import EventSpec, InputSpec
from stageflow.tenant import Tenant
from stageflow.values import thaw

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from stageflow import cel


class AttemptProtocol(Protocol):
    """What the runtime does for the one attempt that a stage instance serves."""

    @property
    def idempotency_key(self) -> str: ...
    def charge(self, amounts: dict[str, Any]) -> None: ...
    def remaining(self, meter: str) -> float | None: ...
    def emit(self, type: str, payload: Any) -> None: ...
    def ask(self, type: str) -> Any: ...
    async def answer(self, question: Any, timeout: float | None) -> dict[str, Any] | None: ...

    def off_the_clock(self) -> "AbstractContextManager[object]":
        """For the host's own preparations, which are no part of a run's `seconds`."""

    def presume(self, meter: str, most: int) -> None:
        """Work of unknown cost went out. It costs `most`, unless the reservation stands for it."""

    # The rest is for built-in stages, whose work a tenant decides and the engine must bound.

    @property
    def size_limit(self) -> float:
        """The run's `frame_bytes`, or infinity."""

    def require_size(self, size: int) -> None:
        """End the run if a value of `size` bytes would pass `frame_bytes`."""

    def evaluate(self, program: "cel.Program", bindings: Mapping[str, Any]) -> Any:
        """Evaluate under the run's `expression_cost` and deadline."""

    async def yield_if_due(self) -> None:
        """Give the event loop a turn if one is due, and notice a stop or the deadline."""


class BaseStage:
    """One kind of work that a graph may ask for. A subclass's docstring is its spec."""

    stage_name: ClassVar[str]
    """Set by `register_stage`."""
    timeout: ClassVar[float | None] = 30
    """Seconds of the stage's own busy time; `None` for no timeout."""
    category: ClassVar[str | None] = None
    skipable: ClassVar[bool] = False
    """Whether `session.request_skip()` may skip it."""
    repeatable: ClassVar[bool] = True
    """Whether it may run again after a crash cut it off."""
    pure: ClassVar[bool] = False
    """Whether its outputs follow from its arguments alone, with no effect and no charge.

    A durable run does not record a pure stage that was quick.
    """
    allowed_events: ClassVar[Sequence[EventSpec]] = ()
    allowed_inputs: ClassVar[Sequence[InputSpec]] = ()

    _attempt: AttemptProtocol
    _outputs: dict[str, Any] | None = None

    def __init__(self, stage_id: str, arguments: Mapping[str, Any], session: Any) -> None:
        self.stage_id = stage_id
        self.arguments = arguments
        """Read-only, at any depth."""
        self.session = session
        self._outputs = None

    def run(self) -> Any:
        """Do the work. Write it as `async def`; a plain `def` runs in a thread."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    @classmethod
    def get_specs(cls, locale: str | None = None) -> dict[str, Any]:
        """The stage's spec as JSON, with its prose in `locale`."""
        from stageflow.stages.describing import describe

        return describe(cls, locale)

    @classmethod
    def reservation(
        cls, declared: Mapping[str, Any], arguments: Mapping[str, Any], session: Any
    ) -> Mapping[str, Any]:
        """What an attempt reserves, given what the spec's `reserve` came to.

        Override it where that depends on the host's services. The estimate sees only the spec.
        """
        return declared

    def get_arguments(self) -> dict[str, Any]:
        """A private copy of the arguments, free to change."""
        arguments: dict[str, Any] = thaw(self.arguments)
        return arguments

    def set_outputs(self, outputs: Mapping[str, Any]) -> None:
        """Add to the fields that the stage returns."""
        earlier = self._outputs
        self._outputs = {**outputs} if earlier is None else {**earlier, **outputs}

    @property
    def collected_outputs(self) -> dict[str, Any]:
        """What `set_outputs` has been given so far."""
        return dict(self._outputs or ())

    def charge(self, /, **meters: float | Decimal | str) -> None:
        """Add to what this attempt cost. Charged meters replace their reservations.

        Only `cost` may be a `Decimal` or a decimal string.
        """
        self._attempt.charge(meters)

    def remaining(self, meter: str) -> float | None:
        """What this stage may still spend, its own hold included; `None` if unlimited."""
        return self._attempt.remaining(meter)

    def emit(self, type: str, payload: Mapping[str, Any] | None = None) -> None:
        """Send an event of the stage's own."""
        self._attempt.emit(type, payload)

    async def wait_input(self, type: str, timeout: float | None = None) -> dict[str, Any] | None:
        """Ask a person. Gives `{"type", "payload"}`, or `None` after `timeout` seconds."""
        return await self.finish_wait_input(type, self.start_wait_input(type), timeout)

    def start_wait_input(self, type: str) -> Any:
        """Open a question, so that an answer may come while the stage still works."""
        return self._attempt.ask(type)

    async def finish_wait_input(
        self, type: str, question: Any, timeout: float | None = None
    ) -> dict[str, Any] | None:
        """Wait for the answer to what `start_wait_input` returned."""
        return await self._attempt.answer(question, timeout)

    @property
    def idempotency_key(self) -> str:
        """The same on a retry of this node and after a crash; different for any other visit."""
        return self._attempt.idempotency_key

    @property
    def services(self) -> Mapping[str, Any]:
        """What the host gave the session."""
        services: Mapping[str, Any] = self.session.services
        return services

    @property
    def tenant(self) -> Tenant | None:
        """Whose run this is, if the host said."""
        tenant: Tenant | None = self.session.tenant
        return tenant

    def secret(self, name: str) -> str:
        """A secret that the host gave the session; `StageContractError` if it gave none."""
        value: str = self.session.secret(name)
        return value


class StageContext(BaseStage):
    """What a function stage is given in a parameter of this type: all that `self` has."""
