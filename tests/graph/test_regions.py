import random

import pytest

from stageflow import Pipeline
from tests.graph.builders import each, end, errors, fork, found, guard, road, stage
from tests.support.graphs import graph, plan


def reach(links, start, avoiding):
    seen, pending = set(), [start]
    while pending:
        node = pending.pop()
        if node not in (None, avoiding) and node not in seen:
            seen.add(node)
            pending += links[node]
    return seen


def test_a_region_is_what_its_definition_says_on_random_graphs():
    dice = random.Random(1)
    for _ in range(3000):
        ids = [f"n{i}" for i in range(dice.randint(2, 14))]
        targets = ids + [None] * dice.randint(1, 12)
        links = {name: dice.choices(targets, k=2) for name in ids}
        starts, after = dice.choices(ids, k=2), dice.choice(targets)
        links["n0"] = [*starts, after]
        nodes = [guard("n0", *starts, after), *(fork(n, *links[n]) for n in ids[1:])]
        root = Pipeline.from_dict(graph(*nodes)).root
        for start in starts:
            assert root.region("n0", start) == reach(links, start, "n0") - reach(links, after, "n0")


def test_a_block_works_inside_a_cycle():
    document = graph(each("m", "a", "again"), stage("a"), fork("again", "m", "end"), end())
    assert errors(document, plan()) == []


@pytest.mark.parametrize("target", ["m", "after", "end"])
def test_a_road_may_not_leave_a_maps_body(target):
    document = graph(each("m", "a", "after"), stage("a", target), stage("after", "end"), end())
    assert found(document, plan()) == [
        ("leaves_body", "/nodes/1/next", f"m: the road from 'a' to '{target}' leaves the body")
    ]


def test_a_maps_body_may_not_start_outside_it():
    assert found(graph(each("m", "a", "a"), stage("a")))[0][:2] == ("leaves_body", "/nodes/0/body")


def test_a_handler_may_not_start_inside_the_body_but_may_start_after_it():
    assert errors(graph(guard("t", "a", "b"), stage("a", "b"), stage("b"))) == [
        "t: the handler 'b' starts inside the body"
    ]
    assert errors(graph(guard("t", "a", "b", "b"), stage("a", "b"), stage("b"))) == []


@pytest.mark.parametrize("last", ["end", "t0"], ids=["in a row", "in a cycle"])
def test_thousands_of_blocks_with_one_handler_stay_far_from_the_ceiling_on_work(last):
    nodes = [end(), end("failed")]
    for i in range(4000):
        after = f"t{i + 1}" if i < 3999 else last
        nodes += [guard(f"t{i}", f"m{i}", "failed", after), each(f"m{i}", f"s{i}", after)]
        nodes.append(stage(f"s{i}"))
    assert errors({"entry": "t0", "nodes": nodes}, plan()) == []


def test_blocks_that_overlap_without_end_are_refused_not_followed():
    blocks = [guard(f"t{i}", "n0", None) for i in range(1100)]
    cases = [{"when": "true", "next": block["id"]} for block in blocks]
    document = graph({"id": "pick", "type": "switch", "cases": cases}, *blocks, *road("n", 1000))
    assert [code for code, _, _ in found(document)] == ["too_deep"]
