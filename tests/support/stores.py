"""Fixtures that give a test an empty store, and entries to put in one."""

from collections.abc import Iterator

import pytest

from stageflow.runtime.replay.store import Commit, MemoryStore, RunSummary, Store
from stageflow.storage import SQLStore
from stageflow.storage.tables import metadata
from tests.support.postgres import new_database


@pytest.fixture(scope="session")
def reused_sqlite(tmp_path_factory) -> str:
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/runs.db"


@pytest.fixture(scope="session")
def reused_postgres() -> Iterator[str]:
    with new_database() as url:
        yield url


def delete_all(connection) -> None:
    for table in reversed(metadata.sorted_tables):
        connection.execute(table.delete())


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request) -> Iterator[Store]:
    """Runs the test once on each kind of store."""
    if request.param == "memory":
        yield MemoryStore()
    else:
        with SQLStore(request.getfixturevalue(f"reused_{request.param}")) as sql:
            sql.database.write(delete_all)  # a tenth of what a new database costs
            yield sql


@pytest.fixture
def sql_store(database_url) -> Iterator[SQLStore]:
    """On a database of its own, which it has not opened yet."""
    with SQLStore(database_url) as sql:
        yield sql


def entry(run_id: str, sequence: int, data: str | None = None, **changes) -> Commit:
    """A commit. It has a summary if it is the first, or if `changes` says what to put there."""
    summary = RunSummary(run_id, "running", {}, None, None, None, 0.0)._replace(**changes)
    given = changes or sequence == 0
    return Commit(run_id, sequence, data or f"[{sequence}]", summary if given else None)
