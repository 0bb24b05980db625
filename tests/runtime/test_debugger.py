"""Stepping through a run."""

import asyncio

import pytest

from stageflow import StepDebugger
from tests.runtime.kit import each, end, guard, play, put, retry, run, script, session
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual

CHAIN = graph(
    put("a", "x", "1", "b"), put("b", "y", "vars.x", "end"), end("x", "y"), variables={"x": "int"}
)


def debugged(document, policy=None, mode="step", delay=0, **frame):
    events = []
    debugger = StepDebugger(mode, delay, events.append)
    return session(document, policy, {"debugger": debugger}, **frame), debugger, events


def test_stepping_holds_before_each_node_and_uses_no_busy_time():
    running, debugger, events = debugged(CHAIN, plan(seconds=1))

    async def director(running):
        await asyncio.sleep(100)
        debugger.step()
        await asyncio.sleep(100)
        held = {"mode": "step", "delay": 0, "node": "b", "vars": {"x": 1}, "waiting": True}
        assert debugger.state == held
        debugger.step(2)

    assert play(running, director).status == "completed"
    assert [(event["type"], event["node"]) for event in events] == [
        *[("node_enter", "a"), ("paused", "a"), ("node_exit", "a")],
        *[("node_enter", "b"), ("paused", "b"), ("node_exit", "b")],
        *[("node_enter", "end"), ("node_exit", "end")],
    ]


def test_edits_are_checked_and_sized_and_apply_before_the_next_node():
    running, debugger, events = debugged(CHAIN, plan(frame_bytes=100), mode="run", old=0)
    debugger.set_breakpoints(["b"])

    async def director(running):
        debugger.set_vars({"x": "text", "big": "x" * 90})
        debugger.step()
        await asyncio.sleep(1)
        debugger.set_vars({"x": 5}, drop=["old"])
        assert debugger.vars == {"x": 5, "y": 1}
        debugger.resume()

    result = play(running, director)
    assert result.context.vars == {"x": 5, "y": 1}
    assert [(event["type"], event["name"]) for event in events if "name" in event] == [
        *[("var_rejected", "x"), ("var_rejected", "big")],
        *[("var_set", "x"), ("var_dropped", "old")],
    ]


def test_one_step_is_one_node_of_one_branch():
    fan = graph(
        node("fan", "parallel", branches=["a", "b"]), put("a", "x", "1"), put("b", "y", "2")
    )
    running, debugger, _ = debugged(fan)
    held = []

    async def director(running):
        for _ in range(3):
            held.append((debugger.node, running.meters.get("steps", 0)))
            debugger.step()
            await asyncio.sleep(1)

    assert play(running, director).context.vars == {"x": 1, "y": 2}
    assert held == [("fan", 0), ("a", 1), ("b", 2)]


def test_a_delay_is_not_billed():
    running, _, _ = debugged(CHAIN, plan(seconds=1), mode="run", delay=10)
    assert run_virtual(running.run()).status == "completed"


def test_a_held_run_can_be_stopped():
    async def director(running):
        running.stop()

    assert play(debugged(CHAIN)[0], director).status == "stopped"


def test_it_can_be_driven_from_another_thread():
    async def drive():
        running, debugger, _ = debugged(CHAIN)
        task = asyncio.ensure_future(running.run())
        while not debugger.waiting:
            await asyncio.sleep(0)
        await asyncio.to_thread(debugger.resume)
        return await task

    assert asyncio.run(drive()).artifacts == {"x": 1, "y": 1}


@pytest.mark.parametrize(
    "misuse", [lambda d: d.step(0), lambda d: d.set_delay(-1), lambda d: d.set_vars(drop="x")]
)
def test_misuse_is_an_error(misuse):
    with pytest.raises((ValueError, TypeError)):
        misuse(StepDebugger())


TANGLE = graph(
    put("first", "x", "1", "fan"),
    node("fan", "parallel", "guard", branches=["each", "call"]),
    each("each", "double", collect={"x": "doubled"}),
    put("double", "x", "vars.item * 2"),
    node("call", "subpipeline", subpipeline_id="child", inputs={"y": "x"}),
    guard("guard", "draft", "first", "end", errors=["KeyError"], retry=[retry(2)]),
    put("draft", "draft", "vars.x", "flaky", consume=["xs"]),
    script("flaky"),
    end(),
    subpipelines={"child": graph(put("inner", "z", "vars.y + 1"))},
)


@pytest.mark.parametrize("frames", ["whole", "delta"])
def test_events_follow_the_frame_through_every_kind_of_block(frames):
    followed, pairs, failures = {}, [], [ValueError("once")]

    def flaky(stage):
        if failures:
            raise failures.pop()

    def follow(event):
        assert ("vars" in event) == (frames == "whole" or not pairs)
        for name in list(followed) if "vars" in event else event["drop"]:
            del followed[name]
        followed.update(event["vars"] if "vars" in event else event["set"])
        pairs.append((event["node"], dict(followed), debugger.vars))

    debugger = StepDebugger(on_event=follow, frames=frames)
    result = run(TANGLE, None, {"debugger": debugger}, xs=[1, 2], flaky=flaky)
    assert (result.status, failures) == ("completed", [])
    assert {node for node, _, _ in pairs} == {"inner", *(each["id"] for each in TANGLE["nodes"])}
    assert [node for node, seen, actual in pairs if seen != actual] == []


def test_a_delta_holds_only_what_changed():
    events = []
    debugger = StepDebugger(on_event=events.append, frames="delta")
    document = graph(put("a", "x", "1", "end", consume=["old"]), end())
    run(document, None, {"debugger": debugger}, old=0, kept=[0])
    assert events[0]["vars"] == {"old": 0, "kept": [0]}
    assert [(e["set"], e["drop"]) for e in events[1:]] == [({"x": 1}, ["old"]), ({}, []), ({}, [])]


def test_an_edit_of_a_held_node_is_judged_at_once():
    running, debugger, events = debugged(CHAIN)

    async def director(running):
        debugger.set_vars({"x": "text", "kept": 1})
        assert debugger.vars == {"kept": 1}
        assert [event["type"] for event in events[-2:]] == ["var_rejected", "var_set"]
        debugger.resume()

    assert play(running, director).context.vars["kept"] == 1
