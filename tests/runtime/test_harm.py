"""What neither a graph nor a careless stage can do to its host."""

import asyncio
import itertools
import logging
import sys
import time
from uuid import UUID

import pytest

from stageflow import BudgetExceeded, EventSpec, Policy, StepDebugger, Tenant, register_stage
from stageflow.metering.share import Share
from tests.runtime.kit import (
    Script,
    each,
    end,
    guard,
    paths,
    play,
    put,
    run,
    script,
    session,
    stage,
    stopped_by,
)
from tests.support.graphs import graph, node, plan

KEY = "sk-host-0123456789"
SECRETS = {"secrets": {"KEY": KEY}}


def doubling(steps, then="end"):
    names = [*(f"s{n}" for n in range(steps)), then]
    variables, outputs = {"list": "x", "value": "x"}, {"list": "x"}
    return [
        stage(id, "AppendListStage", next, vars=variables, outputs=outputs)
        for id, next in itertools.pairwise(names)
    ]


@pytest.mark.parametrize("limits", [{"steps": 100}, {"concurrency": 1}, {"frame_bytes": 10**12}])
def test_under_any_limits_a_graph_cannot_build_without_bound(limits):
    result = run(graph(*doubling(60), end("x")), plan(**limits), x=[1])
    assert (stopped_by(result), result.meters["steps"]) == ("frame_bytes", 19)


def test_nor_can_its_passes_together_or_an_event():
    wide = put("a", "copy", "vars.text + '🌍' + string(vars.item)", "nap")
    nap = stage("nap", "SleepStage", const={"seconds": 1})
    result = run(
        graph(each("each", "a"), wide, nap),
        plan(steps=10**6),
        xs=[*range(60)],
        text="x" * 3_000_000,
    )
    assert stopped_by(result) == "frame_bytes"
    log = stage("log", "LogStage", vars=dict.fromkeys("abcdefgh", "x"))
    assert (
        stopped_by(run(graph(*doubling(17, "log"), log), plan(steps=100), x=[1])) == "frame_bytes"
    )


def test_what_the_host_gives_is_not_held_against_the_graph():
    document = graph(each("each", "make", collect=["page"]), script("make", out="page"))
    result = run(document, plan(steps=100), xs=[*range(6)], make=lambda _: "x" * 30_000_000)
    assert result.status == "completed"
    assert (
        run(graph(put("a", "y", "vars.x")), plan(steps=1), x="x" * 120_000_000).status
        == "completed"
    )


@pytest.mark.parametrize("echo", [lambda text: text, str.upper, lambda text: [text, text]])
def test_a_stage_that_hands_back_the_graphs_own_text_earns_it_no_room(echo):
    ask = stage("echo", "RtScript", out="page", vars={"do": "do", "text": "text"})
    document = graph(each("each", "echo", collect=["page"]), ask)
    frame = {"xs": [*range(200)], "text": "x" * 1_000_000}
    result = run(document, plan(steps=999), do=lambda s: echo(s.arguments["text"]), **frame)
    assert stopped_by(result) == "frame_bytes"


def test_a_host_with_no_limits_has_nothing_measured():
    assert run(graph(*doubling(40), end()), Policy(), x=[1]).status == "completed"


LONG_KEY = "sk-host/" + "0123456789" * 10
UUID_KEY = "12345678-1234-5678-1234-567812345678"


@register_stage("RtStrict")
class Strict(Script):
    """outputs: {value: "string | map<int>", mode: {enum: [a, b]}}"""

    allowed_events = (EventSpec("said", payload_schema={"by": dict[str, int]}),)

    async def run(self):
        self.set_outputs({"value": "", "mode": "a"})
        self.arguments["do"](self)


@pytest.mark.parametrize(
    "quote",
    [
        lambda stage: stage.set_outputs({"mode": f"Incorrect key: {LONG_KEY}"}),
        lambda stage: stage.set_outputs({"value": {LONG_KEY: "not an int"}}),
        lambda stage: stage.set_outputs({LONG_KEY: 1}),
        lambda stage: stage.set_outputs({"value": LONG_KEY.replace("/", "\\/")}),
        lambda stage: stage.set_outputs({"value": UUID(UUID_KEY)}),
        lambda stage: stage.emit("said", {"by": {LONG_KEY: "not an int"}}),
    ],
)
def test_no_refusal_or_other_spelling_shows_a_part_of_a_secret(quote):
    document = graph(guard("guard", "quote", None), script("quote", out="reply", name="RtStrict"))
    secrets = {"long": LONG_KEY, "uuid": UUID_KEY}
    seen = str(run(document, options={"secrets": secrets}, quote=quote).to_dict())
    assert "***" in seen
    assert "12345678" not in seen


