"""An answer that would fail the road after its wait goes back to its sender."""

import pytest

from stageflow import PayloadValidationError
from tests.runtime.kit import each, end, play, put, session, stage
from tests.support.graphs import graph, node


def asking(*road):
    ask = node("ask", "wait", road[0]["id"], input="reply", outputs={"x": "x"})
    return session(graph(ask, *road, end("x")), limit=5)


def choose(condition, then="end", id="if"):
    return node(id, "condition", condition=condition, then=then, else_="end")


@pytest.mark.parametrize(
    ("road", "bad", "problem", "good"),
    [
        ([choose("vars.x")], "yes", "must give a bool, not str", True),
        ([put("a", "y", "1", "if"), choose("vars.x > 100")], "ten", "no overload of '>'", 10),
        ([choose("vars.x != null", "b"), choose("!vars.x", id="b")], 1, "b: no overload", None),
        ([stage("a", "IncrementStage", "end", vars={"current": "x"})], "1", "'current'", 1),
        ([each("m", "a", "end", items="vars.x"), put("a", "y", "1")], 1, "must give a list", []),
    ],
)
def test_the_request_stays_open_for_a_better_answer(road, bad, problem, good):
    async def answer(running):
        with pytest.raises(PayloadValidationError, match=problem):
            await running.input("reply", {"x": bad})
        await running.input("reply", {"x": good})

    assert play(asking(*road), answer).artifacts == {"x": good}


@pytest.mark.parametrize(
    "road",
    [
        [put("a", "x", "vars.x == 'yes'", "if"), choose("vars.x")],
        [choose("vars.limit > 9", "b"), choose("vars.x", id="b")],
        [choose("vars.limit > 1 || vars.x")],
    ],
    ids=["converted first", "on a road not taken", "decided by another variable"],
)
def test_an_answer_that_the_run_can_use_is_taken(road):
    result = play(asking(*road), lambda running: running.input("reply", {"x": "yes"}))
    assert result.status == "completed"
