"""Small graphs that try to buy time or memory that their plan does not count."""

import asyncio
import gc
import json
import weakref

import pytest

from stageflow import BranchError, PayloadValidationError, TypeCheckError
from stageflow.metering.share import Share
from tests.runtime.kit import (
    each,
    end,
    fail,
    guard,
    nap,
    play,
    put,
    retry,
    run,
    script,
    session,
    stage,
    stopped_by,
)
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual

ROWS = [[index] for index in range(20_000)]
TYPED = {"y": "list<list<int>>"}
FRESH_TEXT = "vars.text + string(vars.item)"


class Baggage:
    """Something that a failed stage had in hand."""


def wait(id, **fields):
    return node(id, "wait", input="answer", **fields)


def run_slowly(running):
    """Each look at the clock takes a millisecond, so work that looks is cut off early."""
    return run_virtual(running.run(), tick=0.001)


@pytest.mark.parametrize(
    "document",
    [
        graph(end(), variables={"rows": TYPED["y"]}),
        graph(put("a", "y", "vars.rows"), variables=TYPED),
        graph(node("e", "terminal", expose={"rows": "y"}), variables=TYPED),
        graph(each("m", "end", items="[vars.rows]", item_var="y"), end(), variables=TYPED),
        graph(
            node("call", "subpipeline", subpipeline_id="child", inputs={"y": "rows"}),
            subpipelines={"child": graph(end(), variables=TYPED)},
        ),
    ],
)
def test_the_deadline_interrupts_a_type_check(document):
    rows = [*ROWS, "the mismatch comes last"]
    with pytest.raises(TypeCheckError):
        run(document, rows=rows)
    assert stopped_by(run_slowly(session(document, plan(seconds=0.06), rows=rows))) == "seconds"


def test_branches_with_no_node_still_give_way(monkeypatch):
    turns = []

    async def give_way(self):
        turns.append(None)
        await asyncio.sleep(0)

    monkeypatch.setattr(Share, "give_way", give_way)
    branches = [{"id": f"b{index}", "entry": "end"} for index in range(500)]
    run_slowly(session(graph(node("fan", "parallel", "end", branches=branches), end())))
    assert len(turns) > 100


def test_refused_answers_are_busy_time():
    async def insist(running):
        for _ in range(10_000):
            if running.pending:
                with pytest.raises(PayloadValidationError):
                    await running.input("answer", {})
                await asyncio.sleep(0)
        running.stop()

    document = graph(wait("w", outputs={"x.$": "1 / 0"}))
    assert stopped_by(play(session(document, plan(seconds=0.005)), insist)) == "seconds"


def test_trying_an_answer_out_costs_no_more_than_one_evaluation():
    outputs = {f"v{index}.$": "vars.xs.all(x, x >= 0)" for index in range(50)}
    document = graph(wait("w", outputs={**outputs, "last.$": "1 / 0"}))
    running = session(document, plan(expression_cost=20_000), xs=list(range(500)))
    with pytest.raises(RuntimeError, match=r"outputs\.last"):  # met by the run, which can yield
        play(running, lambda running: running.input("answer", {}))


def test_a_flood_of_early_answers_meets_the_deadline(caplog):
    async def main():
        running = session(graph(wait("w", outputs={"x": "x"})), plan(seconds=1.5))
        for _ in range(1000):
            await running.input("answer", "not an object")
        return await running.run(), running.pending

    result, pending = run_virtual(main(), tick=0.001)
    assert (stopped_by(result), pending) == ("seconds", [])
    assert 0 < caplog.text.count("dropped an early answer") < 500


@pytest.mark.parametrize(
    "body",
    [
        [stage("body", "RtScript", const={"extra.$": FRESH_TEXT}, vars={"do": "nap"})],
        [
            node("body", "parallel", branches=["f", "nap"], cancel_on_error=False),
            stage("f", "FailStage", const={"message.$": FRESH_TEXT}),
            script("nap"),
        ],
        [
            put("body", "y", FRESH_TEXT, "t"),
            guard("t", "drop", None, retry=[retry(2)]),
            put("drop", "y", "0", "nap"),
            script("nap"),
        ],
    ],
    ids=["arguments in flight", "failures kept", "frames kept for a retry"],
)
def test_what_waiting_passes_hold_is_live(body):
    document = graph(each("m", "body"), *body)
    frame = {"text": "x" * 4000, "nap": nap(5)}
    assert stopped_by(run(document, plan(frame_bytes=10_000), xs=[0] * 400, **frame))
    # Ten rounds of 40 fit, so each round gives back what it held.
    document = graph(
        each("rounds", "shield", items="vars.rounds", mode="sequential"),
        guard("shield", "m", None),
        *document["nodes"],
    )
    result = run(document, plan(frame_bytes=10_000), rounds=[0] * 10, xs=[0] * 40, **frame)
    assert result.status == "completed"


