"""Reservations, slots and sizes."""

import asyncio
import json

import pytest

import stageflow
from stageflow import Policy
from tests.runtime.kit import (
    each,
    end,
    fail,
    guard,
    nap,
    paths,
    payloads,
    put,
    run,
    script,
    session,
    stage,
    stopped_by,
)
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


def charging(seconds=0, **meters):
    async def work(stage):
        await asyncio.sleep(seconds)
        stage.charge(**meters)

    return work


def test_a_refusal_in_one_branch_outranks_an_error_in_another():
    fan = node("fan", "parallel", branches=["a", "b"], cancel_on_error=False)
    document = graph(guard("g", "fan", "end"), fan, fail("a"), stage("b", "Unheard"), end())
    running = session(document, Policy(stages={"FailStage"}))
    with pytest.raises(stageflow.PolicyViolationError) as caught:
        run_virtual(running.run())
    assert str(caught.value) == "b: stage 'Unheard' is not allowed by the policy"
    assert (running.meters["steps"], running.failed_node) == (3, "b")


def test_limits_replace_the_policys():
    document = graph(put("a", "x", "1", "b"), put("b", "x", "2"))
    assert stopped_by(run(document, plan(steps=1))) == "steps"
    assert stopped_by(run(document, plan(steps=1), {"limits": stageflow.Limits()})) is None


def test_fractions_add_up_exactly():
    result = run(
        graph(each("m", "a"), script("a", hold=0.1)), plan(tokens=0.3), xs=[1] * 3, a=nap(1)
    )
    assert (result.status, result.meters["tokens"]) == ("completed", 0.3)
    assert payloads(result, "stage_charged") == [{"stage": "RtPaid", "tokens": 0.1}] * 3


def test_a_stage_waits_for_other_holds_and_is_refused_only_by_what_is_spent():
    document = graph(each("m", "a"), script("a", hold=60))
    result = run(document, plan(tokens=100), xs=[1] * 9, a=charging(1, tokens=15))
    assert result.result == {
        "status": "budget_exceeded",
        "meter": "tokens",
        "limit": 100,
        "spent": 105,
    }
    assert result.meters["tokens"] == 45
    assert paths(result, "budget_exceeded") == ["m[3]/a"]


def test_remaining_counts_the_stages_own_hold_and_not_its_neighbours():
    async def look(stage):
        await asyncio.sleep(1)
        before = stage.remaining("tokens")
        stage.charge(tokens=4)
        return [before, stage.remaining("tokens"), stage.remaining("rows")]

    fan = node("fan", "parallel", branches=["a", "b"])
    document = graph(fan, script("a", out="seen", hold=10), script("b", hold=30))
    assert run(document, plan(tokens=100), a=look, b=nap(2)).context.vars["seen"] == [70, 66, None]


def test_a_stage_that_crosses_a_ceiling_and_returns_has_completed():
    document = graph(script("a", "b", out="x"), put("b", "y", "1"))
    result = run(document, plan(rows=1), a=lambda stage: stage.charge(rows=2) or "done")
    assert (stopped_by(result), result.context.vars["x"]) == ("rows", "done")
    assert not result.context.has_var("y")


def test_a_further_charge_is_recorded_and_raises_and_swallowing_it_changes_nothing():
    def spendthrift(stage):
        stage.charge(rows=2)
        with pytest.raises(stageflow.BudgetExceeded):
            stage.charge(rows=5)

    result = run(graph(script("a")), plan(rows=1), a=spendthrift)
    assert (result.result["spent"], result.meters["rows"]) == (2, 7)


@pytest.mark.parametrize(
    "meters", [{"rows": -1}, {"rows": float("nan")}, {"rows": True}, {"steps": 1}]
)
def test_a_bad_charge_is_an_error_and_the_reservation_is_billed(meters):
    running = session(graph(script("a", hold=7)), a=charging(**meters))
    with pytest.raises(stageflow.StageContractError, match=r"^a: charge: "):
        run_virtual(running.run())
    assert running.meters.keys() == {"steps", "tokens", "seconds"}
    assert running.meters["tokens"] == 7


def test_a_charge_after_the_attempt_is_an_error_and_not_a_silent_loss():
    stages = []
    run(graph(script("a")), a=stages.append)
    with pytest.raises(stageflow.StageContractError, match="after the attempt ended"):
        stages[0].charge(rows=1)


def test_a_map_keeps_every_slot_busy_with_no_task_to_spare():
    tasks = []

    async def count(stage):
        tasks.append(len(asyncio.all_tasks()))
        await asyncio.sleep(1)

    result = run(graph(each("m", "a"), script("a")), plan(concurrency=4), xs=[0] * 100, a=count)
    assert result.meters["seconds"] == pytest.approx(25, abs=0.5)
    assert (result.meters["peak_concurrency"], max(tasks)) == (4, 5)


def test_with_no_limit_every_pass_runs_at_once():
    result = run(graph(each("m", "a"), script("a")), xs=[0] * 500, a=nap(10))
    assert result.meters["seconds"] == pytest.approx(10, abs=0.5)
    assert result.meters.keys() == {"steps", "iterations", "seconds"}


def test_a_busy_pass_does_not_starve_its_sibling():
    spin = node("c", "condition", condition="vars.item == 0", then="c", else_="end")
    assert run(graph(each("m", "c"), spin, end(found=1)), xs=[0, 1]).result == {"found": 1}


def test_recursion_meets_the_depth_limit():
    call = node("c", "subpipeline", subpipeline_id="again")
    result = run(graph(call, subpipelines={"again": graph(call)}), plan(depth=3))
    assert (result.result["spent"], result.meters["peak_depth"]) == (4, 3)


def test_frame_bytes_is_the_length_of_the_frames_json():
    document = graph(put("a", "имя", "{'k': [1.5, null, 'я\\n']}", consume=["gone"]))
    result = run(document, plan(frame_bytes=999), gone=1, kept=True)
    text = json.dumps(dict(result.context.vars), ensure_ascii=False, separators=(",", ":"))
    assert result.meters["peak_frame_bytes"] == len(text.encode())


def test_a_write_that_is_too_large_never_shows():
    result = run(graph(script("a", out="x")), plan(frame_bytes=100), a=lambda stage: [0] * 10**5)
    assert stopped_by(result) == "frame_bytes" and not result.context.has_var("x")


def test_a_collected_list_is_refused_as_it_grows():
    document = graph(each("m", "a", mode="sequential", collect=["y"]), put("a", "y", "vars.text"))
    result = run(document, plan(frame_bytes=1000), xs=[0] * 100, text="x" * 200)
    assert (stopped_by(result), result.meters["steps"]) == ("frame_bytes", 6)


def test_waiting_passes_may_not_hold_more_than_64_limits_together():
    document = graph(each("m", "a"), put("a", "y", "vars.text", "w"), node("w", "wait", input="ok"))
    result = run(document, plan(frame_bytes=2000), xs=[0] * 300, text="x" * 600)
    assert (stopped_by(result), result.result["limit"]) == ("frame_bytes", 128_000)


def test_a_chain_of_shared_values_is_refused_quickly():
    double = stage(
        "a", "AppendListStage", "a", vars={"list": "x", "value": "x"}, outputs={"list": "x"}
    )
    assert stopped_by(run(graph(double), plan(frame_bytes=10**9), x=[1])) == "frame_bytes"


def test_an_expression_that_costs_too_much_is_a_budget_stop():
    document = graph(guard("g", "a", "end"), put("a", "n", "vars.xs.all(x, x == 0)"), end())
    assert stopped_by(run(document, plan(expression_cost=100), xs=[0] * 999)) == "expression_cost"
