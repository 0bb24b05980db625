"""One database serves many loops, threads and processes, and is set up once."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stageflow.storage import SQLiteStore, SQLStore
from stageflow.storage.tables import metadata
from tests.support.forking import Fork
from tests.support.stores import entry

PRELUDE = """
import asyncio, os, sys
from stageflow.runtime.replay.store import Commit, RunSummary
from stageflow.storage import SQLStore
store = SQLStore(sys.argv[1])
def start(run_id):
    summary = RunSummary(run_id, "running", {}, None, None, None, 0)
    asyncio.run(store.append(Commit(run_id, 0, "[]", summary)))
"""


def python(source: str, *arguments: str) -> subprocess.Popen:
    command = [sys.executable, "-c", PRELUDE + source, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ids(store) -> list[str]:
    return sorted(run.id for run in asyncio.run(store.runs()))


def test_the_migrations_build_the_tables_that_the_code_expects(sql_store):
    def differences(connection):
        context = MigrationContext.configure(
            connection, opts={"version_table": "stageflow_version"}
        )
        return compare_metadata(context, metadata)

    assert sql_store.database.read(differences) == []


def test_sqlite_syncs_every_commit(tmp_path):
    def setting(name):
        return store.database.read(lambda connection: connection.scalar(sa.text(f"PRAGMA {name}")))

    with SQLiteStore(tmp_path / "odd ?#% name.db") as store:
        assert (setting("journal_mode"), setting("synchronous")) == ("wal", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["odd ?#% name.db"]


def test_a_relative_path_does_not_follow_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SQLiteStore("runs.db") as store:
        monkeypatch.chdir(tmp_path.parent)
        assert ids(store) == []
    assert (tmp_path / "runs.db").exists()


def test_loops_on_several_threads_share_a_store(sql_store):
    async def write(run_id):
        for sequence in range(20):
            await sql_store.append(entry(run_id, sequence))
        return await sql_store.read(run_id)

    with ThreadPoolExecutor(6) as threads:
        logs = list(threads.map(asyncio.run, map(write, "abcdef")))
    assert logs == [[f"[{n}]" for n in range(20)]] * 6


def test_stores_that_create_one_database_at_once_all_succeed(database_url):
    def start(run_id):
        with SQLStore(database_url) as store:
            asyncio.run(store.append(entry(run_id, 0)))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(start, "abcdefgh"))
    with SQLStore(database_url) as store:
        assert ids(store) == list("abcdefgh")


def test_processes_that_create_one_database_at_once_all_succeed(sql_store, database_url):
    source = PRELUDE + "print(flush=True); input(); start(sys.argv[2])"
    processes = [Fork("-c", source, database_url, run_id) for run_id in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        with process:
            assert process.wait() == 0
    assert ids(sql_store) == list("abc")


def test_an_up_to_date_store_opens_without_alembic(sql_store, database_url):
    sql_store.database.open()
    process = python("start('a'); print('alembic' in sys.modules)", database_url)
    assert process.communicate()[0] == "False\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_child_can_use_the_store_after_its_parent_closed_it(sql_store, database_url):
    source = """
start("before")
closed, tell = os.pipe()
if os.fork() == 0:
    start("child 1")
    print(flush=True)
    os.read(closed, 1)
    start("child 2")
    os._exit(0)
input()
start("parent")
store.close()
os.write(tell, b".")
os.wait()
"""
    process = python(source, database_url)
    process.stdout.readline()
    process.communicate("\n")
    assert ids(sql_store) == ["before", "child 1", "child 2", "parent"]
