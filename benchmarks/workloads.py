"""What each engine is asked to do. Every step adds one to a number, so only overhead is timed."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.timing import best_of

CHAIN = 100
TURNS = 200
ITEMS = list(range(200))


def ballast(size: int) -> list[dict[str, Any]]:
    """Records that take about `size` bytes as JSON, and that no step reads."""
    return [{"sku": 1_000_000 + n, "note": f"{n:074}"} for n in range(size // 100)]


class Workload(NamedTuple):
    title: str
    units: int
    expected: Any


WORKLOADS = {
    "chain": Workload(f"A step in a chain of {CHAIN}", CHAIN, CHAIN),
    "loop": Workload("A turn of a counting loop", TURNS, TURNS),
    "heavy_loop": Workload("The same beside 1 MB of state", TURNS, TURNS),
    "fan_out": Workload(
        f"An item in a fan-out of {len(ITEMS)}", len(ITEMS), [item + 1 for item in ITEMS]
    ),
    "short_run": Workload("A whole run of 3 steps", 1, 3),
}


def report(**ways: list[Callable[[], Any]]) -> None:
    """Print CPU microseconds for each unit, as JSON. Of an engine's ways, the fastest counts."""

    async def measure(name: str) -> float:
        _, units, expected = WORKLOADS[name]
        return min([await best_of(way, expected) for way in ways[name]]) / units * 1e6

    print(json.dumps({name: asyncio.run(measure(name)) for name in WORKLOADS}))
