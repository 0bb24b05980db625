"""Going on from the node that failed a run."""

import asyncio

import pytest

from stageflow import (
    BlockBudgetExceeded,
    BranchError,
    CheckpointError,
    RegistryError,
    StageInterruptedError,
)
from stageflow.stages import registry
from tests.durable.kit import bill, each, end, fan, guard, job, until, wait
from tests.support.graphs import graph, node, plan

TWICE = [{"error_equals": ["*"], "max_attempts": 2, "interval_seconds": 0}]


def batch(mode="sequential", **fields):
    block = {**each("vars.rows", "work", "work", mode=mode), **fields}
    return graph(block, job("work", value="vars.item"), end("work"))


async def fail(host, document, *failing, error=ConnectionResetError, **options):
    host.world.failing = set(failing)
    with pytest.raises(error):
        await host.start(document, **options)
    host.world.failing, host.world.started = set(), []


async def test_a_map_does_only_what_is_left(host):
    rows = list(range(60))
    await fail(host, batch(), 45, variables={"rows": rows})
    with pytest.raises(CheckpointError, match="unless it is retried"):
        await host.restore()
    result = await host.resume(retry=True)
    assert (result.artifacts, host.world.started) == ({"work": rows}, rows[45:])
    assert bill(result.meters) == {"steps": 63, "iterations": 60, "tokens": 60 * 7 + 10}
    assert len(set(host.world.keys[45])) == 1
    assert len(host.seen("map_item_completed")) == 60


async def test_every_pass_that_failed_is_tried_again(host):
    document = batch("parallel", cancel_on_error=False)
    await fail(host, document, 1, 3, variables={"rows": [0, 1, 2, 3, 4]})
    assert (await host.resume(retry=True)).artifacts == {"work": [0, 1, 2, 3, 4]}
    assert sorted(host.world.started) == [1, 3]


async def test_later_passes_stay_done_while_a_retried_one_waits(host):
    block = {**each("[0, 1, 2]", "work", "work"), "mode": "sequential", "cancel_on_error": False}
    first = {"id": "first", "type": "condition", "condition": "vars.item == 0", "then": "ask"}
    document = graph(
        block, job("work", "first", value="vars.item"), first, wait("ask"), end("work")
    )
    await fail(host, document, 0)
    assert (await host.resume(retry=True)).status == "waiting"
    session = await host.restore()
    await session.input("reply", {"text": ""})
    assert (await session.run()).artifacts == {"work": [0, 1, 2]}
    assert host.world.started == [0]


async def test_the_node_gets_fresh_attempts_each_time(host):
    await fail(host, graph(job("a", "b"), job("b", "end", retry=TWICE), end("b")), "b")
    host.world.failing = {"b"}
    with pytest.raises(ConnectionResetError):
        await host.resume(plan(max_retries=2), retry=True)
    assert host.world.started == ["b", "b"]
    host.world.failing = set()
    assert bill((await host.resume(retry=True)).meters) == {"steps": 7, "tokens": 7 + 40 + 7}


async def test_a_failure_that_was_caught_stays_caught(host):
    document = graph(guard("a", "sorry"), job("a"), job("sorry"), end("error", "sorry"))
    await fail(host, document, "a", "sorry")
    result = await host.resume(retry=True)
    assert (host.world.started, result.artifacts["error"]["node"]) == (["sorry"], "a")


async def test_cancelled_siblings_go_on_where_they_were(host):
    host.world.hanging = {"slow"}
    branches = (
        job("done", "slow"),
        job("slow"),
        wait("ask"),
        job("x", "y"),
        job("y", "bad"),
        job("bad"),
    )
    document = graph(fan("done", "ask", "x"), *branches, end("done", "slow", "ask", "bad"))
    await fail(host, document, "bad", error=BranchError)
    host.world.hanging = set()
    assert len((await host.resume(retry=True)).waiting["requests"]) == 1
    assert len(host.seen("waiting_started")) == 2
    assert (await host.reply()).artifacts == {
        "done": "done",
        "slow": "slow",
        "ask": "yes",
        "bad": "bad",
    }
    assert sorted(host.world.started) == ["bad", "slow"]


async def test_limits_count_the_whole_run(host):
    await fail(host, graph(job("a", "b"), job("b")), "b")
    result = await host.resume(plan(tokens=20), retry=True)
    assert (result.status, result.meters["tokens"]) == ("budget_exceeded", 17)
    assert (await host.resume()).meters["tokens"] == 24


