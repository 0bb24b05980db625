"""A tenant's account, with no server around it. Time that is spent is told, not measured."""

import asyncio
import time
from dataclasses import replace

import pytest

from stageflow import Limits, Policy
from stageflow.exceptions import BudgetExceeded
from stageflow.server.errors import Refusal
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.fair_share import FairShare
from stageflow.server.service.limiter import Limiter
from stageflow.server.service.request_handle import RequestHandle

PLAN = ServedPlan("any", Policy(limits=Limits(gauges={"concurrency": 2})), 1, max_memory_bytes=900)


def with_two_accounts(test):
    def run():
        async def main():
            shared = FairShare()
            await test(*(TenantAccount(name, PLAN, None, shared) for name in ("busy", "quiet")))

        asyncio.run(main())

    return run


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


@with_two_accounts
async def test_busy_tenants_get_equal_turns_however_many_runs_each_has(large, small):
    taken = []

    async def work(account):
        while len(taken) < 2_000:
            await account.give_way()
            taken.append(account)

    await asyncio.gather(work(small), *(work(large) for _ in range(20)))
    assert taken.count(small) > 0.4 * len(taken)


@with_two_accounts
async def test_stalls_are_rationed_only_while_there_is_a_neighbour(busy, quiet):
    busy.time.spend(60)
    assert await busy.compute(lambda: "alone", 10**6, may_refuse=True) == "alone"
    with quiet.running():
        busy.time.spend(60, "slow route")
        with pytest.raises(Refusal, match="5% share") as refused:
            await busy.compute(list, 10**6, may_refuse=True)
        assert int(refused.value.headers["Retry-After"]) > 1_000
        with RequestHandle(busy, "slow route") as request, pytest.raises(Refusal):
            await request.wait_for_turn()
        with RequestHandle(busy, "quick route") as request:
            await request.wait_for_turn()
        assert await quiet.compute(lambda: "served", 10**6, may_refuse=True) == "served"
    assert busy.memory.used == 0


@with_two_accounts
async def test_a_stall_is_lost_time_for_neighbours_and_not_for_its_author(busy, quiet):
    async def stall():
        await asyncio.sleep(0)
        busy.time.timed(lambda: burn(0.03))  # counted once, though it is measured twice

    await busy.metered(stall())
    assert 0.03 <= busy.time.spent < 0.06 and quiet.lost_seconds() >= 0.025
    assert busy.lost_seconds() == 0 and quiet.time.spent == 0


@with_two_accounts
async def test_metering_passes_results_errors_and_cancellation_through(account, _):
    async def work():
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            await asyncio.sleep(0)
            return "cleaned up"

    task = asyncio.create_task(account.metered(work()))
    await asyncio.sleep(0)
    task.cancel()
    assert await task == "cleaned up"
    with pytest.raises(TimeoutError):
        await account.metered(asyncio.wait_for(asyncio.Future(), 0))


@with_two_accounts
async def test_runs_leave_a_third_of_the_memory_to_requests(busy, quiet):
    busy.add_bytes(600)
    with pytest.raises(BudgetExceeded, match="memory_bytes would reach 601"):
        busy.add_bytes(1)
    quiet.add_bytes(600)
    with RequestHandle(busy, "first") as first, RequestHandle(busy, "second") as second:
        await first.reserve(300)
        with pytest.raises(Refusal, match="max_memory_bytes is 900"):
            await second.reserve(901)
        waiting = asyncio.create_task(second.reserve(100))
        await asyncio.sleep(0)
        assert not waiting.done()
        busy.add_bytes(-600)
        await waiting
    assert busy.memory.used == 0


@with_two_accounts
async def test_a_thread_is_held_until_it_ends_or_the_plan_grows(busy, quiet):
    waiting = [asyncio.create_task(busy.take_thread()) for _ in range(4)]
    await quiet.take_thread()
    await asyncio.sleep(0)
    assert [task.done() for task in waiting] == [True, True, False, False]
    busy.release_thread()
    await waiting[2]
    assert not waiting[3].done()
    busy.move_to(replace(PLAN, max_running=3))
    await waiting[3]


@pytest.mark.parametrize("is_granted_first", [False, True])
def test_a_cancelled_waiter_keeps_nothing_and_holds_nobody_up(is_granted_first):
    async def main():
        limiter = Limiter(2)
        await limiter.take(2)
        cancelled, behind = (asyncio.create_task(limiter.take(2)) for _ in range(2))
        await asyncio.sleep(0)
        steps = [cancelled.cancel, lambda: limiter.give_back(2)]
        for step in reversed(steps) if is_granted_first else steps:
            step()
        await behind
        assert (limiter.used, limiter.wanted) == (2, 0)

    asyncio.run(main())
