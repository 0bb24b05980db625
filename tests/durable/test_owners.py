"""A run has one owner at a time."""

import asyncio

import pytest

from stageflow.exceptions import CheckpointConflict, CheckpointError
from tests.durable.kit import Host, Link, each, end, job, until, wait
from tests.support.graphs import graph


def asking(stage="DurableJob"):
    return graph(wait("ask", "a"), job("a", "end", stage=stage), end("ask"))


@pytest.mark.parametrize("stage", ["DurableJob", "DurableFree"])
async def test_of_many_who_continue_a_run_one_wins_and_no_other_starts_a_stage(host, stage):
    await host.start(asking(stage))
    sessions = [await host.restore() for _ in range(5)]
    for place, session in enumerate(sessions):
        await session.input("reply", {"text": place})
    outcomes = await asyncio.gather(*(each.run() for each in sessions), return_exceptions=True)
    (winner,) = (n for n, out in enumerate(outcomes) if not isinstance(out, CheckpointConflict))
    assert outcomes[winner].artifacts == {"ask": winner}
    assert host.world.started == ["a"]


async def test_looking_at_a_run_does_not_take_it(host):
    await host.start(asking())
    owner, log = await host.restore(), await host.store.read("r")
    assert (await host.restore()).is_waiting_for("reply")
    assert await host.store.read("r") == log
    await owner.input("reply", {"text": "yes"})
    assert (await owner.run()).status == "completed"


@pytest.mark.parametrize("stage", ["DurableJob", "DurableFree"])
async def test_an_owner_that_was_taken_over_commits_and_starts_nothing_more(host, stage):
    host.world.hanging = {"a"}
    document = graph(job("a", "b", stage=stage), job("b", "end", stage=stage), end())
    old = asyncio.create_task(host.start(document))
    await until(lambda: host.world.started)
    assert (await Host(host.store).resume(takeover=True)).status == "completed"
    log = await host.store.read("r")

    host.world.hanging = set()
    with pytest.raises(CheckpointConflict):
        await old
    assert host.world.started == ["a"]
    assert await host.store.read("r") == log


async def test_an_owner_that_writes_during_every_read_is_taken_over(host):
    class Slow(Link):
        async def read(self, run_id):
            entries, begun = await self.store.read(run_id), len(host.world.started)
            host.world.hanging = {begun + 2}
            await until(lambda: begun + 2 in host.world.started or old.done())
            return entries

    work = job("work", value="vars.item")
    document = graph(each(str([*range(20)]), "work", "work", mode="sequential"), work, end("work"))
    host.world.hanging = {0}
    old = asyncio.create_task(host.start(document))
    await until(lambda: host.world.started)
    heir = Host(Slow(host.store))
    result = await heir.resume(takeover=True)
    assert isinstance(old.exception(), CheckpointConflict)
    assert (host.world.started, heir.world.started) == ([*range(7)], [*range(6, 20)])
    assert (result.artifacts, result.meters["tokens"]) == ({"work": [*range(20)]}, 20 * 7 + 10)


async def test_a_used_id_is_a_conflict(host):
    await host.start(asking())
    with pytest.raises(CheckpointConflict, match="already used"):
        await host.start(graph(job("other", stage="DurableFree")))
    assert host.world.started == []
    assert (await host.reply()).status == "completed"


@pytest.mark.parametrize("takeover", [False, True])
async def test_an_unknown_or_completed_run_cannot_be_restored(host, takeover):
    with pytest.raises(CheckpointError, match="no run 'r'") as unknown:
        await host.restore(takeover=takeover)
    await host.start(graph(job("a")))
    with pytest.raises(CheckpointError, match="completed") as completed:
        await host.restore(takeover=takeover)
    assert unknown.type is completed.type is CheckpointError


async def test_a_failed_run_keeps_its_bill_and_stays_failed(host):
    host.world.failing = {"a"}
    with pytest.raises(ConnectionResetError):
        await host.start(graph(job("a")))
    (run,) = await host.store.runs()
    assert (run.status, run.meters["tokens"]) == ("failed", 10)
    with pytest.raises(CheckpointError, match="failed"):
        await host.restore()
