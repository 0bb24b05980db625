"""A run with a store returns at a wait, wherever that is, and goes on from there."""

import asyncio
import gc
import time
import weakref

import pytest

from stageflow import PipelineDefinitionError, Policy, Session
from stageflow.exceptions import PayloadValidationError, PolicyViolationError
from tests.durable.kit import OPEN, bill, each, end, fan, guard, job, until, wait
from tests.support.graphs import graph, plan

SIMPLE = graph(job("a", "ask"), wait("ask", "b"), job("b", "end"), end("ask"))
CALL = {
    "id": "call",
    "type": "subpipeline",
    "subpipeline_id": "child",
    "artifact_outputs": {"ask": "ask"},
}
BODY = job("a", "ask"), wait("ask", "b"), job("b")
PLACES = {
    "main road": SIMPLE,
    "try": graph(guard("a", "sorry"), *BODY, job("sorry"), end("ask")),
    "handler": graph(
        guard("bad", "a"), {"id": "bad", "type": "stage", "stage": "FailStage"}, *BODY, end("ask")
    ),
    "branch": graph(fan("a", "other"), *BODY, job("other"), end("ask", "other")),
    "sequential pass": graph(each("[1, 2, 3]", "a", "ask", mode="sequential"), *BODY, end("ask")),
    "parallel pass": graph(each("[1, 2, 3]", "a", "ask"), *BODY, end("ask")),
    "subpipeline": graph({**CALL, "next": "end"}, end("ask"), subpipelines={"child": SIMPLE}),
    "cycle": graph(
        job("a", "ask"),
        wait("ask", "more"),
        {
            "id": "more",
            "type": "condition",
            "condition": "vars.ask < 2",
            "then": "a",
            "else": "end",
        },
        end("ask"),
    ),
    "all at once": graph(
        each("[1, 2]", "guard", "ask"),
        guard("fan", "sorry", then=None),
        fan("call", "other", then=None),
        CALL,
        job("other"),
        job("sorry"),
        end("ask"),
        subpipelines={"child": SIMPLE},
    ),
}


async def answered_in_memory(host, document, policy, answers):
    """The same run with no store, given the same answer at each path."""
    session = host.session(document, policy, store=None)
    running = asyncio.create_task(session.run())
    for path, text in answers.items():
        await until(lambda path=path: any(request["path"] == path for request in session.pending))
        request = next(request for request in session.pending if request["path"] == path)
        await session.input("reply", {"text": text}, request_id=request["id"])
    return await running


@pytest.mark.parametrize("place", PLACES)
async def test_a_run_restored_at_every_wait_ends_as_it_would_in_memory(host, place):
    policy = plan(depth=3, frame_bytes=10_000, steps=1000, tokens=1000)
    answers = {}
    result = await host.start(PLACES[place], policy)
    while result.status == "waiting":
        request = result.waiting["requests"][0]
        text = answers[request["path"]] = len(answers)
        result = await host.reply(text, request, policy)
    jobs, charges = host.world.counts, host.seen("stage_charged")
    host.world.started.clear()

    expected = await answered_in_memory(host, PLACES[place], policy, answers)
    assert answers and result.status == "completed"
    assert (result.artifacts, bill(result.meters)) == (expected.artifacts, bill(expected.meters))
    assert result.context.vars == expected.context.vars
    assert jobs == host.world.counts
    assert sum(event.payload["tokens"] for event in charges) == result.meters["tokens"]


async def test_the_result_and_the_store_describe_the_wait(host):
    result = await host.start(SIMPLE)
    (request,) = result.waiting["requests"]
    assert result.status == "waiting"
    assert result.waiting == {
        "status": "waiting",
        "node": "ask",
        "input": "reply",
        "deadline": None,
        "due": None,
        "requests": [request],
    }
    assert (request["node"], request["path"], request["input"]) == ("ask", "ask", "reply")
    assert [event.payload for event in host.seen("session_suspended")] == [result.waiting]

    (run,) = await host.store.runs()
    assert (run.id, run.status, run.node, run.input) == ("r", "waiting", "ask", "reply")
    assert bill(run.meters) == bill(result.meters) == {"steps": 2, "tokens": 7}
    assert (await host.restore()).pending == [request]


async def test_a_waiting_run_holds_no_task_and_no_memory(host):
    tasks = asyncio.all_tasks()
    session = host.session(PLACES["all at once"])
    assert (await session.run()).status == "waiting"
    assert asyncio.all_tasks() == tasks
    reference = weakref.ref(session)
    del session
    host.events.clear()
    await until(lambda: gc.collect() >= 0 and reference() is None)


async def test_passes_are_answered_in_any_order(host):
    result = await host.start(PLACES["parallel pass"])
    requests = {request["path"]: request for request in result.waiting["requests"]}
    assert sorted(requests) == ["each[0]/ask", "each[1]/ask", "each[2]/ask"]
    for index in (2, 0, 1):
        result = await host.reply(f"to {index}", requests.pop(f"each[{index}]/ask"))
        assert (result.waiting["requests"] if requests else []) == list(requests.values())
    assert result.artifacts == {"ask": ["to 0", "to 1", "to 2"]}


