"""Shapes that the engine was not tuned for, each at 1, 10 and 100 times a size.

The cost of one unit should not grow with the size. Name shapes to run only those.
"""

import asyncio
import sys

from benchmarks import graphs
from benchmarks.graphs import add_one, again_until, chain, document, loop, mapping, runner
from benchmarks.timing import best_of, figure, print_table
from benchmarks.workloads import ballast
from stageflow import Limits, Policy, StepDebugger

PLAN = Policy(
    allow_cycles=True,
    limits=Limits(
        counters={"seconds": 600, "steps": 10**7, "iterations": 10**7, "tokens": 10**9},
        gauges={"concurrency": 8, "depth": 100, "frame_bytes": 20_000_000},
    ),
)
TURNS = 1000
SHAPES = {}


def shape(sizes, unit):
    """Registers a function from a size to the work, its result and how many units it does."""
    return lambda build: SHAPES.setdefault(build.__name__, (build, sizes, unit))


def variables(count):
    return {f"v{place}": place for place in range(count)}


def counted(size):
    return list(range(1, size + 1))


def builtin(stage, arguments, outputs, then):
    node = {"id": "step", "type": "stage", "stage": stage, "outputs": outputs, "next": then}
    return {**node, "arguments": {"const": arguments}}


@shape((100, 1000, 10_000), "a turn beside that many variables")
def wide_frame(size):
    turns = 10 * TURNS
    return runner(loop(turns), variables(size), policy=PLAN), turns, turns


@shape((100, 1000, 10_000), "a pass beside that many variables")
def wide_frame_map(size):
    frame = {**variables(size), "items": list(range(10_000))}
    return runner(mapping(), frame, policy=PLAN), counted(10_000), 10_000


@shape((100, 1000, 10_000), "a turn with a `try`, beside that many variables")
def wide_frame_try(size):
    handler = [{"error_equals": ["*"], "next": "handle"}]
    guard = {"id": "guard", "type": "try", "body": "add", "except": handler, "next": "more"}
    turns = 5 * TURNS
    graph = document(
        guard, add_one("add", None), add_one("handle", None), again_until(turns, "guard")
    )
    return runner(graph, variables(size), policy=PLAN), turns, turns


@shape((200, 2000, 20_000), "an item appended by a stage")
def growing_list(size):
    arguments = {"list.$": "vars.seen", "value.$": "vars.n"}
    append = builtin("AppendListStage", arguments, {"list": "seen"}, "more")
    graph = document(add_one("add", "step"), append, again_until(size))
    return runner(graph, {"seen": []}, policy=PLAN), size, size


def appending_loop(size, **top_level):
    add = add_one("add", "more")
    add["outputs"]["seen.$"] = "vars.seen + [vars.n]"
    return runner(document(add, again_until(size), **top_level), {"seen": []}, policy=PLAN)


@shape((200, 2000, 20_000), "an item appended by an expression")
def growing_list_cel(size):
    return appending_loop(size), size, size


@shape((200, 2000, 20_000), "an item appended to a declared list<int>")
def growing_typed_list(size):
    return appending_loop(size, variables={"seen": "list<int>"}), size, size


@shape((200, 2000, 20_000), "an item added to a list<int> whose size ends the loop")
def growing_until_full(size):
    arguments = {"list.$": "vars.seen", "items.$": "[size(vars.seen)]"}
    extend = builtin("ExtendListStage", arguments, {"list": "seen"}, "more")
    more = {**again_until(size, "step"), "condition": f"size(vars.seen) < {size}"}
    graph = document(extend, more, variables={"seen": "list<int>"})
    return runner(graph, {"seen": []}, policy=PLAN), 0, size


@shape((1, 9, 90), "a variable read inside that many `map` blocks")
def deep_reads(size):
    maps = [
        {"id": f"m{level}", "type": "map", "items": "[0]", "body": f"m{level + 1}"}
        for level in range(size)
    ]
    reading = "vars.items.all(i, vars.n + vars.n + vars.n + vars.n == 0)"
    read = {**builtin("SetValueStage", {"value.$": reading}, {}, None), "id": f"m{size}"}
    graph = document({**maps[0], "next": "end"}, *maps[1:], read)
    return runner(graph, {"items": counted(20_000)}, policy=PLAN), 0, 80_000


