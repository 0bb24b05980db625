"""The seam through which a tracer, such as `stageflow.otel`, watches every run in the process."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from stageflow.tenant import Tenant


class Span(Protocol):
    def end(
        self, outcome: str, error: tuple[str, str] | None, meters: Mapping[str, float] | None
    ) -> None:
        """Close the span, in the context that opened it.

        `outcome` is a run's status, `failed`, or for a node `completed`, `failed` or `cancelled`.
        `error` is a class name and a message with secrets masked. Only a run has `meters`.
        """


class Tracer(Protocol):
    """Spans open and close in nested order in each context; branches copy their block's context."""

    def start_run(self, run_id: str, carried: Mapping[str, float], tenant: Tenant | None) -> Span:
        """`carried` has the meters of the run's earlier segments."""

    def start_node(self, node_id: str, node_type: str, stage: str | None, path: str) -> Span: ...

    def start_call(self, name: str, attributes: dict[str, Any]) -> AbstractContextManager[None]:
        """A span for a call to another service. `attributes` may grow until it ends."""

    def traceparent(self, given: str | None) -> str | None:
        """The W3C name of the current span, or else `given` if that is one."""

    def under(self, traceparent: str) -> AbstractContextManager[None]:
        """Spans that start inside belong to that trace."""

    def settled(self, stage: str, amounts: Mapping[str, float]) -> None:
        """An attempt cost `amounts`. Its node's span is current, unless the attempt outlived it."""


current: Tracer | None = None


def install(tracer: Tracer | None) -> None:
    """Trace the runs that start from now on, or stop with `None`."""
    global current
    current = tracer