@pytest.mark.parametrize(
    "body",
    [
        [script("body", retry=[retry(2, interval=5)])],
        [
            node("fan", "parallel", branches=["body", "nap"], cancel_on_error=False),
            script("body"),
            script("nap"),
        ],
    ],
    ids=["retry", "sibling"],
)
def test_failures_that_wait_do_not_keep_their_stages_values(body):
    held = weakref.WeakSet()

    def fail_with_baggage(stage):
        held.add(baggage := Baggage())
        raise ValueError(type(baggage).__name__)

    async def count(running):
        gc.collect()
        assert len(held) <= 1
        running.stop()

    document = graph(each("m", body[0]["id"]), *body)
    frame = {"xs": [0] * 20, "body": fail_with_baggage, "nap": nap(5)}
    assert play(session(document, plan(frame_bytes=10_000), **frame), count).status == "stopped"


def test_nested_branches_do_not_multiply_a_long_error():
    fans = [node(f"n{level}", "parallel", branches=[f"n{level + 1}"]) for level in range(20)]
    with pytest.raises(BranchError) as caught:
        run(graph(*fans, fail("n20", "x" * 1_000_000)))
    assert len(str(caught.value)) < 11_000


def test_nested_branches_open_no_faster_than_steps_are_paid():
    def fan(level):
        branches = [{"id": f"b{index}", "entry": f"n{level + 1}"} for index in range(200)]
        return node(f"n{level}", "parallel", branches=branches)

    opened = set()
    options = {"event_handler": lambda event: opened.update(asyncio.all_tasks())}
    result = run(graph(fan(0), fan(1), fan(2), wait("n3")), plan(steps=300), options)
    assert stopped_by(result) == "steps"
    assert 200 < len(opened) < 3000


@pytest.mark.parametrize("key", ["a{}", "a{}.$"])
def test_many_arguments_cannot_multiply_one_variable(key):
    def naming_it(times):
        source = "vars.rows" if key.endswith("$") else "rows"
        names = {key.format(index): source for index in range(times)}
        document = graph(stage("a", "RtScript", vars={"do": "do", **names}))
        return run(document, plan(frame_bytes=200_000), rows=ROWS, do=copies.append)

    copies = []
    result = naming_it(300)
    assert (stopped_by(result), result.result["limit"], copies) == ("frame_bytes", 1_600_000, [])
    assert naming_it(10).status == "completed"


def test_a_history_weighs_payloads_that_the_document_makes_long():
    cases = [{"when": "true" + " " * 90_000, "next": "pick"}]
    history = run(graph(node("pick", "switch", cases=cases)), plan(steps=500)).history
    assert history.dropped
    assert len(json.dumps([event.to_dict() for event in history])) < 9_000_000


def test_a_typed_list_is_not_checked_again_as_it_grows():
    grow = stage("a", "AppendListStage", "a", const={"value": [1]}, vars={"list": "y"})
    document = graph({**grow, "outputs": {"list": "y"}}, variables=TYPED)
    # A whole check looks at the clock 40 times, so 100 of them would take four seconds.
    result = run_slowly(session(document, plan(steps=100, seconds=2), y=ROWS))
    assert stopped_by(result) == "steps"


@pytest.mark.parametrize(
    ("declared", "problem"),
    [("list<int>", r"y\[2\]: expected int"), ("list<int> | list<string>", "expected")],
)
def test_a_list_that_fitted_is_refused_once_it_grows_wrong(declared, problem):
    grow = stage("a", "AppendListStage", const={"value": "x"}, vars={"list": "y"})
    with pytest.raises(TypeCheckError, match=problem):
        run(graph({**grow, "outputs": {"list": "y"}}, variables={"y": declared}), y=[1, 2])


@pytest.mark.parametrize(
    "branch",
    [
        stage("a", "LogStage", const={f"a{index}.$": "vars.text + '!'" for index in range(9)}),
        stage("a", "CopyValueStage", const={"value.$": "vars.text + '!'"}),
        stage("a", "CopyValueStage", outputs={"y.$": "[[1]]", "z.$": "vars.text + '!'"}),
    ],
)
def test_what_a_branch_holds_while_it_yields_is_live(branch):
    fan = node("fan", "parallel", branches=[{"id": f"b{n}", "entry": "a"} for n in range(300)])
    branch = {**branch, "consume": ["y", "z"]}  # so that nothing is ever written
    document = graph(fan, branch, variables=TYPED)
    running = session(document, plan(frame_bytes=10_000), text="x" * 8000)
    result = run_virtual(running.run(), tick=0.003)  # each look at the clock ends a slice
    assert (stopped_by(result), result.result["limit"]) == ("frame_bytes", 640_000)
