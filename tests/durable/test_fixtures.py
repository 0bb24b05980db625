"""A store written by any release opens, and its runs go on."""

import gzip
import json
import shutil

import pytest

from stageflow import MemoryStore, SQLiteStore
from stageflow.runtime.replay.store import Commit
from tests.durable.kit import Host, bill
from tests.durable.make_fixture import FIXTURES, GIVEN
from tests.durable.make_logs import finish

LOGS = {
    f"{path.name}: {name}": case
    for path in sorted(FIXTURES.glob("logs-*.json.gz"))
    for name, case in json.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("*.db")))
def old(request, tmp_path):
    with SQLiteStore(shutil.copy(FIXTURES / request.param, tmp_path)) as store:
        yield store


def test_the_first_release_is_kept():
    assert (FIXTURES / "store-0.1.0.db").exists()
    assert (FIXTURES / "logs-0.1.0.json.gz").exists()


async def holding(log):
    store = MemoryStore()
    for sequence, data in enumerate(log):
        await store.append(Commit("r", sequence, data, None))
    return store


@pytest.mark.parametrize("name", LOGS)
async def test_a_run_ends_as_its_release_would_have_ended_it(name):
    assert await finish(await holding(LOGS[name]["log"])) == LOGS[name]["ending"]


async def test_the_runs_are_listed(old):
    assert {run.id: run.status for run in await old.runs()} == {
        "waiting": "waiting",
        "overdue": "waiting",
        "crashed": "running",
        "short": "budget_exceeded",
        "done": "completed",
    }


async def test_the_waiting_run_takes_its_last_answer(old):
    host = Host(old, "waiting")
    result = await host.reply("now")
    assert (result.artifacts["ask"], result.artifacts["given"]) == (["now", "then"], GIVEN)
    assert "branch 'bad' failed" in result.artifacts["error"]["message"]
    assert bill(result.meters) == {"steps": 15, "iterations": 2, "tokens": 41, "peak_depth": 1}
    assert host.world.started == []


async def test_the_overdue_run_times_out(old):
    assert await old.due() == ["overdue"]
    assert (await Host(old, "overdue").resume()).artifacts == {"late": "late"}


@pytest.mark.parametrize(
    ("run_id", "jobs", "tokens"), [("crashed", ["b", "c"], 31), ("short", ["c"], 21)]
)
async def test_a_run_that_was_cut_off_finishes(old, run_id, jobs, tokens):
    host = Host(old, run_id)
    result = await host.resume(takeover=run_id == "crashed")
    assert result.artifacts == {"a": "a", "b": "b", "c": "c"}
    assert (host.world.started, bill(result.meters)) == (jobs, {"steps": 4, "tokens": tokens})
