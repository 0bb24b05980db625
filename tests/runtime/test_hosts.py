"""What hosts and their stages do at odd moments."""

import asyncio
from dataclasses import dataclass

import pytest

from stageflow import get_stage
from tests.runtime.kit import end, graph, nap, node, plan, play, put, run, script, session, stage


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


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
