"""What tracing adds to each node: python -m benchmarks.tracing"""

import asyncio

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from benchmarks.timing import best_of, print_table
from stageflow import BaseStage, Pipeline, Session, otel, register_stage

NODES = 1000


@register_stage("TracingIdle")
class Idle(BaseStage):
    async def run(self):
        pass


SETTINGS = {
    "off": otel.uninstrument,
    "on, with no SDK": otel.instrument,
    "SDK, not sampled": lambda: otel.instrument(TracerProvider(ALWAYS_OFF), MeterProvider()),
    "SDK, recorded (before any export)": lambda: otel.instrument(TracerProvider(), MeterProvider()),
}


async def main() -> None:
    nodes = [
        {"id": f"n{i}", "type": "stage", "stage": "TracingIdle", "next": f"n{i + 1}"}
        for i in range(NODES)
    ]
    nodes[-1]["next"] = None
    pipeline = Pipeline.from_dict({"entry": "n0", "nodes": nodes})

    async def run() -> int:
        return (await Session("run", pipeline).run()).meters["steps"]

    costs = {}
    for name, apply in SETTINGS.items():
        apply()
        costs[name] = await best_of(run, NODES, seconds=1) / NODES * 1e6
    rows = [[name, cost, cost - costs["off"]] for name, cost in costs.items()]
    print_table(["tracing", "us a node", "added"], rows)


if __name__ == "__main__":
    asyncio.run(main())
