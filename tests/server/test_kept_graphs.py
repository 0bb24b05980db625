"""The graphs that a server keeps ready."""

import asyncio
import json

import pytest

from stageflow import Policy
from stageflow.server import graphs
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.fair_share import FairShare
from tests.server.graphs import chain

PLAN = ServedPlan("any", Policy())


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    monkeypatch.setattr(graphs, "_cache", graphs._GraphCache())


def ready(tenant, name, size=0, pad="x"):
    async def main():
        document = json.dumps({**chain(), "metadata": {"name": name, "pad": pad * size}})
        return await graphs.compiled(TenantAccount(tenant, PLAN, None, FairShare()), document, PLAN)

    return asyncio.run(main())


def test_large_graphs_are_kept_until_the_tenants_newer_ones_need_the_room():
    unused, used = ready("a", "unused", 2_000_000), ready("a", "used", 2_000_000)
    for name in range(8):
        ready("a", name, 2_000_000)
        assert ready("a", "used", 2_000_000) is used
    assert ready("a", "unused", 2_000_000) is not unused


def test_a_tenants_newest_graph_is_kept_however_large():
    assert ready("a", "huge", 14_000_000) is ready("a", "huge", 14_000_000)


def test_so_is_one_whose_text_is_full_of_marks():
    assert ready("a", "prose", 500_000, "a, b. ") is ready("a", "prose", 500_000, "a, b. ")


def test_large_graphs_do_not_push_out_a_neighbours():
    small = ready("quiet", "small")
    for number in range(12):
        ready(f"busy{number % 6}", number, 6_000_000)
    assert ready("quiet", "small") is small
