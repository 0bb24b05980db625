"""What every store promises, on every store."""

import asyncio

import pytest

from stageflow.exceptions import CheckpointConflict, CheckpointError
from tests.support.stores import entry


def test_entries_come_back_in_order(store):
    async def scenario():
        for sequence in range(12):
            await store.append(entry("a", sequence))
        await store.append(entry("b", 0, '"other"'))
        return await store.read("a"), await store.read("b")

    assert asyncio.run(scenario()) == ([f"[{n}]" for n in range(12)], ['"other"'])


@pytest.mark.parametrize(
    ("sequence", "message"), [(0, "already used"), (1, "another owner"), (3, "another owner")]
)
def test_only_the_next_place_can_be_filled(store, sequence, message):
    asyncio.run(store.append(entry("a", 0)))
    asyncio.run(store.append(entry("a", 1)))
    with pytest.raises(CheckpointConflict, match=message):
        asyncio.run(store.append(entry("a", sequence, '"late"', status="failed")))
    assert asyncio.run(store.read("a")) == ["[0]", "[1]"]
    assert [run.status for run in asyncio.run(store.runs())] == ["running"]


def test_one_of_many_racing_appends_wins(store):
    async def scenario():
        await store.append(entry("a", 0))
        racers = (store.append(entry("a", 1, str(n))) for n in range(20))
        return await asyncio.gather(*racers, return_exceptions=True), await store.read("a")

    outcomes, log = asyncio.run(scenario())
    assert log == ["[0]", str(outcomes.index(None))]
    assert sum(isinstance(outcome, CheckpointConflict) for outcome in outcomes) == 19


@pytest.mark.parametrize("run_id", ["nope", "a\0b", "\ud800", "x" * 10_000], ids=range(4))
def test_an_unknown_run_cannot_be_read_and_need_not_be_deleted(store, run_id):
    asyncio.run(store.delete(run_id))
    with pytest.raises(CheckpointError, match="no run"):
        asyncio.run(store.read(run_id))


def test_a_deleted_run_takes_no_more_entries_and_frees_its_id(store):
    async def scenario():
        await store.append(entry("a", 0))
        await store.append(entry("a", 1))
        await store.delete("a")
        assert await store.runs() == []
        with pytest.raises(CheckpointConflict):
            await store.append(entry("a", 2))
        await store.append(entry("a", 0, '"again"'))
        return await store.read("a")

    assert asyncio.run(scenario()) == ['"again"']


def test_summaries_are_listed_newest_first_exactly_as_given(store):
    run_id = "Ж'); --%s :x \U0001f600"
    old = entry("old", 0, updated=1.25)
    waiting = entry(
        run_id,
        1,
        status="waiting",
        meters={"tokens": 2**70, "seconds": 0.1},
        node="no\0de",
        input="\ud800",
        deadline=1_800_000_000.123456,
        updated=2.5,
    )
    for commit in (entry(run_id, 0, updated=0.5), old, waiting, entry("old", 1)):
        asyncio.run(store.append(commit))
    assert asyncio.run(store.runs()) == [waiting.summary, old.summary]
    assert asyncio.run(store.runs("waiting")) == [waiting.summary]
    assert asyncio.run(store.runs(limit=1)) == [waiting.summary]
    assert asyncio.run(store.runs(old.summary.status, limit=1)) == [old.summary]


def test_due_lists_overdue_waits_longest_overdue_first(store):
    for run_id, deadline in {"b": 20, "a": 30, "c": 10, "later": 1e12, "never": None}.items():
        asyncio.run(store.append(entry(run_id, 0, status="waiting", deadline=deadline)))
    asyncio.run(store.append(entry("busy", 0, status="running", deadline=5)))
    assert asyncio.run(store.due(20)) == ["c", "b"]
    assert asyncio.run(store.due()) == ["c", "b", "a"]


def test_a_checkpoint_replaces_what_lies_before_it_and_still_fences(store):
    async def check():
        await store.append(entry("r", 0))
        for sequence in range(1, 7):
            await store.append(entry("r", sequence)._replace(checkpoint=sequence in (2, 5)))
        first = (await store.read("r"))[0]
        assert await store.read_tail("r") == (first, 5, ["[5]", "[6]"])
        assert await store.read("r") == [first, "", "", "", "", "[5]", "[6]"]
        with pytest.raises(CheckpointConflict):
            await store.append(entry("r", 3))

    asyncio.run(check())