@pytest.mark.parametrize("name", ["RtScript", "RtThreaded"])
def test_a_secret_in_an_output_never_enters_the_frame(name):
    def quote(stage):
        key = stage.secret("KEY")
        return {"body": [f"Incorrect key: {key}"], key: key.encode()}

    document = graph(script("quote", out="reply", name=name))
    result = asyncio.run(session(document, options=SECRETS, quote=quote).run())
    assert result.context.vars["reply"] == {"body": ["Incorrect key: ***"], "***": b"***"}


@pytest.mark.parametrize("pin", ["4821", "004821", "98765432109876543210", "48.2137"])
def test_nor_does_one_that_a_stage_has_read_as_a_number(pin):
    def read(stage):
        number = (float if "." in pin else int)(stage.secret("PIN"))
        return {"pin": number, number: [float(number)], "count": 1, "is_set": True}

    secrets = {"secrets": {"PIN": pin, "RETRIES": "1"}}
    result = run(graph(script("read", out="reply")), options=secrets, read=read)
    assert result.context.vars["reply"] == {
        "pin": "***",
        "***": ["***"],
        "count": 1,
        "is_set": True,
    }


def test_a_graphs_own_count_may_pass_a_secret_number():
    document = graph(stage("add", "IncrementStage", out="n", const={"current": 4820}))
    assert run(document, options={"secrets": {"PIN": "4821"}}).context.vars["n"] == 4821


def test_nor_does_one_in_the_start_an_answer_or_an_edit():
    async def meddle(running):
        debugger.set_vars({"edited": [KEY]})
        await running.input("go", {"text": f"is it {KEY}?"})

    debugger = StepDebugger()
    document = graph(node("ask", "wait", "end", input="go", outputs={"text": "said"}), end())
    result = play(session(document, options={**SECRETS, "debugger": debugger}, given=KEY), meddle)
    assert result.context.vars == {"given": "***", "said": "is it ***?", "edited": ["***"]}


async def exit_later(stage):
    await asyncio.sleep(0)
    sys.exit(2)


@pytest.mark.parametrize(
    ("name", "do"),
    [
        ("RtScript", lambda _: sys.exit(2)),
        ("RtScript", exit_later),
        ("RtThreaded", lambda _: sys.exit(2)),
    ],
)
def test_sys_exit_fails_that_attempt_and_nothing_else(name, do):
    document = graph(guard("try", "quit", None, "end"), script("quit", name=name), end("error"))
    result = asyncio.run(session(document, quit=do).run())
    assert result.artifacts["error"]["message"] == "quit: the stage called sys.exit(2)"


@pytest.mark.parametrize("awaits_first", [False, True])
def test_a_stage_that_blocks_the_loop_is_named_once_with_its_tenant(caplog, awaits_first):
    async def block(stage):
        await asyncio.sleep(0) if awaits_first else None
        time.sleep(0.12)

    document = graph(each("each", "block", mode="sequential"), script("block"))
    running = session(document, options={"tenant": Tenant("acme")}, xs=[1, 2], block=block)
    with caplog.at_level(logging.WARNING, "stageflow"):
        asyncio.run(running.run())
    (line,) = caplog.messages
    assert "of tenant 'acme': stage 'RtScript' at 'each[0]/block' blocked the event loop" in line
    assert list(running.blocking_stages) == ["RtScript"]


def test_a_stage_reads_its_tenant_and_the_budget():
    def look(stage):
        budget = stage.session.budget
        return [
            stage.tenant.plan,
            budget.remaining("tokens"),
            budget.remaining("pages"),
            budget.report()["steps"],
        ]

    options = {"tenant": Tenant("acme", "pro")}
    result = run(graph(script("look", out="seen", hold=3)), plan(tokens=10), options, look=look)
    assert result.context.vars["seen"] == ["pro", 7, None, 1]


class Rationed(Share):
    """Grants steps three at a time, up to ten."""

    bills_waiting = False

    def __init__(self):
        self.bytes = []

    async def allow(self, meter, total):
        await asyncio.sleep(5)
        if meter == "steps" and total > 10:
            raise BudgetExceeded(meter, 10, total, "month")
        return min(total + 2, 10) if meter == "steps" else total

    def add_bytes(self, change):
        self.bytes.append(change)


def test_a_share_rations_steps_across_lanes_and_hears_of_every_byte():
    share = Rationed()
    document = graph(
        each("each", "a"), put("a", "copy", "vars.text + '!'", "b"), put("b", "n", "1")
    )
    result = run(document, plan(), {"share": share}, xs=[0] * 20, text="x" * 1_000_000)
    assert (result.result["scope"], result.meters["steps"]) == ("month", 10)
    assert result.meters["seconds"] < 1
    assert max(share.bytes) >= 750_000 and sum(share.bytes) == 0
    assert len(paths(result, "stage_completed")) == 9
