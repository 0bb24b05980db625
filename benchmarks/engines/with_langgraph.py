"""LangGraph, both blocking and async."""

import operator
from itertools import pairwise
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks.workloads import CHAIN, ITEMS, TURNS, ballast, report

CONFIG = {"recursion_limit": 100_000}


class Count(TypedDict):
    n: int
    ballast: list


class Gather(TypedDict):
    items: list
    n: Annotated[list, operator.add]


def as_coroutine(function):
    async def wrapper(state):
        return function(state)

    return wrapper


def add_one(state):
    return {"n": state["n"] + 1}


def chain(length, wrap=lambda function: function):
    graph = StateGraph(Count)
    names = [f"s{place}" for place in range(length)]
    for name in names:
        graph.add_node(name, wrap(add_one))
    for source, target in pairwise([START, *names, END]):
        graph.add_edge(source, target)
    return graph


def loop(turns, wrap=lambda function: function):
    graph = StateGraph(Count).add_node("add", wrap(add_one)).add_edge(START, "add")
    return graph.add_conditional_edges("add", wrap(lambda s: "add" if s["n"] < turns else END))


def fan_out(wrap):
    graph = StateGraph(Gather).add_node("add", wrap(lambda item: {"n": [item + 1]}))
    return graph.add_conditional_edges(START, wrap(lambda s: [Send("add", n) for n in s["items"]]))


def both_ways(build, state):
    blocking, asynchronous = build(lambda f: f).compile(), build(as_coroutine).compile()

    async def run():
        return (await asynchronous.ainvoke(state, CONFIG))["n"]

    return [lambda: blocking.invoke(state, CONFIG)["n"], run]


if __name__ == "__main__":
    heavy = {"n": 0, "ballast": ballast(1_000_000)}
    report(
        chain=both_ways(lambda wrap: chain(CHAIN, wrap), {"n": 0}),
        loop=both_ways(lambda wrap: loop(TURNS, wrap), {"n": 0}),
        heavy_loop=both_ways(lambda wrap: loop(TURNS, wrap), heavy),
        fan_out=both_ways(fan_out, {"items": ITEMS}),
        short_run=both_ways(lambda wrap: chain(3, wrap), {"n": 0}),
    )
