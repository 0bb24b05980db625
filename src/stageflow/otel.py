"""OpenTelemetry for every run in the process: spans nested as the graph is, and usage as metrics.

Only names and amounts leave the process. An error's message can quote the frame, so a failed
span carries the error's class and no more.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final

from stageflow.extras import require
from stageflow.metering.meters import BUILTIN_COUNTERS
from stageflow.runtime.observe import tracing
from stageflow.tenant import Tenant
from stageflow.version import __version__

require("otel", "opentelemetry")

from opentelemetry import context, metrics, trace  # noqa: E402
from opentelemetry.trace.propagation import tracecontext  # noqa: E402

_W3C: Final = tracecontext.TraceContextTextMapPropagator()
_OWN_SPAN: Final = context.create_key("stageflow-span")
_ENDINGS: Final = frozenset({"completed", "stopped", "budget_exceeded", "failed"})


def instrument(
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
) -> None:
    """Trace the runs that start from now on, with the global providers unless others are given."""
    tracer = trace.get_tracer("stageflow", __version__, tracer_provider)
    tracing.install(_Tracer(tracer, metrics.get_meter("stageflow", __version__, meter_provider)))


def uninstrument() -> None:
    """Stop tracing new runs."""
    tracing.install(None)


class _Tracer:
    def __init__(self, tracer: trace.Tracer, meter: metrics.Meter) -> None:
        self._tracer = tracer
        self.usage = meter.create_counter("stageflow.usage", description="Units spent, by meter")
        self.runs = meter.create_counter("stageflow.runs", "{run}", "Runs ended, by status")

    def start_run(
        self, run_id: str, carried: Mapping[str, float], tenant: Tenant | None
    ) -> "_Span":
        attributes = {"stageflow.run.id": run_id}
        if tenant is not None:
            attributes["stageflow.tenant.id"] = tenant.id
        span = self._tracer.start_span("stageflow.run", attributes=attributes)
        return _RunSpan(span, self, carried)

    def start_node(self, node_id: str, node_type: str, stage: str | None, path: str) -> "_Span":
        attributes = {
            "stageflow.node.id": node_id,
            "stageflow.node.type": node_type,
            "stageflow.node.path": path,
        }
        if stage is not None:
            attributes["stageflow.stage"] = stage
        return _Span(self._tracer.start_span(node_id, attributes=attributes))

    @contextmanager
    def start_call(self, name: str, attributes: dict[str, Any]) -> Iterator[None]:
        with self._tracer.start_as_current_span(
            name,
            kind=trace.SpanKind.CLIENT,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(trace.StatusCode.ERROR)
                raise
            finally:
                span.set_attributes(attributes)

    def traceparent(self, given: str | None) -> str | None:
        found: dict[str, str] = {}
        _W3C.inject(found)
        if not found and given:
            _W3C.inject(found, _W3C.extract({"traceparent": given}))
        return found.get("traceparent")

    @contextmanager
    def under(self, traceparent: str) -> Iterator[None]:
        token = context.attach(_W3C.extract({"traceparent": traceparent}))
        try:
            yield
        finally:
            context.detach(token)

    def settled(self, stage: str, amounts: Mapping[str, float]) -> None:
        for meter, amount in amounts.items():
            self.usage.add(float(amount), {"stageflow.meter": meter, "stageflow.stage": stage})
        span = context.get_value(_OWN_SPAN)
        if isinstance(span, _Span):
            for meter, amount in amounts.items():
                span.spent[meter] = span.spent.get(meter, 0) + amount


class _Span:
    __slots__ = ("_span", "_token", "spent")

    def __init__(self, span: trace.Span) -> None:
        self._span = span
        self.spent: dict[str, float] = {}
        """Over all of the node's attempts."""
        # Current, so that the spans which a stage opens itself fall under its node.
        inside = context.set_value(_OWN_SPAN, self, trace.set_span_in_context(span))
        self._token = context.attach(inside)

    def end(
        self, outcome: str, error: tuple[str, str] | None, meters: Mapping[str, float] | None
    ) -> None:
        context.detach(self._token)
        spent = self.spent if meters is None else meters
        attributes: dict[str, Any] = {f"stageflow.meter.{m}": _exportable(spent[m]) for m in spent}
        attributes["stageflow.status"] = outcome
        if error is not None:
            attributes["error.type"] = error[0]
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.set_attributes(attributes)
        self._span.end()


class _RunSpan(_Span):
    __slots__ = ("_carried", "_tracer")

    def __init__(self, span: trace.Span, tracer: _Tracer, carried: Mapping[str, float]) -> None:
        super().__init__(span)
        self._carried = carried
        self._tracer = tracer

    def end(
        self, outcome: str, error: tuple[str, str] | None, meters: Mapping[str, float] | None
    ) -> None:
        if outcome in _ENDINGS:
            self._tracer.runs.add(1, {"stageflow.status": outcome})
        for meter, total in (meters or {}).items():
            # A stored run comes back with its totals so far, which have been counted.
            if meter in BUILTIN_COUNTERS and (added := total - self._carried.get(meter, 0)) > 0:
                self._tracer.usage.add(float(added), {"stageflow.meter": meter})
        super().end(outcome, error, meters)


def _exportable(amount: float) -> float:
    return amount if amount < 2**63 else float(amount)
