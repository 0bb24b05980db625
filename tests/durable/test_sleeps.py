"""The `sleep` node and `now()`."""

import asyncio
import time
from datetime import UTC, datetime

import pytest

from stageflow import Limits, MemoryStore, Policy, PolicyViolationError, TypeCheckError
from stageflow.metering.share import Share
from tests.durable.kit import Host, each, end, fan, guard, job, wait
from tests.support.graphs import graph, node
from tests.support.virtual_time import run_virtual

DAY = 86_400


def sleep(id, then=None, **time):
    return node(id, "sleep", then, **{key.replace("_cel", ".$"): time[key] for key in time})


def note(id, then, source):
    arguments = {"const": {"value.$": source}}
    return node(
        id, "stage", then, stage="SetValueStage", arguments=arguments, outputs={"value": id}
    )


@pytest.fixture
def clock(monkeypatch):
    """Unix time, which a test moves on by adding to `clock[0]`."""
    now = [1_800_000_000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        ({"for_": "3d"}, 3 * DAY),
        ({"for_": 1.5}, 1.5),
        ({"for_cel": "60 * 2"}, 120),
        ({"for_cel": "duration('90m')"}, 5400),
        ({"until_cel": "now() + duration('2h')"}, 7200),
        ({"until_cel": "timestamp('2001-01-01T00:00:00Z')"}, 0),
        ({"for_cel": "-5"}, 0),
    ],
)
def test_a_sleep_in_memory_takes_its_time_and_is_not_busy(time, seconds):
    async def timed():
        loop, policy = asyncio.get_running_loop(), Policy(limits=Limits({"seconds": 1}))
        result = await Host(None).start(graph(sleep("nap", "end", **time), end()), policy)
        return result, loop.time()

    result, elapsed = run_virtual(timed())
    assert (result.status, result.meters["steps"]) == ("completed", 2)
    assert elapsed == pytest.approx(seconds, abs=0.01)


async def test_a_stored_run_that_only_sleeps_is_rows(host, clock):
    result = await host.start(graph(job("a", "nap"), sleep("nap", "b", for_="3d"), job("b")))
    assert (result.status, result.waiting["node"]) == ("waiting", "nap")
    assert result.waiting["requests"] == (await host.restore()).pending == []
    assert result.waiting["due"] == pytest.approx(clock[0] + 3 * DAY, abs=60)

    clock[0] += 2 * DAY
    assert await host.store.due() == []
    assert (await host.resume()).waiting["due"] == result.waiting["due"]

    clock[0] += 2 * DAY
    assert await host.store.due() == ["r"]
    assert (await host.resume()).meters["steps"] == 3
    assert host.world.started == ["a", "b"]
    assert (len(host.seen("sleep_started")), len(host.seen("sleep_completed"))) == (1, 1)


async def test_a_run_is_due_at_the_first_of_its_sleeps_and_deadlines(host, clock):
    ask = wait("ask", timeout="5d", on_timeout="late")
    await host.start(
        graph(fan("ask", "nap"), ask, job("late"), sleep("nap", "a", for_="1d"), job("a"), end())
    )
    clock[0] += 2 * DAY
    assert await host.store.due() == ["r"]
    result = await host.resume()
    assert (host.world.started, len(result.waiting["requests"])) == (["a"], 1)
    assert await host.store.due() == []
    assert (await host.reply()).status == "completed"


async def test_passes_sleep_side_by_side(host, clock):
    nap = sleep("nap", "work", for_cel="vars.item * 3600")
    await host.start(
        graph(each("[3, 1, 2]", "nap", "work"), nap, job("work", value="vars.item"), end("work"))
    )
    for _ in range(3):
        clock[0] += 3_700
        result = await host.resume()
    assert (host.world.started, result.artifacts) == ([1, 2, 3], {"work": [3, 1, 2]})


async def test_a_computed_sleep_past_the_plan_cannot_be_caught(host):
    document = graph(guard("nap", "end"), sleep("nap", for_cel="vars.n"), end())
    with pytest.raises(PolicyViolationError, match="sleeps for 61s, and the policy allows 60s"):
        await host.start(document, Policy(limits=Limits(max_sleep_seconds=60)), {"n": 61})


@pytest.mark.parametrize("value", ["1d", True, None, float("nan"), 1e300, datetime.now(UTC)])
async def test_what_is_no_length_of_time_is_refused(value):
    with pytest.raises(TypeCheckError, match=r"nap\.for: must be"):
        await Host(None).start(graph(sleep("nap", for_cel="vars.n")), variables={"n": value})


def test_a_host_can_make_short_sleeps_busy_time():
    class Strict(Share):
        shortest_sleep = 1

    policy = Policy(allow_cycles=True, limits=Limits({"seconds": 3}))
    loop = graph(sleep("nap", "nap", for_=0.5))
    result = run_virtual(Host(MemoryStore()).start(loop, policy, share=Strict()))
    assert result.result["meter"] == "seconds"


@pytest.mark.parametrize("ballast", [0, 500_000], ids=["from a checkpoint", "walked again"])
async def test_a_resumed_run_sees_the_times_that_it_saw_before(host, clock, ballast):
    document = graph(
        job("big", "big2", stage="DurableMake"),
        note("big2", "before", "vars.big + vars.big + vars.big"),
        note("before", "each", "now()"),
        each("[now()]", "ask", "item", then="after"),
        wait("ask"),
        note("after", "end", "now()"),
        end("before", "item", "after"),
    )
    host.options["services"]["make"] = lambda: "x" * ballast
    began = clock[0]
    await host.start(document)
    clock[0] += DAY
    seen = (await host.reply()).artifacts
    times = [
        moment.timestamp() - began for moment in (seen["before"], *seen["item"], seen["after"])
    ]
    assert times == pytest.approx([0, 0, DAY], abs=60)


async def test_a_built_in_stages_condition_can_read_the_time():
    arguments = {"const": {"condition": "item < now()"}, "vars": ["items"]}
    keep = node(
        "keep", "stage", stage="FilterListStage", arguments=arguments, outputs={"list": "due"}
    )
    past, future = datetime(2001, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    result = await Host(None).start(graph(keep), variables={"items": [past, future]})
    assert result.context.vars["due"] == [past]
