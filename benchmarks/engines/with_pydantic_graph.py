"""pydantic-graph, with instrumentation off."""

from dataclasses import dataclass
from itertools import pairwise

from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext, reduce_list_append

from benchmarks.workloads import CHAIN, ITEMS, TURNS, ballast, report


async def add_one(context):
    return context.inputs + 1


@dataclass
class Count(BaseNode[dict, None, int]):
    n: int

    async def run(self, ctx: GraphRunContext[dict]) -> "Count | End[int]":
        n = self.n + 1
        return Count(n) if n < TURNS else End(n)


def runner(builder, inputs, state=None):
    graph = builder.build()
    return lambda: graph.run(inputs=inputs, state=state, infer_name=False)


def chain(length):
    builder = GraphBuilder(auto_instrument=False)
    steps = [builder.step(add_one, node_id=f"s{place}") for place in range(length)]
    for source, target in pairwise([builder.start_node, *steps, builder.end_node]):
        builder.add_edge(source, target)
    return runner(builder, 0)


def loop(**state):
    builder = GraphBuilder(auto_instrument=False)
    builder.add(builder.node(Count), builder.edge_from(builder.start_node).to(Count))
    return runner(builder, Count(0), state)


def deciding_loop(**state):
    builder = GraphBuilder(auto_instrument=False)
    add = builder.step(add_one)
    more = builder.match(int, matches=lambda n: n < TURNS).to(add)
    decision = builder.decision().branch(more).branch(builder.match(int).to(builder.end_node))
    builder.add_edge(builder.start_node, add)
    builder.add_edge(add, decision)
    return runner(builder, 0, state)


def loops(**state):
    return [loop(**state), deciding_loop(**state)]


def fan_out():
    builder = GraphBuilder(auto_instrument=False)
    add, gather = builder.step(add_one), builder.join(reduce_list_append, initial_factory=list)
    builder.add_mapping_edge(builder.start_node, add)
    builder.add_edge(add, gather)
    builder.add_edge(gather, builder.end_node)
    unordered = runner(builder, ITEMS)

    async def run():
        return sorted(await unordered())

    return run


if __name__ == "__main__":
    report(
        chain=[chain(CHAIN)],
        loop=loops(),
        heavy_loop=loops(ballast=ballast(1_000_000)),
        fan_out=[fan_out()],
        short_run=[chain(3)],
    )
