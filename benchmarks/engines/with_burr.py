"""Burr. An application holds one run's state, so each run builds one from a graph built once."""

from itertools import pairwise

from burr.core import ApplicationBuilder, Condition, GraphBuilder, State, action, default
from burr.core.parallelism import MapStates

from benchmarks.workloads import CHAIN, ITEMS, TURNS, ballast, report


@action(reads=["n"], writes=["n"])
def add_one(state: State) -> State:
    return state.update(n=state["n"] + 1)


@action(reads=[], writes=[])
def end(state: State) -> State:
    return state


class AddToEach(MapStates):
    reads = property(lambda self: ["items"])
    writes = property(lambda self: ["n"])

    def action(self, state, inputs):
        return add_one

    def states(self, state, context, inputs):
        return (State({"n": item}) for item in state["items"])

    def reduce(self, state, states):
        return state.update(n=[each["n"] for each in states])


def runner(actions, transitions, **state):
    graph = GraphBuilder().with_actions(**actions).with_transitions(*transitions).build()
    names = list(actions)

    def run():
        builder = ApplicationBuilder().with_graph(graph).with_entrypoint(names[0])
        return builder.with_state(n=0, **state).build().run(halt_after=names[-1:])[2]["n"]

    return run


def chain(length):
    names = [f"s{place}" for place in range(length)]
    return runner(dict.fromkeys(names, add_one), pairwise(names))


def loop(**state):
    more = Condition.lmda(lambda state: state["n"] < TURNS, ["n"])  # faster than `expr`
    transitions = [("add", "add", more), ("add", "end", default)]
    return runner({"add": add_one, "end": end}, transitions, **state)


if __name__ == "__main__":
    report(
        chain=[chain(CHAIN)],
        loop=[loop()],
        heavy_loop=[loop(ballast=ballast(1_000_000))],
        fan_out=[runner({"each": AddToEach()}, [], items=ITEMS)],
        short_run=[chain(3)],
    )
