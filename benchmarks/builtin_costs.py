"""Each built-in stage on its worst inputs: python -m benchmarks.builtin_costs [FRAME_BYTES] [NAME]

The arguments fill the frame. Time and memory are for each byte of `frame_bytes`, from the stage's
start to the end of its node. The longest hold on the event loop is how late a deadline can fire.
"""

import asyncio
import gc
import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from benchmarks.timing import print_table
from stageflow import Context, Limits, Pipeline, Policy, Session, get_stage


def keyed(count: int, prefix: str = "") -> dict[str, int]:
    return dict.fromkeys((f"{prefix}{i:05x}" for i in range(count)), 0)


def shared(size: int) -> list[Any]:
    value: list[Any] = [0]
    for _ in range((size // 6).bit_length() - 1):
        value = [value, value]
    return value


def nested(size: int) -> list[Any]:
    value: list[Any] = [0] * (size // 2 - 200)
    for _ in range(190):
        value = [value]
    return value


def colliding(size: int) -> list[int]:
    return [k * (2**61 - 1) for k in range(size // 26)]


# The stage, the shape of its input, and its arguments for a frame of n bytes.
CASES: list[tuple[str, str, Callable[[int], dict[str, Any]]]] = [
    ("SetValue", "zeros", lambda n: {"value": [0] * (n // 2)}),
    ("CopyValue", "zeros", lambda n: {"value": [0] * (n // 2)}),
    ("Increment", "largest", lambda n: {"current": 2**63 - 2}),
    ("MergeDict", "disjoint", lambda n: {"src": keyed(n // 22), "dst": keyed(n // 22, "_")}),
    ("MergeDict", "the same keys", lambda n: {"src": keyed(n // 20), "dst": keyed(n // 20)}),
    ("PickKeys", "every key", lambda n: {"src": keyed(n // 18), "keys": [*keyed(n // 18)]}),
    ("DropKeys", "every key", lambda n: {"src": keyed(n // 18), "keys": [*keyed(n // 18)]}),
    ("DropKeys", "no key", lambda n: {"src": keyed(n // 10), "keys": []}),
    ("DropKeys", "equal hashes", lambda n: {"src": {}, "keys": colliding(n)}),
    ("AppendList", "zeros", lambda n: {"list": [0] * (n // 2), "value": 0}),
    ("ExtendList", "zeros", lambda n: {"list": [0] * (n // 4), "items": [0] * (n // 4)}),
    ("FilterList", "keeps all", lambda n: {"items": [0] * (n // 2), "condition": "item == 0"}),
    ("UniqueList", "zeros", lambda n: {"items": [0] * (n // 2)}),
    ("UniqueList", "distinct strings", lambda n: {"items": [*keyed(n // 8)]}),
    ("UniqueList", "equal hashes", lambda n: {"items": colliding(n)}),
    ("UniqueList", "empty lists", lambda n: {"items": [[] for _ in range(n // 3)]}),
    ("UniqueList", "small objects", lambda n: {"items": [{"": i % 10} for i in range(n // 7)]}),
    ("UniqueList", "empty lists in 17s", lambda n: {"items": [[[]] * 17 for _ in range(n // 53)]}),
    ("UniqueList", "shared", lambda n: {"items": shared(n)}),
    ("UniqueList", "deep", lambda n: {"items": nested(n)}),
    ("PopList", "the first", lambda n: {"items": [0] * (n // 2), "index": 0}),
    ("PopList", "the deepest", lambda n: {"items": [*[0] * (n // 2), []]}),
    ("Concat", "zeros", lambda n: {"parts": [0] * (n // 2)}),
    ("Concat", "shared", lambda n: {"parts": shared(n)}),
    ("Concat", "deep", lambda n: {"parts": nested(n)}),
    ("Concat", "long ints", lambda n: {"parts": [10**3998] * (n // 4000)}),
    ("Concat", "long separator", lambda n: {"parts": [0] * (n // 4), "separator": "x" * (n // 2)}),
    ("Template", "placeholders", lambda n: {"template": "{x}" * (n // 3), "x": ""}),
    ("Template", "formats", lambda n: {"template": "{x!r:.{w}}" * (n // 10), "x": "", "w": 0}),
    ("Template", "cut short", lambda n: {"template": "{x!r:.0}" * (n // 16), "x": [0] * (n // 4)}),
    ("Template", "padding", lambda n: {"template": f"{{x:0{n},}}", "x": 1}),
    ("Template", "escapes", lambda n: {"template": "{x!a}", "x": "я" * (n // 2)}),
    ("ParseJson", "empty lists", lambda n: {"text": f"[{'[],' * min(n // 3, 249_000)}0]"}),
    (
        "ParseJson",
        "small objects",
        lambda n: {"text": json.dumps([{"": 0.5}] * min(n // 16, 249_000))},
    ),
    ("WriteJson", "zeros", lambda n: {"value": [0] * (n // 2 - 9)}),
    ("WriteJson", "deep", lambda n: {"value": nested(n)}),
    ("ParseCsv", "one column", lambda n: {"text": "a\n" * min(n // 12, 249_000)}),
    ("ParseCsv", "empty lines", lambda n: {"text": "\n" * (n // 2)}),
    ("WriteCsv", "empty rows", lambda n: {"rows": [{}] * (n // 5)}),
    ("WriteCsv", "zeros", lambda n: {"rows": [[0] * (n // 2 - 9)]}),
    ("Assert", "long condition", lambda n: {"condition": f"[{'0,' * 4980}{time.time_ns()}]!=[]"}),
    ("Fail", "a list as message", lambda n: {"message": [0] * (n // 4)}),
    ("Log", "zeros", lambda n: {"values": [0] * (n // 2)}),
    ("Sleep", "no pause", lambda n: {}),
]


async def measure(
    stage: str, arguments: dict[str, Any], limit: int, trace: bool
) -> tuple[float, float, int]:
    """The seconds, the longest hold and, with `trace`, the peak of memory."""
    outputs = {field["name"]: field["name"] for field in get_stage(stage).get_specs()["outputs"]}
    node = {"id": "a", "type": "stage", "stage": stage, "outputs": outputs}
    node |= {"arguments": {"vars": [*arguments]}, "consume": [*arguments.keys() - outputs]}
    # The last node only marks the moment at which the first has written its outputs.
    end = {"id": "end", "type": "condition", "condition": "false", "then": "a"}
    pipeline = Pipeline.from_dict({"entry": "a", "nodes": [node | {"next": "end"}, end]})
    turns: list[float] = []
    peak = 0

    def turn() -> None:
        if peak == 0:
            turns.append(time.process_time())
            asyncio.get_running_loop().call_soon(turn)

    def watch(event: Any) -> None:
        nonlocal peak
        if event.type == "stage_started":
            if trace:
                tracemalloc.start()
            turn()
        elif event.type in ("condition_evaluated", "stage_failed", "budget_exceeded") and not peak:
            turns.append(time.process_time())
            peak = max(tracemalloc.get_traced_memory()[1], 1)
            tracemalloc.stop()

    policy = Policy(allow_cycles=True, limits=Limits(gauges={"frame_bytes": limit}))
    session = Session("run", pipeline, Context(vars=arguments), watch, policy=policy)
    gc.collect()
    try:
        await session.run()
    except RuntimeError:
        if stage != "FailStage":
            raise
    return turns[-1] - turns[0], max(b - a for a, b in pairwise(turns)), peak


def main(limit: int, only: str) -> None:
    rows = []
    for name, shape, arguments in CASES:
        if only in name:
            seconds, hold, _ = asyncio.run(
                measure(f"{name}Stage", arguments(limit - 100), limit, False)
            )
            small = limit // 10  # tracing every allocation is slow
            *_, peak = asyncio.run(measure(f"{name}Stage", arguments(small - 100), small, True))
            rows.append([name, shape, seconds / limit * 1e9, peak / small, hold * 1e3])
    print_table(["stage", "input", "ns a byte", "bytes a byte", "longest hold, ms"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4_000_000, "".join(sys.argv[2:]))
