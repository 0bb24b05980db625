"""A tenant's account, with no server around it. Time that is spent is told, not measured."""

import asyncio
import time
from dataclasses import replace
from functools import partial

import pytest

from stageflow import BaseStage, Limits, Pipeline, Policy, Session, register_stage
from stageflow.exceptions import BudgetExceeded
from stageflow.server.errors import Refusal
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.fair_share import DEBT_TO_BEGIN, TURN_SECONDS, FairShare
from stageflow.server.service.limiter import Limiter
from stageflow.server.service.request_handle import RequestHandle
from tests.server.graphs import chain, stage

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
            account.time.spend(TURN_SECONDS)
            taken.append(account)

    await asyncio.gather(work(small), *(work(large) for _ in range(20)))
    assert taken.count(small) > 0.4 * len(taken)


@with_two_accounts
async def test_stalls_are_rationed_only_while_there_is_a_neighbour(busy, quiet):
    busy.time.spend(60, "slow route")
    assert not busy.time.has_stalled("slow route")  # the first long one is forgiven
    busy.time.spend(60, "slow route")
    assert await busy.compute(lambda: "alone", 10**6, may_refuse=True) == "alone"
    with quiet.running():
        with pytest.raises(Refusal, match=r"0\.5% share") as refused:
            await busy.compute(list, 10**6, may_refuse=True)
        assert int(refused.value.headers["Retry-After"]) > 10_000
        with RequestHandle(busy, "slow route") as request, pytest.raises(Refusal):
            await request.wait_for_turn()
        with RequestHandle(busy, "quick route") as request:
            await request.wait_for_turn()
        assert await busy.compute(lambda: "can pause", 100_000, may_refuse=True) == "can pause"
        assert not busy.runs_must_wait()
        assert await quiet.compute(lambda: "served", 10**6, may_refuse=True) == "served"
    assert busy.memory.used == 0


@register_stage("BlocksTwice")
class BlocksTwice(BaseStage):
    async def run(self):
        burn(0.05)
        await asyncio.sleep(0)
        burn(0.05)


@with_two_accounts
async def test_a_hosts_stage_that_blocks_is_no_stall_of_its_tenants(busy, quiet):
    pipeline = Pipeline.from_dict(chain(stage("BlocksTwice")))
    with quiet.running():
        await Session("run", pipeline, share=busy).run()
        assert not busy.time.overdrawn_seconds(DEBT_TO_BEGIN)
        assert quiet.lost_seconds() >= 0.09
        busy.step(burn, 0.05)
        assert busy.time.overdrawn_seconds(DEBT_TO_BEGIN)


@with_two_accounts
async def test_a_large_body_is_seen_through_though_the_next_must_wait(busy, quiet):
    with quiet.running():
        await busy.wait_to_stall(True, DEBT_TO_BEGIN)
        busy.time.spend(0.1)
        assert await busy.compute(lambda: "goes on", 10**6, may_refuse=True) == "goes on"
        with pytest.raises(Refusal, match="share"):
            await busy.wait_to_stall(True, DEBT_TO_BEGIN)


@with_two_accounts
async def test_long_work_on_a_thread_takes_turns_and_is_no_stall(busy, quiet):
    def in_short_calls():
        for _ in range(300):
            burn(0.0005)

    with quiet.running():
        await busy.compute(in_short_calls, 10**6)
        assert busy.time.is_heavy() and not busy.time.overdrawn_seconds(DEBT_TO_BEGIN)
        await busy.compute(lambda: burn(0.05), 10**6)  # as a long call into C, it calls nothing
        assert busy.time.overdrawn_seconds(DEBT_TO_BEGIN)


@with_two_accounts
async def test_a_tenant_has_one_large_commit_in_line_and_its_time_is_a_stall(busy, quiet):
    in_line, stored = [], asyncio.Event()

    async def commit(name):
        in_line.append(name)
        await stored.wait()

    with quiet.running():
        asked = [(busy, "first", 30 * 10**6), (busy, "second", 30 * 10**6), (busy, "small", 100)]
        asked.append((quiet, "theirs", 10**6))
        storing = asyncio.gather(*(a.store(partial(commit, n), size) for a, n, size in asked))
        await asyncio.sleep(0)
        assert in_line == ["first", "small", "theirs"] and busy.memory.used == 60 * 10**6
        stored.set()
        await storing
        assert busy.runs_must_wait() and not quiet.runs_must_wait() and busy.memory.used == 0


@with_two_accounts
async def test_a_stall_is_lost_time_for_neighbours_and_not_for_its_author(busy, quiet):
    async def stall():
        await asyncio.sleep(0)
        busy.step(burn, 0.03)  # counted once, though it is measured twice

    with quiet.running():
        await busy.metered(stall())
    assert 0.029 < quiet.lost_seconds() < 0.06 and busy.lost_seconds() == 0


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
