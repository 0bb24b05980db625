"""A run's budget lasts for the whole run, and a larger plan lets it go on."""

import asyncio
from contextlib import suppress

import pytest

from stageflow import MemoryStore, Policy
from stageflow.exceptions import BranchError, PolicyViolationError, StageInterruptedError
from stageflow.testing import isolated_stages
from tests.durable.kit import Host, Job, bill, each, end, fan, guard, job, wait
from tests.support.graphs import graph, plan
from tests.support.virtual_time import run_virtual

FIVE = graph(
    each("[0, 1, 2, 3, 4]", "work", "work", mode="sequential"),
    job("work", value="vars.item"),
    end("work"),
)


def busy(node_id, then, seconds):
    arguments = {"const": {"value": node_id, "seconds": seconds}}
    return job(node_id, then, stage="DurablePure", arguments=arguments)


@pytest.mark.parametrize("limit", [{"tokens": 20}, {"steps": 3}, {"iterations": 4}], ids=str)
async def test_a_topped_up_run_pays_what_it_would_have_paid(host, limit):
    stopped = await host.start(FIVE, plan(**limit))
    assert (stopped.status, stopped.result["meter"]) == ("budget_exceeded", *limit)
    assert [run.status for run in await host.store.runs()] == ["budget_exceeded"]

    again = await host.resume(plan(**limit))
    assert (again.result, bill(again.meters)) == (stopped.result, bill(stopped.meters))

    result = await host.resume(plan(tokens=38, steps=7, iterations=5))
    assert result.artifacts == {"work": [0, 1, 2, 3, 4]}
    assert host.world.started == [0, 1, 2, 3, 4]
    assert bill(result.meters) == {"steps": 7, "iterations": 5, "tokens": 35}


async def test_a_frame_that_was_too_large_fits_a_larger_plan(host):
    text = "x" * 60
    document = graph(job("a", "end", value=repr(text), expose={"a": "b"}), end("b"))
    assert (await host.start(document, plan(frame_bytes=100))).status == "budget_exceeded"
    result = await host.resume(plan(frame_bytes=1000))
    assert (result.artifacts, result.meters["tokens"]) == ({"b": text}, 7)


async def stop_beside(host, stage):
    """Runs out of steps in one branch while the job `slow` is in flight in another."""
    host.world.hanging = {"slow"}
    branches = job("slow", stage=stage), job("a", "b"), job("b")
    result = await host.start(graph(fan("slow", "a"), *branches, end("slow")), plan(steps=3))
    host.world.hanging = set()
    assert (result.status, result.meters["tokens"]) == ("budget_exceeded", 10 + 7)


async def test_an_attempt_that_the_stop_cancelled_stays_billed_and_runs_again(host):
    await stop_beside(host, "DurableJob")
    result = await host.resume()
    assert host.world.counts == {"slow": 2, "a": 1, "b": 1}
    assert bill(result.meters) == {"steps": 5, "tokens": 10 + 3 * 7}


async def test_an_attempt_that_the_stop_cancelled_counts_as_interrupted(host):
    await stop_beside(host, "DurableOnce")
    with pytest.raises(BranchError, match="branch 'slow' failed") as caught:
        await host.resume()
    assert isinstance(caught.value.__cause__, StageInterruptedError)
    assert host.world.counts["slow"] == 1


async def test_waiting_buys_no_steps(host):
    policy = plan(steps=6)
    result = await host.start(graph(job("a", "ask"), wait("ask", "a")), policy)
    while result.status == "waiting":
        result = await host.reply(policy=policy)
    assert (result.status, result.meters["steps"]) == ("budget_exceeded", 6)
    assert host.world.started == ["a"] * 3


async def test_a_smaller_plan_stops_a_run_that_is_already_past_it(host):
    await host.start(graph(job("a", "ask"), wait("ask", "b"), job("b", "end"), end()))
    result = await host.reply(policy=plan(tokens=5))
    assert (result.status, result.meters["tokens"]) == ("budget_exceeded", 7)
    assert host.world.started == ["a"]


async def test_busy_seconds_carry_over_and_a_slow_pure_stage_is_not_computed_again(host):
    first = await host.start(graph(busy("think", "ask", 0.05), wait("ask", "end"), end("think")))
    last = await host.reply()
    assert 0.05 <= first.meters["seconds"] <= last.meters["seconds"]
    assert (last.artifacts, host.world.started) == ({"think": "think"}, ["think"])


