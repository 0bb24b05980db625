"""Waiting for people, in memory."""

import asyncio

import pytest

import stageflow
from stageflow import BaseStage, InputSpec, register_stage
from tests.runtime.kit import (
    each,
    end,
    fail,
    guard,
    nap,
    paths,
    play,
    run,
    script,
    session,
    stage,
    stopped_by,
)
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


@register_stage("RtAsk")
class Ask(BaseStage):
    timeout = 1
    allowed_inputs = (InputSpec("reply", payload_schema={"text": str}),)

    async def run(self):
        answer = await self.wait_input(self.arguments.get("type", "reply"), timeout=500)
        self.set_outputs({"value": answer and answer["payload"]["text"]})


def wait(id="w", next=None, **fields):
    return node(id, "wait", next, **{"input": "reply", "outputs": {"text": "said"}, **fields})


@pytest.mark.parametrize("asker", [wait(), stage("w", "RtAsk", out="said")], ids=["node", "stage"])
def test_each_pass_has_its_own_request_and_holds_no_slot_or_clock(asker):
    async def director(running):
        await asyncio.sleep(100)
        assert [request["path"] for request in running.pending] == ["m[0]/w", "m[1]/w", "m[2]/w"]
        await running.input("reply", {"text": "last"}, running.pending[2]["id"])
        await running.input("reply", {"text": "first"})
        await running.input("reply", {"text": "second"})
        assert not running.is_waiting_for("reply")

    running = session(
        graph(each("m", "w", collect=["said"]), asker), plan(seconds=1, concurrency=1), xs=[0] * 3
    )
    result = play(running, director)
    assert result.context.vars["said"] == ["first", "second", "last"]


@pytest.mark.parametrize("payload", [{}, {"text": 1}, "text", None])
@pytest.mark.parametrize("asker", [wait(), stage("w", "RtAsk", out="said")], ids=["node", "stage"])
def test_a_bad_answer_goes_back_to_its_sender(asker, payload):
    async def director(running):
        with pytest.raises(stageflow.PayloadValidationError):
            await running.input("reply", payload)
        await running.input("reply", {"text": "good"})

    result = play(session(graph(asker, variables={"said": "string?"})), director)
    assert result.context.vars == {"said": "good"}


def test_an_answer_that_an_output_expression_cannot_use_is_refused():
    async def director(running):
        with pytest.raises(stageflow.PayloadValidationError, match=r"w\.outputs\.total"):
            await running.input("reply", {"n": "one"})
        await running.input("reply", {"n": 1})

    document = graph(wait(outputs={"total.$": "vars.total + output.n"}))
    assert play(session(document, total=2), director).context.vars == {"total": 3}


def test_an_unknown_request_is_an_error():
    async def director(running):
        with pytest.raises(LookupError, match="no open request 'zz'"):
            await running.input("reply", {"text": "x"}, "zz")
        running.stop()

    running = session(graph(wait()))
    assert play(running, director).status == "stopped" and running.pending == []


def test_early_answers_are_kept_for_the_next_requests_up_to_a_thousand():
    async def answer_first():
        running = session(graph(wait()))
        for number in range(1000):
            await running.input("reply", {"text": number})
        with pytest.raises(stageflow.StageFlowError, match="1000 answers"):
            await running.input("reply", {"text": "one more"})
        return await running.run()

    assert run_virtual(answer_first()).context.vars == {"said": 0}


def test_a_wait_takes_its_timeout_road():
    result = run(graph(wait(timeout="7d", on_timeout="end"), end(late=True)), plan(seconds=1))
    assert result.result == {"late": True} and paths(result, "wait_timed_out") == ["w"]


def test_a_stages_question_times_out_as_none():
    result = run(graph(stage("a", "RtAsk", out="said")))
    assert result.context.vars == {"said": None} and paths(result, "input_timeout") == ["a"]


def test_a_stage_may_wait_again_for_a_question_that_it_gave_up_on():
    async def impatient(stage):
        question = stage.start_wait_input("reply")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stage.finish_wait_input("reply", question, 2), 1)
        return (await stage.finish_wait_input("reply", question))["payload"]

    async def director(running):
        await asyncio.sleep(10)
        (request,) = running.pending
        await running.input("reply", "late", request["id"])

    running = session(graph(script("a", out="said")), a=impatient)
    assert play(running, director).context.vars["said"] == "late"


def test_a_task_that_outlives_its_stage_cannot_stop_the_clock_by_waiting():
    tasks = []

    def leave(stage):
        waiting = stage.finish_wait_input("reply", stage.start_wait_input("reply"))
        tasks.append(asyncio.ensure_future(waiting))

    document = graph(script("a", "b"), script("b"))
    assert stopped_by(run(document, plan(seconds=1), a=leave, b=nap(5))) == "seconds"
    assert isinstance(tasks[0].exception(), stageflow.StageContractError)


def test_a_stage_asks_only_what_it_declared():
    with pytest.raises(stageflow.StageContractError, match="'other' is not in allowed_inputs"):
        run(graph(stage("a", "RtAsk", const={"type": "other"})))


def test_waiting_for_the_hold_of_a_stage_that_waits_is_not_busy_time():
    def ask(stage):
        return stage.wait_input("reply", timeout=100)

    document = graph(each("m", "a"), script("a", hold=6))
    running = session(document, plan(tokens=10, seconds=1), xs=[0, 0], a=ask)
    assert stopped_by(run_virtual(running.run())) == "tokens"


def test_a_cancelled_branch_withdraws_its_request():
    fan = node("fan", "parallel", branches=["w", "a"])
    document = graph(
        guard("g", "fan", "look"), fan, wait(), fail("a"), script("look", out="pending")
    )
    assert run(document, look=lambda stage: stage.session.pending).context.vars["pending"] == []


def test_short_passes_ask_in_item_order_wherever_the_runs_slice_ends():
    document = graph(script("burn", "m"), each("m", "w"), wait())

    async def order(ticks):
        def burn(stage):
            for _ in range(ticks):
                asyncio.get_running_loop().time()

        running = session(document, xs=[0] * 20, burn=burn)
        task = asyncio.ensure_future(running.run())
        await asyncio.sleep(1)
        asked = [request["path"] for request in running.pending]
        running.stop()
        await task
        return asked

    for ticks in range(0, 200, 3):
        assert run_virtual(order(ticks), tick=1e-5) == [f"m[{i}]/w" for i in range(20)]


def test_an_answer_too_deep_for_its_event_is_refused_before_it_is_taken():
    payload = []
    for _ in range(199):
        payload = [payload]
    running = session(graph(node("w", "wait", input="go")))

    async def director(running):
        with pytest.raises(stageflow.PayloadValidationError, match="200 levels"):
            await running.input("go", payload)
        await running.input("go", payload[0])

    assert play(running, director).status == "completed"
