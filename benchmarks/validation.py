"""How validation scales on awkward shapes: python -m benchmarks.validation [SHAPE...]

Prints CPU milliseconds for `from_dict` and `validate`, and for `check` and `estimate` together, at
two sizes. Ten times the size should take about ten times as long.
"""

import sys
import time
from contextlib import suppress

from stageflow import Limits, Pipeline, PipelineDefinitionError, Policy, check
from tests.support.graphs import graph, node

PLAN = Policy(allow_cycles=True, limits=Limits({"steps": 10, "iterations": 100}, {"depth": 100}))
SIZES = (2_000, 20_000)


def stage(name, then=None):
    return node(name, "stage", then, stage="LogStage")


def guard(name, body, handler, then=None):
    return node(name, "try", then, body=body, except_=[{"error_equals": ["*"], "next": handler}])


def switch(name, targets):
    return {"id": name, "type": "switch", "cases": [{"when": "true", "next": t} for t in targets]}


def chain(n, then=None):
    return graph(*(stage(f"n{i}", f"n{i + 1}") for i in range(n)), stage(f"n{n}", then))


def maps_in_a_row(n, then=None):
    maps = (node(f"n{i}", "map", f"n{i + 1}", items="[1]", body=f"b{i}") for i in range(n))
    return graph(*maps, *(stage(f"b{i}") for i in range(n)), stage(f"n{n}", then))


def tries_sharing_a_handler(n):
    tries = (guard(f"n{i}", f"b{i}", "failed", f"n{i + 1}") for i in range(n))
    bodies = (stage(f"b{i}", f"n{i + 1}") for i in range(n))
    return graph(*tries, *bodies, stage(f"n{n}"), {"id": "failed", "type": "terminal"})


def tries_that_jump_far(n):
    tries = (guard(f"n{i}", f"b{i}", None, f"n{i + 1}") for i in range(n))
    bodies = (stage(f"b{i}", f"n{min(i + n // 2, n)}") for i in range(n))
    return graph(*tries, *bodies, stage(f"n{n}"))


def nested_tries(n):
    return graph(*(guard(f"n{i}", f"n{i + 1}", None) for i in range(n)), stage(f"n{n}"))


def branches_sharing_a_tail(n):
    return graph(node("p", "parallel", branches=[f"n{i}" for i in range(n)]), *chain(n)["nodes"])


def parallels_with_many_joins(n):
    fans = [node(f"p{i}", "parallel", f"n{i}", branches=["n0"]) for i in range(n)]
    return graph(switch("pick", [fan["id"] for fan in fans]), *fans, *chain(n)["nodes"])


def doubling_calls(n):
    def twice(i):
        callee = f"s{min(i + 1 + n // 50, n)}"
        calls = [node(a, "subpipeline", b, subpipeline_id=callee) for a, b in ("ab", ("b", None))]
        return graph(*calls)

    subpipelines = {f"s{i}": twice(i) for i in range(n)} | {f"s{n}": graph(stage("a"))}
    return graph(node("c", "subpipeline", subpipeline_id="s0"), subpipelines=subpipelines)


def broken_links(n):
    return graph(*(stage(f"{'long name ' * 9}{i}", f"{'long nane ' * 9}{i}") for i in range(n)))


def distinct_expressions(n):
    variables = {f"v{i}.$": f"vars.v{i + 1} + {i}" for i in range(n)}
    return graph(node("start", "entry", variables=variables))


def costly_constants(n):
    spin = "[1, 2, 3, 4, 5].map(x, " * 9 + "x" + ")" * 9
    document = maps_in_a_row(n // 10)
    for i, each in enumerate(document["nodes"][: n // 10]):
        each["items"] = f"{spin} + [{i}]"
    return document


def chained_types(n):
    types = {f"T{i}": f"T{i + 1} | list<T{i}>" for i in range(n)} | {f"T{n}": "int"}
    variables = {f"v{i}": f"T{i}" for i in range(n)}
    start = node("start", "entry", variables=dict.fromkeys(variables, 1))
    return graph(start, types=types, variables=variables)


def wide_union(n):
    types = {f"T{i}": {f"k{i}": "int"} for i in range(n)}
    start = node("start", "entry", variables={"x": [{f"k{n - 1}": 1} for _ in range(n)]})
    return graph(start, types=types, variables={"x": f"list<{' | '.join(types)}>"})


SHAPES = {
    "cycle": lambda n: chain(n, "n0"),
    "maps_in_a_cycle": lambda n: maps_in_a_row(n, "n0"),
} | {
    shape.__name__: shape
    for shape in (
        *(chain, maps_in_a_row, tries_sharing_a_handler, tries_that_jump_far, nested_tries),
        *(branches_sharing_a_tail, parallels_with_many_joins, doubling_calls, broken_links),
        *(distinct_expressions, costly_constants, chained_types, wide_union),
    )
}


def measure(document):
    started, first = time.process_time(), "refused for its shape"
    validated = started
    with suppress(PipelineDefinitionError):
        first = "".join(Pipeline.from_dict(document).collect_errors(PLAN)[:1])
        validated = time.process_time()
        pipeline = Pipeline.from_dict(document)
        check(pipeline, PLAN)
        pipeline.estimate(PLAN)
    return (
        f"{(validated - started) * 1e3:8.0f}{(time.process_time() - validated) * 1e3:8.0f}",
        first,
    )


if __name__ == "__main__":
    print(f"{'ms':26}" + "".join(f"{size:>8}{'+check':>8}" for size in SIZES))
    for name in sys.argv[1:] or SHAPES:
        results = [measure(SHAPES[name](size)) for size in SIZES]
        print(
            f"{name:26}{''.join(times for times, _ in results)}  {results[-1][1][:45]}", flush=True
        )