async def test_time_spent_suspended_is_not_busy_time(host):
    loop = asyncio.get_running_loop()
    started = loop.time()
    await host.start(graph(wait("ask", "end"), end()))
    await asyncio.sleep(0.1)
    result = await host.reply()
    assert result.meters["seconds"] <= loop.time() - started - 0.1


async def test_many_short_waits_buy_no_time(host):
    policy = plan(seconds=0.2)
    result = await host.start(graph(busy("think", "ask", 0.03), wait("ask", "think")), policy)
    while result.status == "waiting":
        result = await host.reply(policy=policy)
    assert result.result["meter"] == "seconds"
    assert len(host.world.started) <= 7


async def test_a_run_out_of_time_goes_on_with_more(host):
    document = graph(busy("think", "a", 0.06), job("a", "end"), end("a"))
    assert (await host.start(document, plan(seconds=0.05))).result["meter"] == "seconds"
    assert (await host.resume(plan(seconds=0.05))).result["meter"] == "seconds"
    assert (await host.resume(plan(seconds=600))).artifacts == {"a": "a"}
    assert host.world.counts["a"] == 1


@pytest.mark.parametrize(
    ("limit", "allowed"),
    [({"tokens": 5}, {"stages": set()}), ({"iterations": 1}, {"node_types": {"stage"}})],
)
async def test_a_node_that_had_not_done_its_work_is_judged_by_the_new_plan(host, limit, allowed):
    assert (await host.start(FIVE, plan(**limit))).status == "budget_exceeded"
    with pytest.raises(PolicyViolationError):
        await host.resume(Policy(**allowed))
    assert host.world.started == []


def test_a_block_pays_for_a_stage_that_is_still_running_when_the_run_stops_to_wait():
    class Stubborn(Job):
        timeout = 0.1

        async def run(self):
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(5)
            await asyncio.sleep(5)

    document = graph(
        {**guard("inner", None, "BlockBudgetExceeded", None), "budget": {"tokens": 25}},
        {**guard("a", None, then="ask"), "id": "inner"},
        job("a", stage="DurableStubborn"),
        wait("ask", "inner"),
    )

    async def converse():
        host, policy = Host(MemoryStore()), plan(tokens=100)
        result = await host.start(document, policy)
        while result.status == "waiting":
            result = await host.reply(policy=policy)
        return result

    with isolated_stages(DurableStubborn=Stubborn):
        result = run_virtual(converse())
    assert (result.status, result.meters["tokens"]) == ("completed", 20)


def doubled(seed, times, expression, last):
    """A graph that doubles `x`, which shares its parts and so costs next to nothing."""
    values = [seed, *[expression] * times]
    steps = [
        job(f"s{n}", f"s{n + 1}", stage="SetValueStage", value=value, out="x")
        for n, value in enumerate(values)
    ]
    return graph(*steps, {**last, "id": f"s{len(values)}"}, end("x"))


@pytest.mark.parametrize("last", [wait("ask", "end", show=["x"]), fan("end", then=None)])
def test_the_deadline_cuts_short_the_storing_of_what_a_graph_built(last):
    document, tick = doubled("[1]", 15, "[vars.x, vars.x]", last), 1e-5
    whole = run_virtual(Host(MemoryStore()).start(document, plan(seconds=9)), tick)
    host = Host(MemoryStore())
    session = host.session(document, plan(seconds=whole.meters["seconds"] - 15 * tick))
    assert run_virtual(session.run(), tick).result["meter"] == "seconds"
    assert session.meters["steps"] == whole.meters["steps"]
    assert sum(map(len, run_virtual(host.store.read("r")))) < 10_000
    again = run_virtual(host.resume())
    assert (again.status, bill(again.meters)) == (whole.status, bill(whole.meters))


def test_a_timestamp_weighs_what_storing_it_would_take():
    document = doubled("[now()]", 18, "vars.x + vars.x", end(node_id="last"))
    result = run_virtual(Host(MemoryStore()).start(document, plan(steps=100)))
    assert result.result["meter"] == "frame_bytes"