async def test_a_retry_after_a_checkpoint(host):
    document = graph(
        each("[0, 1, 2]", "ask", "work", mode="sequential"),
        wait("ask", "work"),
        job("work", value="vars.item"),
        end("work"),
    )
    await host.start(document)
    await host.reply()
    host.world.failing = {1}
    with pytest.raises(ConnectionResetError):
        await host.reply()
    host.world.failing = set()
    assert (await host.resume(retry=True)).waiting["requests"][0]["path"] == "each[2]/ask"
    assert (await host.reply()).artifacts == {"work": [0, 1, 2]}


async def test_a_stage_that_is_not_repeatable_runs_again_only_on_a_retry(host):
    await host.crash(graph(job("a", stage="DurableOnce")), {"a"})
    with pytest.raises(StageInterruptedError):
        await host.resume(takeover=True)
    assert (await host.resume(retry=True)).status == "completed"
    assert host.world.started == ["a", "a"]


async def test_one_retry_lets_all_that_was_cut_off_run_again(host):
    work = job("work", value="vars.item", stage="DurableOnce")
    await host.crash(graph(each("[0, 1, 2, 3]", "work", "work"), work, end("work")), {0, 1, 2, 3})
    with pytest.raises(StageInterruptedError):
        await host.resume(takeover=True)
    assert (await host.resume(retry=True)).artifacts == {"work": [0, 1, 2, 3]}
    assert host.world.counts == {0: 2, 1: 2, 2: 2, 3: 2}


async def test_a_stage_that_the_host_lacks_fails_the_run_until_it_is_back(host):
    document = graph(job("a", "guard"), guard("b", "end"), job("b", stage="DurableOnce"), end("b"))
    await host.start(document, plan(tokens=10))
    with registry.isolation():
        registry.unregister_stage("DurableOnce")
        with pytest.raises(RegistryError, match="DurableOnce"):
            await host.resume()
    assert (await host.resume(retry=True)).artifacts == {"b": "b"}


async def test_a_run_that_is_over_for_another_reason_is_not_retried(host):
    await host.start(graph(job("a")))
    with pytest.raises(CheckpointError, match="completed"):
        await host.restore(retry=True)


async def test_a_pass_that_failed_before_another_waited_is_tried_again(host):
    document = graph(
        {**each("[0, 1, 2]", "first", "work"), "cancel_on_error": False},
        job("first", "work"),
        job("work", "ask", value="vars.item"),
        wait("ask"),
        end("work"),
    )
    host.world.failing = {0}
    await host.start(document)
    await host.reply()
    with pytest.raises(ConnectionResetError):
        await host.reply()
    host.world.failing, host.world.started = set(), []
    assert (await host.resume(retry=True)).status == "waiting"
    assert (await host.reply()).artifacts == {"work": [0, 1, 2]}
    assert host.world.started == [0]


@pytest.mark.parametrize("cancel_on_error", [True, False])
async def test_one_retry_mends_the_failures_that_another_overtook(host, cancel_on_error):
    inner = {"id": "inner", "items": "[vars.item + 1, vars.item + 2]", "next": None}
    document = graph(
        fan("each", "late", then=None),
        each("[10, 20, 30]", "inner", "work", None),
        {**each("", "work", "work"), **inner, "cancel_on_error": cancel_on_error},
        job("work", value="vars.item"),
        job("late"),
    )
    world = host.world
    world.hanging = {11, 12, 21, 22, 31, 32, "late"}
    world.failing = {11, 21, 31, "late"}
    running = asyncio.create_task(host.start(document))
    await until(lambda: len(world.started) == 7)
    world.hanging = {12, 22, 32, "late"}
    await until(lambda: host.seen("stage_failed"))
    world.hanging = {12, 22, 32}
    with pytest.raises(BranchError):
        await running
    world.hanging = world.failing = set()
    assert (await host.resume(retry=True)).status == "completed"


# A failure that its block holds across checkpoints.


async def reply_until_it_fails(host, error=ConnectionResetError):
    """By then the entries that told of the first failure have been replaced."""
    with pytest.raises(error):
        while True:
            await host.reply()
    assert not any((await host.store.read("r"))[1:8])
    host.world.failing, host.world.hanging, host.world.started = set(), set(), []


