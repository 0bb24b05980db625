"""A database in trouble gives an error that names the store and the cause, and loses nothing."""

import asyncio
import socket
import sqlite3
import threading
import traceback
from contextlib import closing

import pytest
import sqlalchemy as sa

from stageflow.exceptions import CheckpointConflict, CheckpointError
from stageflow.storage import SQLiteStore, SQLStore
from tests.support.database_faults import execute, full_disk, full_postgres_disk, locked
from tests.support.stores import entry


def refusal(call) -> str:
    with pytest.raises(CheckpointError) as caught:
        asyncio.run(call)
    assert not isinstance(caught.value, CheckpointConflict)
    return str(caught.value)


def test_a_full_disk_refuses_an_entry_that_can_be_stored_later(tmp_path):
    large = entry("a", 1, "1" * 100_000)
    with SQLiteStore(tmp_path / "runs.db") as store:
        asyncio.run(store.append(entry("a", 0)))
        with full_disk(store):
            assert refusal(store.append(large)).endswith("runs.db: database or disk is full")
            assert asyncio.run(store.read("a")) == ["[0]"]
        asyncio.run(store.append(large))
        assert asyncio.run(store.read("a")) == ["[0]", large.data]


def test_a_full_postgres_disk_does_the_same(postgres_url):
    with SQLStore(postgres_url) as store:
        asyncio.run(store.append(entry("a", 0)))
        with full_postgres_disk(postgres_url):
            assert refusal(store.append(entry("a", 1))).endswith("No space left on device")
            assert asyncio.run(store.read("a")) == ["[0]"]
        asyncio.run(store.append(entry("a", 1)))
        assert asyncio.run(store.read("a")) == ["[0]", "[1]"]


def test_a_lock_is_given_up_on_and_does_not_keep_readers_out(database_url):
    with SQLStore(database_url) as store:
        asyncio.run(store.append(entry("a", 0)))
    with SQLStore(database_url, timeout=0.2) as store:
        with locked(database_url):
            assert "lock" in refusal(store.append(entry("a", 1)))
            assert asyncio.run(store.read("a")) == ["[0]"]
        asyncio.run(store.append(entry("a", 1)))


def test_a_cancelled_append_is_stored_before_the_cancellation_is_raised(sql_store, database_url):
    async def scenario():
        await sql_store.append(entry("a", 0))
        with locked(database_url):
            append = asyncio.create_task(sql_store.append(entry("a", 1)))
            for _ in range(3):
                await asyncio.sleep(0.01)  # also shows that the loop runs while the lock is held
                append.cancel()
            assert not append.done()
        with pytest.raises(asyncio.CancelledError):
            await append
        return await sql_store.read("a")

    assert asyncio.run(scenario()) == ["[0]", "[1]"]


def test_a_cancelled_append_that_fails_raises_its_error(sql_store):
    async def scenario():
        append = asyncio.create_task(sql_store.append(entry("a", 5)))
        await asyncio.sleep(0)
        append.cancel()
        await append

    with pytest.raises(CheckpointConflict):
        asyncio.run(scenario())


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE stageflow_entries SET data = '[7]' WHERE sequence = 1",
        "DELETE FROM stageflow_entries WHERE sequence = 1",
    ],
)
def test_a_damaged_log_is_not_returned(sql_store, database_url, damage):
    for sequence in range(3):
        asyncio.run(sql_store.append(entry("a", sequence)))
    execute(database_url, damage)
    assert "entry 1 of run 'a' is damaged or missing" in refusal(sql_store.read("a"))


def test_a_damaged_summary_is_reported(sql_store, database_url):
    asyncio.run(sql_store.append(entry("a", 0)))
    execute(database_url, "UPDATE stageflow_runs SET details = '{'")
    assert "the summary of run 'a' is damaged" in refusal(sql_store.runs())


def test_a_corrupt_file_is_reported(tmp_path):
    path = tmp_path / "runs.db"
    with SQLiteStore(path) as store:
        asyncio.run(store.append(entry("a", 0, "1" * 100_000)))
        store.close()
        path.write_bytes(path.read_bytes()[:40_000])
        assert "malformed" in refusal(store.read("a"))


