"""Writes `fixtures/store-VERSION.db`: `python -m tests.durable.make_fixture`.

Run it once for each release that changes the tables or the records. The files of earlier releases
stay as they are, and `test_fixtures.py` resumes them all.
"""

import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from stageflow import SQLiteStore
from stageflow.version import __version__
from tests.durable.kit import Host, each, end, fan, guard, job, wait
from tests.support.graphs import graph, plan

FIXTURES = Path(__file__).with_name("fixtures")
GIVEN = [b"\x00\xff", datetime(2030, 1, 2, tzinfo=UTC), timedelta(seconds=1.5), {1: "Ж"}, 2**70]
CHAIN = graph(job("a", "b"), job("b", "c"), job("c", "end"), end("a", "b", "c"))
NESTED = graph(
    guard("fan", "sorry", "BranchError", then="each"),
    fan("slow", "bad", then=None),
    job("slow"),
    job("bad"),
    job("sorry"),
    each("[0, 1]", "call", "ask"),
    {
        "id": "call",
        "type": "subpipeline",
        "subpipeline_id": "s",
        "artifact_outputs": {"ask": "ask"},
    },
    end("given", "error", "ask"),
    subpipelines={"s": graph(job("a", "ask"), wait("ask", "end"), end("ask"))},
)


async def fill(store):
    waiting = Host(store, "waiting")
    waiting.world.hanging, waiting.world.failing = {"slow"}, {"bad"}
    result = await waiting.start(NESTED, variables={"given": GIVEN})
    second = next(r for r in result.waiting["requests"] if r["path"].startswith("each[1]"))
    await waiting.reply("then", second)
    await Host(store, "crashed").crash(CHAIN, {"b"})
    await Host(store, "short").start(CHAIN, plan(tokens=20))
    await Host(store, "done").start(CHAIN)
    ask = wait("ask", "end", timeout=1, on_timeout="late")
    await Host(store, "overdue").start(graph(ask, job("late", "end"), end("late")))


if __name__ == "__main__":
    path = FIXTURES / f"store-{__version__}.db"
    path.touch(exist_ok=False)
    with SQLiteStore(path) as store:
        asyncio.run(fill(store))
    with closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM")
