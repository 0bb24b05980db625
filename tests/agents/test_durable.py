"""Stored agents: approvals, crashes, and a failed run that goes on."""

import asyncio
import json

import pytest

from stageflow import (
    MemoryStore,
    PayloadValidationError,
    PipelineValidationError,
    Policy,
    PolicyViolationError,
)
from stageflow.llm import LlmUnavailable
from tests.agents.kit import MAIL, VARIABLES, agent, refund
from tests.durable.kit import Host
from tests.support.agents import ScriptedModel, call
from tests.support.forking import Fork

GUARDED = {**MAIL, "approval": True}
LOOK = call("look_up", query="a")


def host_of(model, store=None):
    host = Host(store or MemoryStore())
    host.options["services"] |= model.services
    return host


async def answer(host, request, payload):
    session = await host.restore()
    await session.input(request["input"], payload, request["id"])
    return await session.run()


async def test_each_call_is_a_question_of_its_own_and_a_no_goes_back_to_the_model(store):
    mails = [call("mail", subject="Hi"), call("mail", subject="Bye"), call("mail", subject=5)]
    model = ScriptedModel([LOOK, *mails], "Done")
    host = host_of(model, store)
    result = await host.start(agent("look_up", GUARDED), variables=VARIABLES)
    first, second = result.waiting["requests"]
    assert (first["node"], first["path"]) == ("help", "help/turn[1]/mail.approval")
    assert first["shown"] == {"subject": "Hi", "to": "ann@example.com"}
    assert (first["input"], first["payload_schema"]) == ("approval", {"approved": "bool"})
    assert host.world.started == ["a"]

    for payload in ({"approved": "yes"}, {"approved": 1}, {}, True):
        with pytest.raises(PayloadValidationError, match="approved"):
            await answer(host, first, payload)
    assert (await answer(host, second, {"approved": False})).waiting["requests"] == [first]
    result = await answer(host, first, {"approved": True})

    assert host.world.started == ["a", "ann@example.com: Hi"]
    looked, sent, declined, unfit = model.results()
    assert (looked, sent) == ({"result": "A"}, {})
    assert "declined" in declined["error"] and "expected string" in unfit["error"]
    assert (len(model.requests), result.meters["llm_calls"], result.meters["mails"]) == (2, 2, 1)


async def test_an_approved_subpipeline_may_wait_and_is_not_asked_about_again():
    wait = {"id": "ask", "type": "wait", "input": "reply", "next": "look"}
    tool = {"subpipeline": "refund", "approval": True}
    model = ScriptedModel([call("refund", order="o1")], [call("refund", order="o2")], "Done")
    host, asked = host_of(model), []
    result = await host.start(agent(tool, subpipelines=refund(wait)))
    while result.status == "waiting":
        [request] = result.waiting["requests"]
        asked.append(request["input"])
        result = await answer(host, request, {"approved": True})
    assert (asked, host.world.started) == (["approval", "reply"] * 2, ["o1", "o2"])
    assert (len(model.requests), result.artifacts["answer"]) == (3, "Done")


async def test_a_budget_counts_what_was_spent_before_a_wait():
    host = host_of(ScriptedModel([LOOK, call("mail", subject="Hi")]))
    document = agent("look_up", GUARDED, budget={"lookups": 2}, on_limit="hand_over")
    result = await host.start(document, variables=VARIABLES)
    while result.status == "waiting":
        result = await answer(host, result.waiting["requests"][0], {"approved": True})
    assert (result.result, result.meters["lookups"]) == ({"end": "hand_over"}, 2)


async def test_a_failed_run_goes_on_from_the_turn_that_failed():
    statuses = [500]
    model = ScriptedModel([LOOK], lambda _: statuses.pop() if statuses else "Done")
    host = host_of(model)
    with pytest.raises(LlmUnavailable):
        await host.start(agent("look_up"))
    result = await host.resume(retry=True)
    assert (result.artifacts["answer"], host.world.started) == ("Done", ["a"])
    assert len(model.requests) == 3


async def test_a_waiting_agent_cannot_go_on_under_a_plan_that_lacks_one_of_its_tools():
    host = host_of(ScriptedModel([call("mail", subject="Hi")], [LOOK]))
    await host.start(agent("look_up", GUARDED), variables=VARIABLES)
    narrow = Policy({"ChatStage", "mail"})
    with pytest.raises(PipelineValidationError, match="'look_up' is not allowed"):
        await host.resume(narrow, validate=True)
    session = await host.restore(narrow)
    await session.input("approval", {"approved": True})
    with pytest.raises(PolicyViolationError, match="'look_up' is not allowed"):
        await session.run()
    assert host.world.started == ["ann@example.com: Hi"]


def spawn(*arguments):
    return Fork("-m", "tests.agents.owner", *arguments)


def told_by(process):
    with process:
        process.stdin.close()
        lines = [json.loads(line) for line in process.stdout]
    return {line["started"]: line["key"] for line in lines if "started" in line}, lines


async def test_kill_9_in_a_turn_with_three_tools_and_an_approval_from_another_process(
    database_url, sql_store
):
    async def is_in_the_middle():
        log = "".join(await sql_store.read("r"))
        return '"QUICK"' in log and '"request"' in log

    with spawn(database_url, "start", "slow") as first:
        try:
            started = [json.loads(first.stdout.readline()) for _ in range(3)]
            while not await is_in_the_middle():
                await asyncio.sleep(0.01)
        finally:
            first.kill()
    keys = {line["started"]: line["key"] for line in started}
    assert keys.keys() == {"turn 1", "quick", "slow"}

    again, (*_, end) = told_by(spawn(database_url, "takeover"))
    assert (again, end["ended"]) == ({"slow": keys["slow"]}, "waiting")
    last, (*_, end) = told_by(spawn(database_url, "approve"))
    assert ([*last], end["ended"]) == (["ann@example.com: Hi", "turn 2"], "completed")

    results = [said["content"] for said in end["artifacts"]["said"] if said["role"] == "tool"]
    assert results == ['{"result":"QUICK"}', '{"result":"SLOW"}', "{}"]
    # The call that was in flight costs its reservation, and then its repeat.
    bill = {"llm_calls": 2, "tokens": 84, "lookups": 3, "mails": 1, "steps": 8}
    assert bill.items() <= end["meters"].items()
