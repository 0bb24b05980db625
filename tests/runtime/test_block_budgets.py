"""A `try` with a budget of its own."""

import asyncio

import pytest

from stageflow import BlockBudgetExceeded, MemoryStore, Session
from tests.runtime.kit import each, end, guard, paths, retry, run, session, stage, stopped_by
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


def paid(id, hold, next=None, **fields):
    source = {"hold.$": hold} if isinstance(hold, str) else {"hold": hold}
    return stage(id, "RtPaid", next, const=source, vars={"do": "do"}, **fields)


def nothing(stage):
    return asyncio.sleep(0.1)


def test_one_huge_item_cannot_use_up_a_batch():
    document = graph(
        each("each", "try", "end", mode="sequential"),
        guard("try", "a", None, budget={"tokens": 100}, errors=["BlockBudgetExceeded"]),
        paid("a", "vars.item", "b"),
        paid("b", "vars.item"),
        end(),
    )
    result = run(document, plan(tokens=1000), xs=[10, 500, 60, 50], do=nothing)
    assert (result.status, result.meters["tokens"]) == ("completed", 20 + 0 + 60 + 100)
    assert paths(result, "try_caught") == ["each[1]/try", "each[2]/try"]


def test_nothing_inside_the_body_can_catch_it():
    document = graph(
        guard("outer", "inner", "end", "end", budget={"tokens": 5}),
        guard("inner", "fan", None, retry=[retry(3)]),
        node("fan", "parallel", branches=["a", "b"], cancel_on_error=False),
        paid("a", 6, retry=[retry(3)]),
        paid("b", 1, "c"),
        paid("c", 1),
        end("error"),
    )
    result = run(document, do=nothing)
    assert result.artifacts["error"]["type"] == "BlockBudgetExceeded"
    assert (
        "tokens would reach 6, and the budget of 'outer' is 5"
        in result.artifacts["error"]["message"]
    )
    assert (paths(result, "try_caught"), paths(result, "node_retry")) == (["outer"], [])
    assert "tokens" not in result.meters


def test_uncaught_it_is_an_ordinary_error():
    with pytest.raises(BlockBudgetExceeded):
        run(
            graph(guard("try", "a", None, errors=["KeyError"], budget={"tokens": 1}), paid("a", 2)),
            do=nothing,
        )


@pytest.mark.parametrize(
    ("inner", "outer", "limit", "met"),
    [(5, 100, 100, "outer/inner"), (100, 5, 100, "outer"), (5, 5, 100, "outer"), (5, 5, 5, None)],
)
def test_budgets_nest_and_the_outermost_wins(inner, outer, limit, met):
    document = graph(
        guard("outer", "inner", None, budget={"tokens": outer}),
        guard("inner", "a", None, budget={"tokens": inner}),
        paid("a", 3, "b"),
        paid("b", 3),
    )
    result = run(document, plan(tokens=limit), do=nothing)
    assert paths(result, "try_caught") == ([met] if met else [])
    assert (stopped_by(result), result.meters["tokens"]) == (None if met else "tokens", 3)


def test_stages_wait_for_what_their_siblings_only_hold():
    async def cheap(stage):
        seen.append(stage.remaining("tokens"))
        await asyncio.sleep(0.1)
        stage.charge(tokens=1)

    seen = []
    document = graph(
        guard("try", "each", None, budget={"tokens": 14}), each("each", "a"), paid("a", 10)
    )
    result = run(document, xs=[0] * 5, do=cheap)
    assert (paths(result, "try_caught"), seen) == ([], [14, 13, 12, 11, 10])


@pytest.mark.parametrize("awaits", [False, True])
def test_a_charge_past_it_ends_the_body_and_the_handler_is_free_of_it(awaits):
    async def greedy(stage):
        if stage.stage_id == "a":
            stage.charge(tokens=9)
            await asyncio.sleep(60) if awaits else None

    document = graph(
        guard("try", "a", "c", budget={"tokens": 5}), paid("a", 1, "b"), paid("b", 0), paid("c", 7)
    )
    result = run(document, do=greedy)
    assert (paths(result, "stage_completed"), result.meters["tokens"]) == (["try[except]/c"], 16)
    assert result.meters["seconds"] < 1


def test_waiting_buys_no_fresh_budget():
    document = graph(
        guard("try", "a", None, budget={"tokens": "0.35"}),
        stage("a", "RtIdle", "ask", const={"hold": 0.1}),
        node("ask", "wait", "a", input="go"),
    )

    async def converse():
        store = MemoryStore()
        result = await session(document, options={"store": store}).run()
        while result.status == "waiting":
            restored = await Session.restore(store, "run", policy=plan())
            await restored.input("go", {})
            result = await restored.run()
        return result

    assert run_virtual(converse()).meters["tokens"] == 0.3
