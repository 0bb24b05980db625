"""The graphs that a server keeps ready."""

import json

from stageflow import Policy
from stageflow.server.graphs import compiled
from stageflow.server.plans import ServedPlan
from tests.server.graphs import chain

PLAN = ServedPlan("any", Policy(), 1, 1, {}, 1)


def ready(name, size):
    return compiled(json.dumps({**chain(), "metadata": {"name": name, "pad": "x" * size}}), PLAN)


def test_large_graphs_are_kept_until_newer_ones_need_the_room():
    unused, used = ready("unused", 500_000), ready("used", 500_000)
    for name in range(20):
        ready(name, 500_000)
        assert ready("used", 500_000) is used
    assert ready("unused", 500_000) is not unused


def test_a_graph_that_would_crowd_out_the_rest_is_not_kept():
    assert ready("huge", 1_000_000) is not ready("huge", 1_000_000)
