"""Deadlines, timeouts, stops, and stages that will not be cancelled."""

import asyncio
import contextlib
import threading

import pytest

from tests.runtime.kit import (
    each,
    end,
    guard,
    nap,
    paths,
    payloads,
    play,
    put,
    run,
    script,
    session,
    stage,
    stopped_by,
)
from tests.support.graphs import graph, plan
from tests.support.virtual_time import run_virtual


def stubborn(seconds):
    async def work(stage):
        loop = asyncio.get_running_loop()
        until = loop.time() + seconds
        while loop.time() < until:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(until - loop.time())
        return "late"

    return work


def test_a_stages_own_timeout_can_be_caught_and_costs_its_reservation():
    document = graph(guard("g", "a", "end"), script("a", name="RtBrief", hold=9), end("error"))
    result = run(document, plan(seconds=60), a=nap(50))
    assert result.artifacts["error"]["type"] == "TimeoutError"
    assert result.meters["tokens"] == 9 and payloads(result, "stage_timeout") == [
        {"stage": "RtBrief"}
    ]
    assert result.meters["seconds"] == pytest.approx(1, abs=0.05)


def test_the_deadline_is_a_budget_stop_that_no_try_catches():
    result = run(graph(guard("g", "a", "end"), script("a"), end()), plan(seconds=2), a=nap(20))
    assert (stopped_by(result), paths(result, "budget_exceeded")) == ("seconds", ["g/a"])
    assert result.meters["seconds"] == pytest.approx(2, abs=0.05)


def test_a_run_that_overran_in_its_last_node_has_exceeded_the_deadline():
    def block(stage):
        for _ in range(20_000):
            asyncio.get_running_loop().time()

    assert stopped_by(run(graph(script("a")), plan(seconds=0.01), a=block)) == "seconds"


ROWS = [[0]] * 500_000
LOG = stage("a", "LogStage", "end", const={"message": "m"}, vars={"rows": "rows"})


@pytest.mark.parametrize(
    ("node", "limits", "frame"),
    [
        (put("a", "out", "1", "end"), {"frame_bytes": 10**7}, {"rows": ROWS}),
        (script("a", "end", "out"), {"frame_bytes": 10**7}, {"a": lambda stage: ROWS}),
        (put("a", "out", "[vars.rows]", "end"), {}, {"rows": ROWS}),
        (LOG, {}, {"rows": ROWS}),
    ],
    ids=["starting frame", "output", "expression", "log"],
)
@pytest.mark.parametrize("secrets", [{}, {"key": "hunter2"}], ids=["", "secrets"])
def test_the_deadline_cuts_short_a_walk_over_one_large_value(node, limits, frame, secrets):
    running = session(
        graph(node, end()), plan(seconds=0.05, **limits), {"secrets": secrets}, **frame
    )
    result = run_virtual(running.run(), tick=0.001)
    assert result.result["meter"] == "seconds"
    assert result.meters["seconds"] < 0.07
    assert "out" not in result.context.vars
    assert not payloads(result, "log")


def test_a_stages_own_use_of_asyncio_is_undisturbed():
    async def work(stage):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(1):
                await asyncio.sleep(5)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(asyncio.sleep(1, "fine"))
        return await task

    assert run(graph(script("a", out="x")), a=work).context.vars["x"] == "fine"


def test_a_cancellation_from_something_that_the_stage_awaited_is_its_failure():
    async def work(stage):
        future = asyncio.get_running_loop().create_future()
        asyncio.get_running_loop().call_later(1, future.cancel)
        await future

    result = run(graph(guard("g", "a", "end"), script("a"), end("error")), a=work)
    assert "was cancelled" in result.artifacts["error"]["message"]


@pytest.mark.parametrize("inner_task", [False, True])
def test_a_stage_that_ignores_cancellation_cannot_hold_up_the_result(inner_task):
    async def work(stage):
        inner = stubborn(100)(stage)
        return await (asyncio.ensure_future(inner) if inner_task else inner)

    async def timed():
        result = await session(graph(script("a", out="x", hold=3)), plan(seconds=2), a=work).run()
        return result, asyncio.get_running_loop().time()

    result, ended = run_virtual(timed())
    assert stopped_by(result) == "seconds" and ended < 3
    assert result.meters["tokens"] == 3 and not result.context.has_var("x")


def test_a_timed_out_stage_keeps_its_slot_until_it_returns():
    def when(stage):
        return round(asyncio.get_running_loop().time())

    document = graph(
        guard("g", "a", "b"), script("a", out="x", name="RtBrief", hold=1), script("b", out="t")
    )
    for slots, started in ((1, 10), (2, 1)):
        result = run(document, plan(concurrency=slots), a=stubborn(10), b=when)
        assert result.context.vars["t"] == started and not result.context.has_var("x")


def test_cancelling_run_settles_and_leaves_nothing_behind():
    running = session(graph(each("m", "a"), script("a", hold=2)), xs=[1, 2, 3], a=nap(20))

    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(running.run(), 1)
        return len(asyncio.all_tasks())

    assert run_virtual(cancel()) == 1
    assert running.meters["tokens"] == 6


def test_stop_before_the_first_node_runs_nothing():
    running = session(graph(put("a", "x", "1")))
    running.stop()
    result = run_virtual(running.run())
    assert (result.status, result.result, running.stopped) == (
        "stopped",
        {"result": "stopped"},
        True,
    )
    assert "steps" not in result.meters


def test_a_pause_lets_stages_finish_starts_none_and_stops_the_clock():
    async def director(running):
        await running.input("command", {"name": "pause"})
        await asyncio.sleep(100)
        assert running.paused and running.meters["steps"] == 3
        running.resume()

    running = session(
        graph(each("m", "a"), script("a")), plan(seconds=5, concurrency=2), xs=[0] * 4, a=nap(1)
    )
    result = play(running, director)
    assert result.status == "completed" and result.meters["seconds"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("name", "event"), [("RtBrief", "stage_skipped"), ("RtPaid", "skip_denied")]
)
def test_only_a_skipable_stage_is_skipped(name, event):
    running = session(
        graph(script("a", "b", name=name, hold=1), script("b", name=name, hold=10)),
        a=nap(0),
        b=nap(0),
    )
    running.request_skip()
    result = run_virtual(running.run())
    assert paths(result, event) == ["a"]
    assert result.meters["tokens"] == (10 if event == "stage_skipped" else 11)


def test_a_session_runs_once():
    running = session(graph(end()))
    run_virtual(running.run())
    with pytest.raises(RuntimeError, match="already run"):
        run_virtual(running.run())


def test_a_plain_def_runs_in_a_thread_under_the_same_limits():
    def work(stage):
        stage.charge(tokens=2)
        stage.emit("progress", {"done": 1})
        return threading.current_thread() is threading.main_thread()

    result = asyncio.run(session(graph(script("a", out="x", name="RtThreaded")), a=work).run())
    assert (result.context.vars["x"], result.meters["tokens"]) == (False, 2)
    assert payloads(result, "progress") == [{"done": 1}]


def test_a_stuck_thread_does_not_outlast_a_stop():
    release = threading.Event()

    def work(stage):
        stage.session.stop()
        release.wait()

    result = asyncio.run(session(graph(script("a", name="RtThreaded")), a=work).run())
    release.set()
    assert (result.status, result.meters["tokens"]) == ("stopped", 5)
