"""Health and metrics."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import sqlalchemy as sa
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response

from stageflow.metering.prices import shown
from stageflow.server.api import shapes
from stageflow.server.api.exchange import ApiCall, answer
from stageflow.server.api.routing import Routes
from stageflow.server.db import ledger, runs, sums
from stageflow.server.host import Host

Key = TypeVar("Key")

routes = Routes()


@routes.get("/healthz", shapes.Health)
async def check_health(host: Host) -> Response:
    await host.directory.refresh()  # one query, however many ask
    host.check_health()
    return answer({"status": "ok"})


@routes.add("GET", "/metrics", str, media_type="text/plain")
async def read_metrics(call: ApiCall) -> Response:
    stored = await call.query(lambda connection: list(_of_installation(connection)))
    registry = CollectorRegistry()
    registry.register(_Collected([*stored, *_of_server(call.host)]))
    headers = {"Cache-Control": "no-store", "Content-Type": CONTENT_TYPE_LATEST}
    return Response(generate_latest(registry), headers=headers)


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _of_installation(connection: sa.Connection) -> Iterator[Metric]:
    """From the database, so that any server gives them for all workers."""
    outcomes, queued, oldest = runs.figures(connection)
    yield _gauge("runs", "Stored runs, by outcome", "outcome", outcomes)
    yield GaugeMetricFamily("stageflow_queue_depth", "Runs that wait for a worker", queued)
    age = 0 if oldest is None else max(time.time() - oldest, 0)
    yield GaugeMetricFamily("stageflow_queue_age_seconds", "The longest of their waits", age)
    spent = Counter[str]()
    for lines in sums.by_tenant(connection, ledger.month_of()).values():
        spent.update({meter: shown(meter, n) for meter, n in sums.counts_of(lines).items()})
    yield _gauge("month_spent", "What all tenants have spent in this UTC month", "meter", spent)


def _of_server(host: Host) -> Iterator[Metric]:
    statuses = Counter(tenant.status for tenant in host.directory.all())
    yield _gauge("tenants", "Tenants, by status", "status", statuses)
    processes = [host.figures(), *host.figures_of_others]
    refusals = CounterMetricFamily("stageflow_refusals", "Refused requests", labels=["status"])
    for status, count in sorted(_total(each.refusals for each in processes).items()):
        refusals.add_metric([str(status)], count)
    yield refusals
    lag = "The latest that an event loop has been for a timer, in the last minute"
    yield GaugeMetricFamily(
        "stageflow_loop_lag_seconds", lag, max(each.lag_seconds for each in processes)
    )
    stalled = "Time for which tenants' large requests have held an event loop"
    yield CounterMetricFamily(
        "stageflow_stalled_seconds", stalled, sum(each.stalled_seconds for each in processes)
    )
    held = _total(each.memory_bytes for each in processes)
    yield _gauge("tenant_memory_bytes", "What requests and runs hold", "tenant", held)


def _total(counts: Iterable[Mapping[Key, int]]) -> Counter[Key]:
    return sum(map(Counter, counts), Counter())


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"stageflow_{name}", meaning, labels=[label])
    for key, value in sorted(values.items()):
        gauge.add_metric([key], value)
    return gauge