def tolerant(*body, mode="sequential"):
    """The first of eight passes runs `body`, and the others ask."""
    return graph(
        {**each(str(list(range(8))), "if", "item", mode=mode), "cancel_on_error": False},
        node("if", "condition", condition="vars.item == 0", then=body[0]["id"], else_="other"),
        wait("other"),
        *body,
        end("item"),
    )


@pytest.mark.parametrize("mode", ["sequential", "parallel"])
async def test_a_held_failure_is_retried_from_its_node(host, mode):
    body = job("a", "ask"), wait("ask", "b"), job("b", "bad"), job("bad", value="vars.ask + vars.a")
    host.world.failing = {"firsta"}
    result = await host.start(tolerant(*body, mode=mode))
    await host.reply("first", next(r for r in result.waiting["requests"] if r["node"] == "ask"))
    await reply_until_it_fails(host)
    result = await host.resume(retry=True)
    assert (result.artifacts, host.world.started) == ({"item": list(range(8))}, ["firsta"])
    assert bill(result.meters) == {"steps": 2 + 8 + 7 + 4 + 1, "iterations": 8, "tokens": 31}
    assert len(host.seen("map_item_failed")) == 1


async def test_later_passes_stay_done_while_a_held_failure_is_retried_and_waits(host):
    host.world.failing = {"bad"}
    await host.start(tolerant(job("bad", "ask"), wait("ask", "again"), wait("again")))
    await reply_until_it_fails(host)
    await host.resume(retry=True)
    await host.reply()
    assert (await host.reply()).status == "completed"
    assert len(host.seen("waiting_started")) == len(host.seen("wait_completed")) == 7 + 2


async def test_what_a_held_failure_cut_off_is_still_known(host):
    host.world.failing, host.world.hanging = {"bad"}, {"once"}
    branches = job("once", stage="DurableOnce"), job("a", "b"), job("b", "bad"), job("bad")
    await host.start(tolerant(fan("once", "a", then=None), *branches))
    await reply_until_it_fails(host, BranchError)
    with pytest.raises(BranchError, match="not repeatable"):
        await host.resume(retry=True)
    assert not {"once", "a", "b"} & set(host.world.started)


async def test_a_budget_around_a_held_failure_keeps_what_was_spent(host):
    block = {**guard("a", None, "KeyError", then=None), "budget": {"tokens": 25}}
    host.world.failing = {"bad"}
    await host.start(tolerant(block, job("a", "bad"), job("bad")))
    await reply_until_it_fails(host)
    with pytest.raises(BlockBudgetExceeded):
        await host.resume(retry=True)


async def test_a_branch_that_failed_is_retried_after_its_sibling_has_talked(host):
    talk = [wait(f"q{n}", f"q{n + 1}" if n < 6 else None) for n in range(7)]
    inner = each("[1, 2]", "work", "work", None, "sequential")
    work = job("work", value="vars.item")
    host.world.failing = {2}
    await host.start(
        graph(fan("q0", "each", cancel_on_error=False), inner, work, *talk, end("work"))
    )
    await reply_until_it_fails(host, BranchError)
    assert (await host.resume(retry=True)).artifacts == {"work": [1, 2]}
    assert host.world.started == [2]


@pytest.mark.parametrize("turns", [1, 9], ids=["from its records", "from a checkpoint"])
async def test_one_retry_mends_a_held_failure_that_the_run_had_not_walked_back_to(host, turns):
    """The first pass fails as soon as it is answered, before the second has had a turn."""
    rows = f"[vars.item] + {[0] * turns}"
    document = graph(
        each("[1, 2]", "inner", "item"),
        node("inner", "map", items=rows, item_var="row", body="if", cancel_on_error=False),
        node("if", "condition", condition="vars.row == 0", then="ask", else_="work"),
        wait("ask"),
        job("work", value="vars.row"),
        end("item"),
    )
    host.world.failing = {1, 2}
    result = await host.start(document)
    with pytest.raises(ConnectionResetError, match="job 1 failed"):
        while True:
            result = await host.reply("", min(result.waiting["requests"], key=lambda r: r["path"]))
    host.world.failing, host.world.started = set(), []
    result = await host.resume(retry=True)
    assert sorted(host.world.started) == [1, 2]
    while result.status == "waiting":
        result = await host.reply()
    assert result.artifacts == {"item": [1, 2]}
