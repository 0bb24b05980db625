"""What is written, and what happens when it cannot be."""

import asyncio
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

from stageflow import BaseStage, MemoryStore, SQLiteStore, SQLStore, register_stage
from stageflow.exceptions import CheckpointError, PayloadValidationError
from stageflow.testing import isolated_stages
from tests.durable.kit import Host, Link, each, end, fan, guard, job, until, wait
from tests.support.database_faults import execute, full_disk, locked
from tests.support.graphs import graph, node
from tests.support.virtual_time import run_virtual

MAKE = graph(
    job("made", "ask", stage="DurableMake"), wait("ask", "end"), end("made", "given", "ask")
)
AWKWARD = {
    "text": "Ж \0 \ud800 \U0001f600",
    "numbers": [2**70, -0.0, 1.0, 1e-320, float("inf"), True, None, 10**5000],
    "bytes": b"\x00\xff",
    "times": [
        datetime(2030, 1, 2, 3, 4, 5, 6, UTC),
        datetime(2030, 1, 2, tzinfo=timezone(timedelta(hours=3))),
        timedelta(days=-100_000, microseconds=1),
    ],
    "keys": {1: "int", "1": "text", False: "bool"},
    "like tags": [{"$": "bytes"}, {"$bytes": "AA=="}, {"$type": "x", "value": 1}, ["$", 1]],
}


def shape(value):
    """Equal only for values of the very same types and order."""
    if isinstance(value, dict):
        return "dict", [(shape(key), shape(member)) for key, member in value.items()]
    if isinstance(value, list):
        return "list", [shape(member) for member in value]
    return type(value), value if isinstance(value, int) else repr(value)


async def test_values_come_back_exactly_from_records_that_are_json(host):
    value = {**AWKWARD, "nan": float("nan")}
    host.options["services"]["make"] = lambda: value
    document = graph(
        *MAKE["nodes"][:1], wait("ask", "again"), wait("again", "end"), MAKE["nodes"][2]
    )
    await host.start(document, variables={"given": value})
    await host.reply(value)
    result = await host.reply()
    assert shape(result.artifacts) == shape({"made": value, "given": value, "ask": value})
    for record in filter(None, await host.store.read("r")):
        assert record.isascii()
        json.loads(record, parse_constant=pytest.fail)


async def test_an_output_that_cannot_be_stored_is_an_error_naming_the_variable(host):
    host.options["services"]["make"] = lambda: {"inner": [object()]}
    with pytest.raises(CheckpointError, match=r"made.*object"):
        await host.start(MAKE)


async def test_a_starting_value_that_cannot_be_stored_is_refused_before_any_stage(host):
    with pytest.raises(CheckpointError, match=r"given.*object"):
        await host.start(graph(job("a")), variables={"given": object()})
    assert (host.world.started, await host.store.runs()) == ([], [])


async def test_a_secret_in_an_error_is_not_stored(host):
    def leak():
        raise RuntimeError("bad key hunter2-hunter2")

    host.options["services"]["make"] = leak
    document = graph(guard("made", "ask"), job("made", stage="DurableMake"), wait("ask"), end())
    await host.start(document, secrets={"KEY": "hunter2-hunter2"})
    stored = "".join(await host.store.read("r"))
    assert "bad key" in stored and "hunter2" not in stored


class Counting(MemoryStore):
    written = 0
    """The bytes of all entries but the first, replaced ones included."""

    async def append(self, commit):
        self.written += len(commit.data) if commit.sequence else 0
        await super().append(commit)


def log_of(document, **options):
    """What a run writes. How its records fall into commits depends on time, so that is virtual."""
    host = Host(MemoryStore())
    run_virtual(host.start(document, **options))
    return run_virtual(host.store.read("r"))


def bytes_written(items, frame):
    body = job("work", value="vars.item")
    document = graph(each("vars.items", "work", "work", mode="sequential"), body, end())
    return sum(map(len, log_of(document, variables={"items": [0] * items, "ballast": "x" * frame})))


def test_a_write_costs_neither_the_frame_nor_the_history():
    small = bytes_written(100, 0)
    assert bytes_written(100, 100_000) < small * 1.2 + 100_000
    assert bytes_written(1000, 0) < small * 11


def test_a_stage_that_takes_its_time_still_costs_one_commit():
    class SlowWorld:
        async def perform(self, value, key):
            await asyncio.sleep(0.005)

    jobs = [job(f"s{n}", f"s{n + 1}") for n in range(40)]
    assert len(log_of(graph(*jobs, end(node_id="s40")), services={"world": SlowWorld()})) < 45


async def test_a_conversation_does_not_store_its_history_at_every_wait():
    host = Host(Counting())
    ask = wait("ask", "ask", outputs={"said.$": "vars.said + [{'text': output.text}]"})
    await host.start(graph(ask), variables={"said": []})
    texts = [f"{turn:01000}" for turn in range(40)]
    for text in texts:
        result = await host.reply(text)
    assert result.context.vars["said"] == [{"text": text} for text in texts]
    assert host.store.written < 10 * len("".join(texts))