def test_a_file_that_is_not_a_store_is_left_as_it_was(tmp_path):
    notes, other = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("Not a database. " * 100)
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE customers (name)")
    for path, reason in {notes: "not a database", other: "another program's database"}.items():
        before = path.read_bytes()
        with SQLiteStore(path) as store:
            message = refusal(store.append(entry("a", 0)))
        assert str(path) in message and reason in message
        assert path.read_bytes() == before
    assert set(tmp_path.iterdir()) == {notes, other}


def test_a_missing_folder_is_named(tmp_path):
    message = refusal(SQLiteStore(tmp_path / "missing" / "runs.db").runs())
    assert f"there is no folder {tmp_path / 'missing'}" in message


def test_a_newer_schema_is_refused(database_url):
    execute(database_url, "UPDATE stageflow_version SET version_num = '9999'")
    with SQLStore(database_url) as store:
        assert "newer version of StageFlow (schema '9999'" in refusal(store.append(entry("a", 0)))


@pytest.mark.parametrize("run_id", ["a\0b", "\ud800", "x" * 501], ids=range(3))
def test_an_id_that_postgres_could_not_keep_is_refused_everywhere(sql_store, run_id):
    assert "at most 500 characters" in refusal(sql_store.append(entry(run_id, 0)))


def test_the_longest_id_fits(sql_store):
    run_id = "".join(chr(0x10000 + n * 7919 % 0xFFFFF) for n in range(500))
    asyncio.run(sql_store.append(entry(run_id, 0)))
    assert asyncio.run(sql_store.read(run_id)) == ["[0]"]


def test_a_dropped_connection_is_replaced(postgres_url):
    with SQLStore(postgres_url) as store:
        asyncio.run(store.append(entry("a", 0)))
        own = store.database.read(lambda c: c.scalar(sa.text("SELECT pg_backend_pid()")))
        execute(postgres_url, f"SELECT pg_terminate_backend({own}, 10000)")
        asyncio.run(store.append(entry("a", 1)))
        assert asyncio.run(store.read("a")) == ["[0]", "[1]"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://app:{0}@127.0.0.1:{1}/runs", "postgresql://app@127.0.0.1"),
        ("postgres://app@127.0.0.1:{1}/runs?password={0}", "postgresql://app@127.0.0.1"),
        ("postgresql://app:x@{0}@127.0.0.1:{1}/runs", "%40"),
        ("postgresql://app:{0}/runs", "looks like"),
        ("mysql://app:{0}@127.0.0.1:{1}/runs", "looks like"),
        ("host=127.0.0.1 password={0}", "looks like"),
        ("sqlite://", "MemoryStore"),
    ],
)
def test_no_error_shows_a_password(url, message):
    password = "hunter2"
    with socket.socket() as not_listening, pytest.raises(CheckpointError) as caught:
        not_listening.bind(("127.0.0.1", 0))
        asyncio.run(SQLStore(url.format(password, not_listening.getsockname()[1])).runs())
    assert message in str(caught.value)
    assert password not in "".join(traceback.format_exception(caught.value))


def test_postgres_shuts_out_a_writer_that_froze_in_mid_commit(postgres_url):
    frozen, thaw = threading.Event(), threading.Event()

    async def scenario(old, new):
        await old.append(entry("a", 0))
        stuck = old.append_with(entry("a", 1, '"old"'), lambda _: (frozen.set(), thaw.wait(120)))
        stuck = asyncio.create_task(stuck)
        await asyncio.to_thread(frozen.wait)
        await new.append(entry("a", 1, '"new"'))
        thaw.set()
        with pytest.raises(CheckpointError):
            await stuck
        return await old.read("a")

    with SQLStore(postgres_url, timeout=15) as old, SQLStore(postgres_url) as new:
        assert asyncio.run(scenario(old, new)) == ["[0]", '"new"']