async def test_requests_stay_oldest_first_across_restores(host):
    document = graph(
        fan("one", "two"), wait("one", "three"), wait("three"), wait("two"), end("two", "three")
    )
    await host.start(document)
    for result in (await host.reply("1"), await host.resume()):
        assert [request["node"] for request in result.waiting["requests"]] == ["two", "three"]
    await host.reply("2")
    assert (await host.reply("3")).artifacts == {"two": "2", "three": "3"}


async def test_an_answer_may_come_while_another_branch_works(host):
    host.world.hanging = {"other"}
    session = host.session(PLACES["branch"])
    running = asyncio.create_task(session.run())
    await until(lambda: session.pending)
    await session.input("reply", {"text": "early"})
    await until(lambda: "b" in host.world.started)
    host.world.hanging = set()
    assert (await running).artifacts == {"ask": "early", "other": "other"}


async def test_an_answer_that_came_before_its_request_outlasts_a_suspension(host):
    second = wait("second", "end", input="note")
    session = host.session(graph(wait("first", "second"), second, end("second")))
    await session.input("note", {"text": "kept"})
    assert (await session.run()).status == "waiting"
    assert (await host.reply()).artifacts == {"second": "kept"}


async def test_a_bad_answer_leaves_the_request_open(host):
    await host.start(SIMPLE)
    session = await host.restore()
    with pytest.raises(PayloadValidationError):
        await session.input("reply", {"txet": "yes"})
    with pytest.raises(LookupError):
        await session.input("reply", {"text": "yes"}, request_id="nope")
    assert (await session.run()).status == "waiting"
    assert (await host.reply()).artifacts == {"ask": "yes"}


async def test_resuming_without_an_answer_changes_nothing(host):
    first = await host.start(PLACES["all at once"])
    jobs = host.world.counts
    host.events.clear()
    again = await host.resume()
    assert (again.waiting, bill(again.meters)) == (first.waiting, bill(first.meters))
    assert host.world.counts == jobs
    assert [event.type for event in host.events] == ["session_restored", "session_suspended"]


async def test_the_policy_is_not_saved(host):
    await host.start(SIMPLE)
    with pytest.raises(TypeError, match="policy"):
        await Session.restore(host.store, "r")
    with pytest.raises(PolicyViolationError, match="DurableJob"):
        await host.reply(policy=Policy(stages=set()))
    assert host.world.started == ["a"]


def timed(timeout):
    ask = wait("ask", "end", timeout=timeout, on_timeout="late")
    return graph(ask, job("late", "again"), wait("again", "end"), end("ask", "late"))


async def test_a_deadline_is_absolute_and_fixed_on_arrival(host):
    before = time.time()
    deadline = (await host.start(timed("7d"))).waiting["deadline"]
    assert before <= deadline - 7 * 86_400 <= time.time()
    assert (await host.resume()).waiting["deadline"] == deadline
    assert await host.store.due() == []
    assert await host.store.due(deadline) == ["r"]
    assert (await host.reply()).artifacts == {"ask": "yes", "late": None}
    assert await host.store.due(deadline) == []


async def test_an_overdue_wait_times_out_once_and_for_all(host, monkeypatch):
    deadline = (await host.start(timed("1h"))).waiting["deadline"]
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: deadline + 1)
        assert await host.store.due() == ["r"]
        session = await host.restore()
        with pytest.raises(LookupError, match="its deadline has passed"):
            await session.input("reply", {"text": "late"}, session.pending[0]["id"])
        assert (await session.run()).waiting["node"] == "again"
    assert (await host.reply()).artifacts == {"ask": None, "late": "late"}
    assert len(host.seen("wait_timed_out")) == 1


async def test_an_answer_in_time_stands_after_the_deadline(host, monkeypatch):
    ask = wait("ask", "again", timeout="1h", on_timeout="end")
    result = await host.start(graph(ask, wait("again", "end"), end("ask", "again")))
    await host.reply("in time")
    monkeypatch.setattr(time, "time", lambda: result.waiting["deadline"] + 1)
    assert (await host.reply("later")).artifacts == {"ask": "in time", "again": "later"}


async def test_a_run_is_due_at_its_earliest_deadline(host):
    slow, quick = (
        wait(name, timeout=t, on_timeout="end") for name, t in [("a", "7d"), ("b", "1h")]
    )
    await host.start(graph(fan("a", "b"), slow, quick, end()))
    assert await host.store.due(time.time() + 3601) == ["r"]


async def test_a_waiting_run_can_be_stopped(host):
    await host.start(SIMPLE)
    session = await host.restore(OPEN)
    session.stop()
    result = await session.run()
    assert (result.status, bill(result.meters)) == ("stopped", {"steps": 2, "tokens": 7})
    assert [run.status for run in await host.store.runs()] == ["stopped"]
    assert session.pending == []


async def test_a_run_that_is_older_than_the_ceiling_on_types_still_opens(host, monkeypatch):
    document = {**SIMPLE, "types": {"Line": {"sku": "string", "count": "int"}}}
    await host.start(document)
    monkeypatch.setattr("stageflow.graph.reader.MAX_TYPE_PARTS", 2)
    with pytest.raises(PipelineDefinitionError, match="more than 2 parts"):
        host.session(document)
    assert (await host.reply()).status == "completed"
