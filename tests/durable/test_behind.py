"""What is behind a stored run never changes, and need not be walked again."""

import json
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from stageflow import (
    BaseStage,
    CheckpointError,
    MemoryStore,
    PipelineValidationError,
    Policy,
    Session,
    StageOutputError,
)
from stageflow.runtime.nodes.compiler import NODES
from stageflow.stages import registry
from stageflow.testing import isolated_stages
from tests.durable import make_logs
from tests.durable.kit import Host, each, end, fan, guard, job, wait
from tests.durable.test_fixtures import LOGS, holding
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


def giving(field, value):
    class Give(BaseStage):
        pure = True

        async def run(self):
            self.set_outputs({field: value})

    Give.__doc__ = f"outputs: {{{field}: int}}"
    return isolated_stages(DurableGive=Give)


def give(id, then):
    return node(id, "stage", then, stage="DurableGive", outputs={"value": id})


APPROVAL = graph(
    give("amount", "if"),
    node("if", "condition", condition="vars.amount > 50", then="ask", else_="end"),
    wait("ask", "more"),
    job("more", "end"),
    end("amount", "ask"),
)


@pytest.mark.parametrize("change", ["its code", "its output's name", "it is removed"])
@pytest.mark.parametrize("stop", ["waiting", "out of steps"])
async def test_a_change_to_a_stage_that_has_run_changes_nothing(host, change, stop):
    with giving("value", 80):
        await host.start(APPROVAL, plan(steps=1 if stop == "out of steps" else 10))
    with giving("renamed" if change == "its output's name" else "value", 20):
        if change == "it is removed":
            registry.unregister_stage("DurableGive")
        await host.resume()
        assert (await host.reply("no")).artifacts == {"amount": 80, "ask": "no"}


@pytest.mark.parametrize("stop", ["failed", "out of tokens"])
async def test_a_plan_need_not_allow_what_is_behind_a_run_that_was_cut_short(host, stop):
    document = graph(
        job("old", "guard", stage="DurableFree"),
        guard("older", "end", "KeyError"),
        job("older", "work", stage="DurableFreeOnce"),
        job("work"),
        end("old", "work"),
    )
    host.world.failing = {"work"}
    with suppress(ConnectionResetError):
        await host.start(document, plan(tokens=100 if stop == "failed" else 0))
    host.world.failing = set()
    with pytest.raises(PipelineValidationError, match="DurableJob"):
        await host.restore(Policy(stages={"DurableFree"}), retry=True, validate=True)
    result = await host.resume(Policy(stages={"DurableJob"}), retry=True, validate=True)
    assert result.artifacts == {"old": "old", "work": "work"}


async def test_a_missing_stage_ahead_is_refused_and_the_run_still_waits(host):
    with giving("value", 1):
        await host.start(graph(guard("ask", "end"), wait("ask", "n"), give("n", None), end("n")))
    with pytest.raises(PipelineValidationError, match="DurableGive"):
        await host.restore()
    with giving("value", 2):
        assert (await host.reply()).artifacts == {"n": 2}


async def test_an_errors_hint_is_the_same_with_and_without_a_store(host):
    class Other(BaseStage):
        async def run(self):
            if self.arguments["value"] == "other":
                self.set_outputs({"other": 1})

    texts = []
    with isolated_stages(DurableOther=Other):
        for name in ("other", "nothing"):
            for each_host in (Host(host.store, name), Host(None)):
                with pytest.raises(StageOutputError) as caught:
                    await each_host.start(graph(job(name, stage="DurableOther")))
                texts.append(str(caught.value))
    assert texts[0] == texts[1] and "set_outputs" not in texts[0]
    assert texts[2] == texts[3] and "set_outputs" in texts[2]


ROW = [
    datetime(2027, 3, 27, 9, tzinfo=ZoneInfo("Europe/Oslo")),
    datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    datetime(2027, 1, 1),
    *(date(2027, 1, 2), time(3, 4, 5), Decimal("1.10"), Decimal("NaN")),
    *(UUID(int=7), ip_address("::1"), memoryview(b"bytes")),
]


