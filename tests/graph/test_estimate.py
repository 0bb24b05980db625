import json

import pytest

from stageflow import Pipeline
from tests.graph.builders import call, each, end, fan, fork, guard, paid, retry, stage
from tests.support.graphs import graph, plan

CHILD = {"child": graph(paid("a", size=5))}
SPIN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(x, " * 9 + "x" + ")" * 9


def tokens(document, policy=None):
    return Pipeline.from_dict(document).estimate(policy).meters["tokens"]


@pytest.mark.parametrize(
    ("document", "least", "most"),
    [
        (graph(paid("a")), 200, 200),
        (graph(paid("a", arguments={"const": {"size.$": "3 * 4"}, "vars": ["note"]})), 24, 24),
        (graph(stage("a", name="GraphOptional")), 0, 200),
        (graph(fork("c", "a", "b"), paid("a", size=1), paid("b", size=4)), 2, 8),
        (graph(fan("p", ["a", "b"]), paid("a", size=1), paid("b", size=4)), 10, 10),
        (graph(fan("p", ["a", "end"]), paid("a", size=1), end()), 0, 2),
        (graph(paid("a", size=5, retry=[retry(3)])), 10, 30),
        (graph(guard("t", "a", "b"), paid("a", size=4), paid("b", size=1)), 2, 10),
        (graph(each("m", "a", items="[1, 2, 3]"), paid("a", size=5)), 30, 30),
        (graph(each("m", "a", items="[vars.x, vars.y]"), paid("a", size=5)), 20, 20),
        (graph(each("m", "a", items="[]"), paid("a", arguments={"vars": ["size"]})), 0, 0),
        (graph(call("a", "child", "b"), call("b", "child"), subpipelines=CHILD), 20, 20),
        (graph(paid("a", "c", size=5), fork("c", "c")), 10, 10),
    ],
)
def test_what_the_document_decides_is_bounded(document, least, most):
    assert tokens(document) == (least, most, None, None)


@pytest.mark.parametrize(
    ("document", "node", "reason"),
    [
        (graph(paid("a", arguments={"vars": ["size"]})), "a", "what 'GraphPaid' reserves"),
        (graph(paid("a", arguments={"const": {"size.$": SPIN}})), "a", "reserves"),
        (graph(paid("a", size=-1)), "a", "reserves"),
        (graph(each("m", "a"), paid("a")), "m", "how many items"),
        (graph(each("m", "a", items="[?vars.?x]"), paid("a")), "m", "how many items"),
        (graph(fork("c", "a"), paid("a", "c")), "a", "cycle"),
        (graph(paid("a", "a")), "a", "no run of this graph can finish"),
        (
            graph(
                call("c", "s"),
                subpipelines={"s": graph(fork("f", "a"), paid("a", "r"), call("r", "s"))},
            ),
            "r",
            "inside itself",
        ),
    ],
)
def test_what_the_data_decides_names_the_node_and_the_reason(document, node, reason):
    estimate = tokens(document)
    assert (estimate.at_most, estimate.node) == (None, node)
    assert reason in estimate.reason


def test_all_maps_share_the_iterations_limit():
    nodes = [each("m", "inner", "n"), each("inner", "a"), each("n", "b")]
    document = graph(*nodes, paid("a", size=5), paid("b", size=1))
    meters = Pipeline.from_dict(document).estimate(plan(iterations=50)).meters
    assert (meters["tokens"][:2], meters["iterations"][:2]) == ((0, 500), (0, 50))


def test_retries_are_clamped_as_a_run_clamps_them():
    document = graph(paid("a", size=5, retry=[retry(50)]))
    assert tokens(document, plan(max_retries=2)).at_most == 20


def test_a_bound_too_large_for_a_float_is_no_bound():
    blocks = [fan(f"b{i}", [f"b{i + 1}"], retry=[retry(2**53)]) for i in range(40)]
    assert tokens(graph(*blocks, paid("b40")))[:2] == (200, None)


def test_an_invalid_graph_is_estimated_too():
    document = graph(call("c", "nowhere", "a"), paid("a", "m"), each("m", "gone", "lost", "[1"))
    assert tokens(document)[:2] == (200, 200)


def test_to_dict_is_json_with_each_nodes_reservation():
    first = paid("first", "c", arguments={"vars": ["size"]})
    document = graph(first, call("c", "child"), paid("stray"), subpipelines=CHILD)
    exact = {"node": None, "reason": None}
    assert json.loads(json.dumps(Pipeline.from_dict(document).estimate().to_dict())) == {
        "meters": {
            "steps": {"at_least": 3, "at_most": 3, **exact},
            "iterations": {"at_least": 0, "at_most": 0, **exact},
            "calls": {"at_least": 2, "at_most": 2, **exact},
            "tokens": {
                "at_least": 10,
                "at_most": None,
                "node": "first",
                "reason": "the data decides what 'GraphPaid' reserves",
            },
        },
        "nodes": [
            {
                "node": "first",
                "subpipeline": None,
                "stage": "GraphPaid",
                "reserve": {"calls": 1, "tokens": None},
            },
            {
                "node": "a",
                "subpipeline": "child",
                "stage": "GraphPaid",
                "reserve": {"calls": 1, "tokens": 10},
            },
        ],
    }


@pytest.mark.parametrize(("sizes", "total"), [((0.05, 0.35), 0.8), ((0.05, 0.05, 0.05), 0.3)])
def test_fractions_add_up_as_they_do_on_the_bill(sizes, total):
    branches = [paid(f"n{index}", size=size) for index, size in enumerate(sizes)]
    document = graph(fan("p", [branch["id"] for branch in branches]), *branches)
    assert tokens(document) == (total, total, None, None)


@pytest.mark.parametrize("last", [paid("z", size=0.05), paid("z", arguments={"vars": ["size"]})])
def test_a_total_that_no_float_holds_has_no_bound(last):
    twice = {f"s{n}": graph(call("a", f"s{n + 1}", "b"), call("b", f"s{n + 1}")) for n in range(90)}
    children = {**twice, "s90": graph(paid("a", size=1e289))}
    estimate = tokens(graph(call("c", "s0", "z"), last, subpipelines=children))
    assert (estimate.at_least, estimate.at_most) == (10**290, None)
