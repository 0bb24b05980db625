"""A subclass keeps tables of its own in the store's transactions."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from stageflow.exceptions import BudgetExceeded, CheckpointConflict, CheckpointError
from stageflow.storage import Schema, SQLStore
from tests.support.stores import entry

FIRST = """
from alembic import op
revision, down_revision = "0001", None
def upgrade():
    op.execute("CREATE TABLE notes (note TEXT PRIMARY KEY)")
"""
SECOND = """
from alembic import op
revision, down_revision = "0002", "0001"
def upgrade():
    op.execute("INSERT INTO notes VALUES ('migrated')")
    op.execute("{}")
"""


@pytest.fixture
def migrations(tmp_path):
    folder = tmp_path / "100% migrations"
    folder.mkdir()
    (folder / "0001_notes.py").write_text(FIRST)
    return folder


@pytest.fixture
def open_store(database_url, migrations):
    class NotingStore(SQLStore):
        schemas = (*SQLStore.schemas, Schema("notes_version", migrations))

    return lambda: NotingStore(database_url)


@pytest.fixture
def noting(open_store):
    with open_store() as store:
        yield store


def note(text):
    insert = sa.text("INSERT INTO notes VALUES (:text) RETURNING note")
    return lambda connection: connection.scalar(insert, {"text": text})


def notes(store):
    return store.database.read(lambda c: sorted(c.scalars(sa.text("SELECT note FROM notes"))))


def test_work_is_stored_with_its_entry_and_not_on_a_conflict(noting):
    assert asyncio.run(noting.append_with(entry("a", 0), note("won"))) == "won"
    with pytest.raises(CheckpointConflict):
        asyncio.run(noting.append_with(entry("a", 0), note("lost")))
    assert notes(noting) == ["won"]


def test_appends_share_a_transaction_but_not_a_failure(noting):
    entered, release = threading.Event(), threading.Event()
    commits = []
    sa.event.listen(noting.database.engine, "commit", commits.append)

    def refuse(connection):
        note("undone")(connection)
        raise BudgetExceeded("tokens", 1, 2)

    async def together(name, works):
        entered.clear()
        release.clear()
        hold = noting.append_with(entry(name, 0), lambda _: (entered.set(), release.wait()))
        holder = asyncio.create_task(hold)
        await asyncio.to_thread(entered.wait)
        commits.clear()
        appends = [noting.append_with(entry(run, 0), work) for run, work in works.items()]
        outcomes = asyncio.gather(*appends, return_exceptions=True)
        await asyncio.sleep(0)
        release.set()
        await holder
        return await outcomes

    assert asyncio.run(together("x", {run: note(run) for run in "abc"})) == ["a", "b", "c"]
    assert len(commits) == 2

    works = {"d": note("d"), "repeat": note("a"), "refused": refuse, "e": note("e")}
    d, repeat, refused, e = asyncio.run(together("y", works))
    assert (d, type(repeat), type(refused), e) == ("d", CheckpointError, BudgetExceeded, "e")
    assert notes(noting) == list("abcde")
    assert sorted(run.id for run in asyncio.run(noting.runs())) == list("abcdexy")


def test_a_transaction_is_undone_when_its_work_raises(noting):
    def fail(connection):
        note("undone")(connection)
        raise LookupError

    with pytest.raises(LookupError):
        asyncio.run(noting.transaction(fail))
    assert asyncio.run(noting.transaction(note("kept"))) == "kept"
    assert notes(noting) == ["kept"]


def test_a_later_migration_applies_once_and_keeps_the_runs(noting, open_store, migrations):
    asyncio.run(noting.append(entry("a", 0)))
    (migrations / "0002_more.py").write_text(SECOND.format("SELECT 1"))
    for _ in range(2):
        with open_store() as upgraded:
            assert notes(upgraded) == ["migrated"]
            assert asyncio.run(upgraded.read("a")) == ["[0]"]


def test_a_failed_migration_changes_nothing(noting, open_store, migrations):
    noting.database.open()
    (migrations / "0002_more.py").write_text(SECOND.format("SELECT * FROM missing"))
    with open_store() as upgraded, pytest.raises(CheckpointError, match="missing"):
        upgraded.database.open()
    assert notes(noting) == []


def test_a_transaction_that_fails_at_its_commit_leaves_nothing_open(noting):
    def dangle(connection):
        connection.exec_driver_sql(
            "CREATE TABLE links (note TEXT REFERENCES notes DEFERRABLE INITIALLY DEFERRED)"
        )
        connection.exec_driver_sql("INSERT INTO links VALUES ('missing')")

    with pytest.raises(CheckpointError, match=r"(?i)foreign key"):
        asyncio.run(noting.transaction(dangle))
    assert asyncio.run(noting.transaction(note("next"))) == "next"


def test_work_that_raises_stop_iteration_does_not_hang(noting):
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(noting.transaction(lambda _: next(iter([]))))