async def test_a_database_rows_values_are_the_same_with_and_without_a_store(host):
    plain = Host(None)
    host.options["services"]["make"] = plain.options["services"]["make"] = lambda: ROW
    await host.start(graph(job("row", "ask", stage="DurableMake"), wait("ask", "end"), end("row")))
    expected = await plain.start(graph(job("row", "end", stage="DurableMake"), end("row")))
    assert repr((await host.reply()).artifacts) == repr(expected.artifacts)


async def test_a_time_zone_whose_rules_cannot_be_stored_is_refused(host):
    class Shifting(tzinfo):
        def utcoffset(self, moment):
            return moment and timedelta(hours=moment.month % 2)

    with pytest.raises(CheckpointError, match=r"at.*Shifting.*ZoneInfo"):
        await host.start(graph(end()), variables={"at": datetime(2027, 1, 1, tzinfo=Shifting())})


# Checkpoints.

TURN = wait("ask", "work"), job("work", "ask")
CHILD = {"id": "call", "type": "subpipeline", "subpipeline_id": "s"}
CONVERSATIONS = {
    "on the main road": graph(*TURN),
    "in a try": graph(guard("ask", "end"), *TURN, end()),
    "in a branch": graph(fan("ask", "other"), *TURN, job("other"), end()),
    "in a subpipeline": graph(CHILD, subpipelines={"s": graph(*TURN)}),
    "over a map": graph(
        node("each", "map", items=str([0] * 99), body="ask"), wait("ask", "work"), job("work")
    ),
    "beside a branch that failed": graph(
        fan("bad", "ask", cancel_on_error=False), *TURN, job("bad", value="1 / 0"), end()
    ),
    "after a pass that failed": graph(
        node("each", "map", items=str([0] + [1] * 99), body="if", cancel_on_error=False),
        node("if", "condition", condition="1 / vars.item == 1", then="ask"),
        wait("ask", "work"),
        job("work"),
    ),
}


@pytest.mark.parametrize("where", CONVERSATIONS)
async def test_a_late_answer_reads_no_more_than_an_early_one(host, where):
    await host.start(CONVERSATIONS[where])
    sizes = []
    for _ in range(40):
        result = await host.reply()
        sizes.append(sum(map(len, (await host.store.read_tail("r")).entries)))
    assert max(sizes[30:]) < 1.2 * max(sizes[:10])
    assert host.world.counts["work"] == len(host.seen("wait_completed")) == 40
    assert result.meters["tokens"] == 7 * len(host.world.started)


class Counting(MemoryStore):
    written = 0

    async def append(self, commit):
        self.written += len(commit.data)
        await super().append(commit)


async def bytes_an_answer(document, rows):
    host = Host(Counting())
    await host.start(document, variables={"rows": rows})
    before = host.store.written
    for _ in range(40):
        await host.reply()
    return (host.store.written - before) / 40


@pytest.mark.parametrize("body", ["ask", "guard", "fan", "call"])
async def test_open_questions_are_not_all_written_again_for_each_answer(body):
    around = {"guard": guard("ask", None, then=None), "fan": fan("ask", then=None), "call": CHILD}
    inside = [around[body]] if body in around else []
    child = {"s": graph(wait("ask"))}
    document = graph(
        each("vars.rows", body, "item"), *inside, wait("ask"), end(), subpipelines=child
    )
    many, few = [await bytes_an_answer(document, [0] * count) for count in (200, 50)]
    assert many < 2 * few


@pytest.mark.parametrize("body", ["bad", "fan"])
async def test_held_failures_are_not_all_written_again_for_each_answer(body):
    document = graph(
        node("each", "map", items="vars.rows", body="if", cancel_on_error=False),
        node("if", "condition", condition="vars.item == 0", then=body, else_="ask"),
        wait("ask"),
        fan("bad", then=None, cancel_on_error=False),
        job("bad", "worse"),
        job("worse", value="1 / 0"),
    )
    many, few = [await bytes_an_answer(document, [0] * count + [1] * 41) for count in (100, 25)]
    assert many < 2 * few


