"""Callers that share a transaction each get what they would have got alone."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
import sqlalchemy as sa

from stageflow.server.db import ledger, runs, workers
from stageflow.server.db.database import Records
from stageflow.server.db.ledger import Bid, Hold
from stageflow.server.db.runs import Run, Source, State, Superseded
from stageflow.storage.statements import insert


@pytest.fixture
def records(database_url):
    with Records(database_url) as records:
        yield records


def together(records, work, items, size=0):
    async def ask():
        asked = (records.batched_writes.do(work, "acme", item, size) for item in items)
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(ask())


def enrol(connection, _, names):
    for name in names:
        workers.beat(connection, name, 0)
        if name == "bad":
            raise ValueError(name)
    return [(name, len(names)) for name in names]


def stored_runs(records, *ids):
    new = [Run(run_id, "acme", "pro", State({}), claim=1) for run_id in ids]
    records.database.write(lambda c: runs.insert(c, [(r, Source("{}", "{}"), None) for r in new]))
    return new


def test_callers_of_one_moment_share_a_transaction_of_bounded_size(records):
    names = [str(number) for number in range(40)]
    assert together(records, enrol, names) == [(n, 32 if int(n) < 32 else 8) for n in names]
    assert together(records, enrol, "abc", size=600_000) == [("a", 2), ("b", 2), ("c", 1)]


def test_one_failure_is_rolled_back_alone(records):
    first, bad, last = together(records, enrol, ["a", "bad", "b"])
    assert (first, type(bad), last) == (("a", 1), ValueError, ("b", 1))
    assert records.database.read(workers.beats).keys() == {"a", "b"}


def test_a_cancelled_caller_waits_until_its_item_is_stored(records):
    async def cancel():
        task = asyncio.create_task(records.batched_writes.do(enrol, "acme", "a"))
        await asyncio.sleep(0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        return task.cancelled(), records.database.read(workers.beats).keys()

    assert asyncio.run(cancel()) == (True, {"a"})


def test_a_loop_that_ends_leaves_no_caller_waiting(records):
    async def leave():
        task = asyncio.create_task(records.batched_writes.do(enrol, "acme", "a"))
        await asyncio.sleep(0)
        return task

    assert asyncio.run(leave()).done()
    assert together(records, enrol, ["b"]) == [("b", 1)]


def test_a_fenced_run_and_a_repeated_write_do_not_pass_with_their_neighbours(records):
    fresh, fenced, repeated = stored_runs(records, "fresh", "fenced", "repeated")
    takeover = runs.next_revision(replace(fenced, claim=2))
    changes = [runs.next_revision(run) for run in (fresh, fenced, repeated)]
    records.database.write(lambda connection: runs.store(connection, takeover, changes[2]))
    outcomes = together(records, lambda c, _, some: [runs.store(c, *some)] * len(some), changes)
    assert (outcomes[0], type(outcomes[1]), outcomes[2]) == (True, Superseded, False)


def test_lists_of_any_length_leave_few_statements_in_a_connection(postgres_url):
    ids = [f"run {number}" for number in range(40)]

    lists = "WHERE position('revision' IN statement) > 0"

    def ask(connection):
        for length in [*range(1, 41)] * 6:  # the driver prepares one on its sixth use
            assert runs.revisions(connection, ids[:length]) == dict.fromkeys(ids[:length], 0)
        return connection.scalar(sa.text(f"SELECT count(*) FROM pg_prepared_statements {lists}"))

    with Records(postgres_url) as records:
        stored_runs(records, *ids)
        assert records.database.read(ask) == len([1, 2, 4, 8, 16, 32, 64])


def test_meters_that_are_stored_under_one_name_add_up(records):
    entries = [("run", ledger.Entry("n1", "S", "m" * 500 + end, 2, True)) for end in "ab"]
    records.database.write(lambda c: insert(c, ledger.additions("acme", entries)))
    assert records.database.read(lambda c: ledger.balance(c, "acme")).spent == {"m" * 500: 4}


def test_holds_of_one_transaction_count_against_each_other(records):
    stored_runs(records, "run")
    bids = [Bid(Hold("run", 1, n), {"tokens": n}, {"tokens": 10}) for n in (6, 5, 4, 1)]
    outcomes = together(records, ledger.try_to_hold, bids)
    assert [is_held for is_held, _ in outcomes] == [True, False, True, False]
    assert records.database.read(lambda c: ledger.balance(c, "acme")).held == {"tokens": 10}
