"""Nothing finished runs twice, and nothing spent is forgotten."""

import asyncio
from dataclasses import dataclass

import pytest
from pydantic import TypeAdapter

from stageflow.exceptions import CheckpointConflict, StageInterruptedError
from tests.durable.kit import bill, each, end, fan, guard, job, until, wait
from tests.support.graphs import graph, plan


def chain(stage="DurableJob"):
    jobs = job("a", "b", stage=stage), job("b", "c", stage=stage), job("c", "end", stage=stage)
    return graph(*jobs, end("a", "b", "c"))


@pytest.mark.parametrize("stage", ["DurableJob", "DurableFree"])
async def test_only_the_stage_in_flight_runs_again_with_the_same_key(host, stage):
    await host.crash(chain(stage), {"b"})
    result = await host.resume(takeover=True)
    assert result.artifacts == {"a": "a", "b": "b", "c": "c"}
    assert host.world.started == ["a", "b", "b", "c"]
    assert len(set(host.world.keys["b"])) == 1
    assert result.meters["steps"] == 4


async def test_a_lost_attempt_settles_at_its_reservation_once(host):
    document = graph(job("a", "ask"), wait("ask", "end"), end())
    await host.crash(document, {"a"})
    assert (await host.resume(takeover=True)).meters["tokens"] == 10 + 7
    assert (await host.resume()).meters["tokens"] == 10 + 7
    assert (await host.reply()).meters["tokens"] == 10 + 7


async def test_every_crash_costs_its_own_lost_attempt(host):
    await host.crash(chain(), {"b"})
    await host.crash(None, {"b"})
    await host.crash(None, {"c"})
    result = await host.resume(takeover=True)
    assert host.world.started == ["a", "b", "b", "b", "c", "c"]
    assert bill(result.meters) == {"steps": 4, "tokens": 3 * 7 + 3 * 10}


async def test_crashing_buys_no_budget(host):
    policy = plan(tokens=25)
    await host.crash(chain(), {"a"}, policy)
    await host.crash(None, {"a"}, policy)
    result = await host.resume(policy, takeover=True)
    assert (result.status, result.meters["tokens"]) == ("budget_exceeded", 20)
    assert host.world.started == ["a", "a"]


async def test_a_parallel_map_repeats_only_its_passes_in_flight(host):
    body = job("work", value="vars.item")
    document = graph(each(str(list(range(10))), "work", "work"), body, end("work"))
    policy = plan(concurrency=2)
    await host.crash(document, {2, 6}, policy)
    result = await host.resume(policy, takeover=True)
    assert result.artifacts == {"work": list(range(10))}
    assert sorted(host.world.started) == sorted([*range(10), 2, 6])
    assert (result.meters["tokens"], result.meters["iterations"]) == (10 * 7 + 2 * 10, 10)


@pytest.mark.parametrize("stage", ["DurableOnce", "DurableFreeOnce"])
async def test_a_stage_that_is_not_repeatable_fails_instead(host, stage):
    await host.crash(chain(stage), {"b"})
    with pytest.raises(StageInterruptedError):
        await host.resume(takeover=True)
    assert host.world.started == ["a", "b"]


async def test_a_graph_can_catch_the_interruption(host):
    document = graph(
        guard("pay", "ask", "StageInterruptedError"),
        job("pay", stage="DurableOnce"),
        wait("ask"),
        end("error"),
    )
    await host.crash(document, {"pay"})
    assert (await host.resume(takeover=True)).status == "waiting"
    result = await host.reply()
    assert result.artifacts["error"]["type"] == "StageInterruptedError"
    assert (host.world.started, result.meters["tokens"]) == (["pay"], 10)


async def test_a_failure_comes_back_as_it_happened(host):
    host.world.failing = {"call"}
    document = graph(guard("call", "ask", "OSError"), job("call"), wait("ask"), end("error"))
    await host.start(document)
    host.world.failing = set()
    result = await host.reply()
    error = result.artifacts["error"]
    assert (error["type"], error["message"]) == ("ConnectionResetError", "job call failed")
    assert (host.world.started, result.meters["tokens"]) == (["call"], 10)


@dataclass(frozen=True)
class Declined(Exception):
    code: int