def test_walking_back_is_not_billed():
    rows = node("each", "map", "a", items=str(list(range(3000))), body="skip")
    document = graph(rows, node("skip", "condition", condition="true", then=None), job("a"))
    host = Host(MemoryStore())
    first = run_virtual(host.start(document, plan(tokens=0)), tick=1e-4)
    second = run_virtual(host.resume(), tick=1e-4)
    assert second.status == "completed"
    assert first.meters["seconds"] > 1 > 10 * (second.meters["seconds"] - first.meters["seconds"])


async def test_who_answered_outlasts_every_checkpoint(host):
    await host.start(graph(wait("ask", "ask")))
    for name in ("ann", None, "bo", None, None):
        session = await host.restore()
        await session.input("reply", {"text": ""}, by=name)
        await session.run()
    answerers = await Session.stored_answerers(host.store, "r")
    assert [(one["path"], one["by"]) for one in answerers] == [("ask", "ann"), ("ask#3", "bo")]
    for type in ("user_input", "wait_completed"):
        assert [event.payload.get("by") for event in host.seen(type)][:3] == ["ann", None, "bo"]


@pytest.mark.parametrize("ballast", [0, 300_000], ids=["from a checkpoint", "from its record"])
async def test_each_request_shows_what_its_own_road_saw(host, ballast):
    ask = wait("ask", **{"prompt.$": "'Send to ' + vars.item + '?'", "show": ["item", "unset"]})
    copy = {"const": {"value.$": "vars.big + '!'"}}
    big = node(
        "big", "stage", "each", stage="SetValueStage", arguments=copy, outputs={"value": "big"}
    )
    document = graph(big, each("['ann', 'bo']", "ask", "ask"), ask, end())
    result = await host.start(document, variables={"big": "x" * ballast})
    assert (await host.restore()).pending == result.waiting["requests"]
    assert sorted(
        (r["prompt"], r["shown"]["item"], r["shown"]["unset"]) for r in result.waiting["requests"]
    ) == [
        ("Send to ann?", "ann", None),
        ("Send to bo?", "bo", None),
    ]


async def test_what_requests_show_counts_towards_the_runs_size(host):
    document = graph(each(str([0] * 100), "ask", "ask"), wait("ask", show=["big"]), end())
    result = await host.start(document, plan(frame_bytes=2_000), {"big": "x" * 1_800})
    assert result.result["meter"] == "frame_bytes"


# Events are no part of the format.


@pytest.fixture
def talkative_nodes(monkeypatch):
    """Every type of node emits a new event, and its own first one twice."""

    def talk(run):
        async def talkative(self, road, frame, visit):
            road.emit(("var_set", visit, {}, 0))
            if visit.node.type == "condition":
                road.emit(("condition_evaluated", visit, {}, 0))
            onward = await run(self, road, frame, visit)
            road.emit(("var_set", visit, {}, 0))
            return onward

        return talkative

    for cls, run in [(cls, cls.run) for cls in NODES.values()]:
        monkeypatch.setattr(cls, "run", talk(run))


def without_events(ending):
    return {**ending, "events": None}


@pytest.mark.parametrize("release", [True, False], ids=["the release's", "today's"])
async def test_an_event_added_to_every_node_changes_no_stored_run(request, release):
    cases = LOGS if release else await make_logs.main()
    request.getfixturevalue("talkative_nodes")
    for name, case in cases.items():
        ending = await make_logs.finish(await holding(case["log"]))
        assert without_events(ending) == without_events(case["ending"]), name


def test_what_is_recorded_does_not_depend_on_the_machines_load():
    def records(tick):
        host = Host(MemoryStore())
        run_virtual(host.start(make_logs.BEHIND, plan(steps=6)), tick)
        entries = map(json.loads, run_virtual(host.store.read("r")))
        return [record for entry in entries for record in entry["records"]]

    assert records(1e-7) == records(1e-2) != []
