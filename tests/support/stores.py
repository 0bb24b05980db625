"""Fixtures that give a test an empty store, and entries to put in one."""

from collections.abc import Iterator

import pytest

from stageflow.runtime.replay.store import Commit, MemoryStore, RunSummary, Store
from stageflow.storage import SQLStore


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request) -> Iterator[Store]:
    """Runs the test once on each kind of store."""
    if request.param == "memory":
        yield MemoryStore()
    else:
        with SQLStore(request.getfixturevalue(f"{request.param}_url")) as sql:
            yield sql


@pytest.fixture
def sql_store(database_url) -> Iterator[SQLStore]:
    with SQLStore(database_url) as sql:
        yield sql


def entry(run_id: str, sequence: int, data: str | None = None, **changes) -> Commit:
    """A commit. It has a summary if it is the first, or if `changes` says what to put there."""
    summary = RunSummary(run_id, "running", {}, None, None, None, 0.0)._replace(**changes)
    given = changes or sequence == 0
    return Commit(run_id, sequence, data or f"[{sequence}]", summary if given else None)