def raising(error):
    def make():
        raise error

    return make


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: TypeAdapter(int).validate_python("x"), "ValidationError"),
        (b"\xff".decode, "UnicodeDecodeError"),
        (raising(Declined(402)), "Declined"),
        (raising(ExceptionGroup("several", [KeyError("a")])), "ExceptionGroup"),
    ],
    ids=["pydantic", "five arguments", "frozen", "group"],
)
async def test_a_failure_comes_back_whatever_it_takes_to_make_its_class(host, make, name):
    host.options["services"]["make"] = make
    nodes = guard("call", "ask", name), job("call", stage="DurableMake"), wait("ask"), end("error")
    caught = (await host.start(graph(*nodes))).context.vars["error"]
    assert (await host.reply()).artifacts == {"error": caught}


async def test_a_timeout_comes_back_as_it_happened(host):
    host.world.hanging = {"call"}
    call = job("call", stage="DurableImpatient")
    await host.start(graph(guard("call", "ask", "TimeoutError"), call, wait("ask"), end("error")))
    host.world.hanging = set()
    assert (await host.reply()).artifacts["error"]["type"] == "TimeoutError"
    assert host.world.started == ["call"]


async def test_retries_are_neither_made_nor_paused_for_again(host):
    host.world.failing = {"call"}
    retry = [{"error_equals": ["*"], "max_attempts": 3, "interval_seconds": 0.01}]
    document = graph(guard("call", "ask"), job("call", retry=retry), wait("ask"), end())
    first = await host.start(document)
    last = await host.reply()
    assert host.world.started == ["call"] * 3
    assert len(host.seen("node_retry")) == 2
    assert bill(last.meters) == {"steps": first.meters["steps"] + 1, "tokens": 30}


async def test_the_branch_that_failed_first_is_the_same_after_a_restore(host):
    host.world.hanging, host.world.failing = {"x"}, {"x", "y"}
    document = graph(
        guard("fan", "ask"), fan("x", "y", then=None), job("x"), job("y"), wait("ask"), end("error")
    )
    first = await host.start(document)
    host.world.hanging = set()
    last = await host.reply()
    assert "branch 'y' failed" in last.artifacts["error"]["message"]
    assert host.world.counts == {"x": 1, "y": 1}
    assert bill(last.meters) == {"steps": first.meters["steps"] + 1, "tokens": 20}


async def test_the_terminal_that_won_is_the_same_after_a_restore(host):
    host.world.hanging = {"x"}
    branches = job("x", "x_won"), end("x", node_id="x_won"), job("y", "y_won")
    child = graph(fan("x", "y", then=None), *branches, end("y", node_id="y_won"))
    call = {"id": "call", "type": "subpipeline", "subpipeline_id": "race", "next": "ask"}
    call["artifact_outputs"] = {"y": "y"}
    await host.start(graph(call, wait("ask", "end"), end("y"), subpipelines={"race": child}))
    host.world.hanging = set()
    assert (await host.reply()).artifacts == {"y": "y"}
    assert host.world.counts == {"x": 1, "y": 1}


async def test_an_interrupted_stage_gets_the_answers_it_already_had(host):
    async def answer_the_first(session):
        await until(lambda: session.is_waiting_for("first"))
        await session.input("first", {"text": "one"})
        await until(lambda: session.is_waiting_for("second"))
        await session.flush()

    document = graph(job("talk", "end", stage="DurableInterview"), end("talk"))
    await host.crash(document, (), when=answer_the_first)
    session = await host.restore(takeover=True)
    running = asyncio.create_task(session.run())
    await until(lambda: session.is_waiting_for("second"))
    assert not session.is_waiting_for("first")
    await session.input("second", {"text": "two"})
    assert (await running).artifacts == {"talk": ["one", "two"]}


async def test_an_accepted_answer_survives_a_crash_straight_after(host):
    async def answer(session):
        await until(lambda: session.pending)
        await session.input("reply", {"text": "kept"})

    document = graph(fan("ask", "work"), wait("ask"), job("work"), end("ask"))
    await host.crash(document, {"work"}, when=answer)
    assert (await host.resume(takeover=True)).artifacts == {"ask": "kept"}


async def test_a_crashed_run_needs_a_takeover(host):
    await host.crash(chain(), {"b"})
    assert [run.status for run in await host.store.runs()] == ["running"]
    with pytest.raises(CheckpointConflict, match="take it over"):
        await host.resume()
    assert host.world.started == ["a", "b"]


async def test_a_cancelled_run_is_handed_over_cleanly(host):
    host.world.hanging = {"b"}
    running = asyncio.create_task(host.start(chain()))
    await until(lambda: "b" in host.world.started)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    host.world.hanging = set()
    (run,) = await host.store.runs()
    assert (run.status, run.meters["tokens"]) == ("interrupted", 7 + 10)
    assert bill((await host.resume()).meters) == {"steps": 4, "tokens": 3 * 7 + 10}
