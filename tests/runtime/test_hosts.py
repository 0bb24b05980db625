"""What hosts and their stages do at odd moments."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType

import pytest

from stageflow import BaseStage, MemoryStore, StageOutputError, get_stage, register_stage
from tests.runtime.kit import end, guard, nap, payloads, play, put, run, script, session, stage
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


@register_stage("RtNap")
class Nap(BaseStage):
    """reserve: {tokens: args.hold}"""

    async def run(self):
        await asyncio.sleep(1)


def test_a_pause_holds_stages_that_were_waiting_for_a_slot():
    started = []

    async def work(stage):
        started.append(stage.stage_id)
        await asyncio.sleep(1)

    async def direct(running):
        running.pause()
        await asyncio.sleep(100)
        assert started == ["a"]
        running.resume()

    document = graph(node("fan", "parallel", branches=[*"abc"]), *map(script, "abc"))
    result = play(session(document, plan(concurrency=1, seconds=4), a=work, b=work, c=work), direct)
    assert (result.status, started) == ("completed", [*"abc"])


def test_an_error_that_cannot_be_changed_is_raised_as_itself():
    def refuse(stage):
        raise FrozenError(7)

    with pytest.raises(FrozenError):
        run(graph(script("a")), a=refuse)


async def outstay(seconds):
    """Sleep through every cancellation."""
    for _ in range(int(seconds * 10)):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("levels", [0, 12])
@pytest.mark.parametrize("in_branch", [False, True])
def test_a_stage_left_behind_cannot_cancel_its_road(levels, in_branch):
    async def linger(stage):
        async with asyncio.timeout(3):
            await outstay(5)

    nodes = [guard(f"t{level}", f"t{level + 1}", None, errors=["No"]) for level in range(levels)]
    nodes += [
        guard(f"t{levels}", "a", "b"),
        script("a", name="RtBrief", hold=7),
        script("b", out="x"),
    ]
    if in_branch:
        nodes = [node("fan", "parallel", branches=["c", "t0"]), script("c"), *nodes]
    result = run(graph(*nodes), a=linger, b=nap(10, "done"), c=nap(1))
    assert (result.context.vars["x"], result.meters["tokens"]) == ("done", 7)


def test_a_failed_task_group_does_not_make_later_errors_fatal():
    async def refuse():
        await asyncio.sleep(0.1)
        raise ValueError

    async def group(stage):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(refuse())

    async def lose(stage):
        lost = asyncio.Future()
        asyncio.get_running_loop().call_soon(lost.cancel)
        await lost

    with pytest.raises(RuntimeError, match="something that the stage awaited was cancelled"):
        run(graph(guard("t", "a", "b"), script("a"), script("b")), a=group, b=lose)


def test_a_run_cancelled_again_and_again_still_settles_first():
    async def main():
        running = session(graph(script("a", hold=7)), a=lambda stage: outstay(0.5))
        task = asyncio.ensure_future(running.run())
        while not task.done():
            await asyncio.sleep(0.05)
            task.cancel()
        return task.cancelled(), running.meters["tokens"]

    assert run_virtual(main()) == (True, 7)


def test_a_secret_is_masked_in_any_mapping():
    def tell(stage):
        stage.emit("sent", {"headers": MappingProxyType({"key": (stage.secret("key"),)})})

    result = run(graph(script("a")), options={"secrets": {"key": "sk-123"}}, a=tell)
    assert payloads(result, "sent") == [{"headers": {"key": ["***"]}}]


def test_an_answer_may_come_from_another_thread():
    async def main():
        running = session(graph(node("w", "wait", "end", input="t", outputs={"x": "x"}), end("x")))
        task = asyncio.ensure_future(running.run())
        while not running.pending:
            await asyncio.sleep(0)
        await asyncio.to_thread(asyncio.run, running.input("t", {"x": 1}))
        return await task

    assert asyncio.run(main(), debug=True).artifacts == {"x": 1}  # debug refuses unsafe calls


def test_every_run_that_returns_ends_on_the_same_event():
    async def stop(running):
        running.stop()

    stopped = play(session(graph(script("a")), a=nap(5)), stop)
    assert [event.type for event in stopped.history[-2:]] == [
        "session_stopped",
        "session_completed",
    ]
    spent = run(graph(end()), plan(steps=0))
    assert [event.type for event in spent.history[-2:]] == ["budget_exceeded", "session_completed"]


def test_expose_copies_in_order():
    result = run(graph(put("a", "x", "1", expose={"x": "y", "y": "z"})), y=0)
    assert result.context.vars == {"x": 1, "y": 1, "z": 1}


def test_a_filter_drops_what_is_empty():
    const = {"items": [0, 1, "", "a", None, [], [0]], "condition": "item"}
    result = run(graph(stage("f", "FilterListStage", const=const, outputs={"list": "kept"})))
    assert result.context.vars == {"kept": [1, "a", [0]]}


def test_a_stage_built_by_hand_shows_its_outputs():
    built = get_stage("SetValueStage")(stage_id="a", arguments={"value": 1}, session=None)
    asyncio.run(built.run())
    assert built.collected_outputs == {"value": 1}


def test_a_missing_service_is_named():
    with pytest.raises(KeyError, match="the host gave this run no service 'db'"):
        run(graph(script("a")), a=lambda stage: stage.services["db"])


def test_a_stage_that_returns_its_outputs_is_told_to_set_them():
    @register_stage("RtReturns")
    class Returns(BaseStage):
        async def run(self):
            return {"value": 1}

    with pytest.raises(StageOutputError, match="never called set_outputs"):
        run(graph(stage("a", "RtReturns", out="x")))


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_eager_task_factory_changes_nothing(is_stored):
    def unfit(loop, coroutine, **options):
        raise AssertionError("the engine asked the host's factory for a task")

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_task_factory(getattr(asyncio, "eager_task_factory", unfit))  # new in Python 3.12
        try:
            return await running.run()
        finally:
            loop.set_task_factory(None)

    branches = [stage(id, "RtNap", const={"hold": 5}) for id in "abc"]
    document = graph(node("fan", "parallel", branches=[*"abc"]), *branches)
    options = {"store": MemoryStore()} if is_stored else {}
    running = session(document, plan(concurrency=2, tokens=15), options)
    meters = run_virtual(main()).meters
    assert (meters["tokens"], meters["peak_concurrency"]) == (15, 2)