@shape((1, 9, 90), "a step inside that many `try` blocks")
def deep_blocks(size):
    nodes = []
    for level in range(size):
        body = f"try{level + 1}" if level + 1 < size else "s0"
        handler = [{"error_equals": ["*"], "next": f"handle{level}"}]
        block = {"id": f"try{level}", "type": "try", "body": body, "except": handler}
        nodes += [{**block, "next": None if level else "end"}, add_one(f"handle{level}", None)]
    return runner(document(*nodes, *graphs.steps(TURNS, None)), policy=PLAN), TURNS, TURNS


@shape((1, 9, 90), "a step inside that many subpipelines")
def deep_subpipelines(size):
    def calling(level):
        call = {"id": "call", "type": "subpipeline", "subpipeline_id": f"p{level}", "next": "end"}
        return document({**call, "inputs": {"n": "n"}, "artifact_outputs": {"n": "n"}})

    children = {f"p{level}": calling(level + 1) for level in range(1, size)}
    graph = {**calling(1), "subpipelines": {**children, f"p{size}": chain(TURNS)}}
    return runner(graph, policy=PLAN), TURNS, TURNS


@shape((10, 100, 1000), "a branch among that many")
def many_branches(size):
    branches = [{**add_one(f"b{n}", None), "outputs": {"n": f"v{n}"}} for n in range(size)]
    fan = {"id": "fan", "type": "parallel", "branches": [b["id"] for b in branches], "next": "end"}
    return runner(document(fan, *branches), policy=PLAN), 0, size


@shape((10, 100, 1000), "a run of 20 steps among that many at once")
def concurrent_runs(size):
    run = runner(chain(20, "PaidAddOne"), policy=PLAN)
    return lambda: asyncio.gather(*(run(str(n)) for n in range(size))), [20] * size, size


@shape((10, 100, 1000), "a turn that passes on that many typed records")
def typed_frame(size):
    add = {**add_one("add", "more"), "expose": {"rows": "copy"}}
    types = {"Row": {"sku": "int", "note": "string"}}
    declared = {"n": "int", "rows": "list<Row>", "copy": "list<Row>"}
    graph = document(add, again_until(TURNS), types=types, variables=declared)
    return runner(graph, {"rows": ballast(100 * size)}, policy=PLAN), TURNS, TURNS


@shape((200, 2000, 20_000), "a turn with an event handler")
def event_handler(size):
    return runner(loop(size), policy=PLAN, event_handler=lambda event: event.path), size, size


def watched_loop(size, frames):
    watching, turns = StepDebugger(on_event=lambda event: None, frames=frames), 5 * TURNS
    return runner(loop(turns), variables(size), policy=PLAN, debugger=watching), turns, turns


@shape((100, 1000, 10_000), "a turn under a debugger, beside that many variables")
def debugger(size):
    return watched_loop(size, "delta")


@shape((100, 1000, 10_000), "the same when each event is to hold them all")
def debugger_whole_frames(size):
    return watched_loop(size, "whole")


@shape((200, 2000, 20_000), "a pass that reserves and charges")
def metered_map(size):
    graph = mapping(stage="PaidAddOne")
    return runner(graph, {"items": list(range(size))}, policy=PLAN), counted(size), size


@shape((100, 1000, 10_000), "a node loaded, checked and run once")
def cold_chain(size):
    graph = chain(size)
    return lambda: runner(graph, policy=PLAN)(), size, size


async def row(name):
    build, sizes, unit = SHAPES[name]
    costs = []
    for size in sizes:
        work, expected, units = build(size)
        costs.append(await best_of(work, expected, seconds=0.3, repeats=1) / units * 1e6)
    print(name, *map(figure, costs), file=sys.stderr)
    return [name, unit, " / ".join(f"{size:,}" for size in sizes), *costs, costs[-1] / costs[0]]


if __name__ == "__main__":
    heading = ["Shape", "CPU microseconds for", "Sizes", "1x", "10x", "100x", "Growth"]
    print_table(heading, [asyncio.run(row(name)) for name in sys.argv[1:] or SHAPES])