async def test_waiting_passes_check_answers_by_their_own_variables_and_store_shared_ones_once(host):
    ask = wait("ask", outputs={"ask.$": "vars.table[output.text] + string(vars.item[output.text])"})
    items = "[{'a': 1}, {'a': 12}, {'b': 1}, {'a': 1, 'b': 2}, {'a': 1, 'b': 2}]"
    table = {"a": "A", "b": "B", "unused": "x" * 100_000}
    result = await host.start(
        graph(each(items, "ask", "ask"), ask, end("ask")), variables={"table": table}
    )
    assert sum(map(len, await host.store.read("r"))) < 220_000
    requests = sorted(result.waiting["requests"], key=lambda request: request["path"])
    with pytest.raises(PayloadValidationError):
        await host.reply("a", requests[2])
    for request, text in zip(requests, "aabba", strict=True):
        result = await host.reply(text, request)
    assert result.artifacts == {"ask": ["A1", "A12", "B1", "B2", "A1"]}


async def test_no_stage_starts_after_a_write_fails_and_no_graph_can_catch_that(host):
    host.world.hanging = {"a"}
    link = Link(host.store)
    retry = [{"error_equals": ["*"], "interval_seconds": 0}]
    nodes = guard("a", "sorry"), job("a", "b"), job("b", retry=retry), job("sorry"), end("b")
    running = asyncio.create_task(host.start(graph(*nodes), store=link))
    await until(lambda: host.world.started)
    link.is_cut, host.world.hanging = True, set()
    with pytest.raises(CheckpointError, match="the link is cut"):
        await running
    assert host.world.started == ["a"]
    assert (await host.resume(takeover=True)).artifacts == {"b": "b"}


PAID = graph(wait("ask", "a"), job("a", "end"), end("a"))


async def test_a_run_outlives_a_full_disk(tmp_path):
    with SQLiteStore(tmp_path / "runs.db") as store:
        host = Host(store)
        await host.start(PAID)
        with full_disk(store), pytest.raises(CheckpointError, match="disk is full"):
            await host.reply("x" * 100_000)
        assert host.world.started == []
        assert (await host.reply(takeover=True)).meters["tokens"] == 7


async def test_a_run_outlives_a_locked_database(sql_store, database_url):
    host = Host(sql_store)
    await host.start(PAID)
    with SQLStore(database_url, timeout=0.1) as impatient, locked(database_url):
        blocked = Host(impatient)
        with pytest.raises(CheckpointError, match="lock"):
            await blocked.reply()
    assert blocked.world.started == []
    assert (await host.reply()).meters["tokens"] == 7


async def test_a_damaged_run_is_not_resumed(sql_store, database_url):
    host = Host(sql_store)
    await host.start(PAID)
    execute(database_url, "UPDATE stageflow_entries SET data = replace(data, 'ask', 'asc')")
    with pytest.raises(CheckpointError, match="damaged"):
        await host.restore()


ROWS = [[n] for n in range(2000)]
TABLE = {"rows": ROWS, **{f"k{n}": [n] for n in range(2000)}, 1: 1, (2, 3): "pair"}
CHANGES = {
    "append": (ROWS, lambda rows: [*rows, [True]]),
    "more text": ("x" * 20_000, lambda text: text + "!"),
    "pop": (ROWS, lambda rows: rows[:7] + rows[8:]),
    "prepend": (ROWS, lambda rows: [True, *rows]),
    "repeated members": ([0] * 5000, lambda rows: rows[:-1]),
    "drop": (TABLE, lambda table: {k: v for k, v in table.items() if k not in ("k5", 1)}),
    "merge": (TABLE, lambda t: {**t, "rows": [*t["rows"], 1], 1: True, f"k{len(t)}": {}}),
}


@register_stage("DurableChange")
class Change(BaseStage):
    async def run(self):
        self.set_outputs({"value": self.services["change"](self.arguments["value"])})


CHANGING = job("change", "ask", stage="DurableChange", value="vars.state", out="state")


@pytest.mark.parametrize("name", CHANGES)
async def test_a_stage_that_changes_part_of_a_value_stores_only_that_part(name):
    state, change = CHANGES[name]
    host = Host(Counting())
    host.options["services"]["change"] = change
    await host.start(graph(CHANGING, wait("ask", "change")), variables={"state": state})
    result = await host.reply()
    assert shape(result.context.vars["state"]) == shape(change(change(state))) != shape(state)
    assert host.store.written < 5_000


async def test_a_map_that_a_stage_reorders_comes_back_in_its_order():
    host = Host(MemoryStore())
    host.options["services"]["change"] = lambda table: dict(reversed(table.items()))
    await host.start(graph(CHANGING, wait("ask")), variables={"state": {"a": 1, "b": 2}})
    assert list((await host.reply()).context.vars["state"]) == ["b", "a"]


@pytest.mark.parametrize("cost", [0, 3])
async def test_a_pure_stage_is_run_and_billed_once(cost):
    class Patient(BaseStage):
        pure = True

        async def run(self):
            host.world.started.append("pure")
            await until(lambda: host.seen("stage_charged"))
            self.charge(**{"tokens": cost} if cost else {})

    host = Host(MemoryStore())
    patient = node("pure", "stage", stage="DurablePatient")
    with isolated_stages(DurablePatient=Patient):
        await host.start(graph(fan("pure", "paid", then="ask"), patient, job("paid"), wait("ask")))
        assert (await host.reply()).meters["tokens"] == 7 + cost
    assert host.world.counts["pure"] == 1
