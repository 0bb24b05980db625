"""What durability costs on SQLite (WAL, synchronous FULL), in elapsed time.

Files go to the temporary folder, so set TMPDIR to measure another disk.
"""

import asyncio
import gc
import sqlite3
import time
import tracemalloc
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

from benchmarks.environments import LANGGRAPH
from benchmarks.graphs import add_one, again_until, document, each, mapping, runner
from benchmarks.timing import best_of, print_table
from benchmarks.workloads import TURNS, ballast
from stageflow import Context, Pipeline, Policy, Session, SQLiteStore

PLAN = Policy(allow_cycles=True)
WAIT = {"id": "wait", "type": "wait", "input": "approval", "next": "end"}


async def elapsed(store, graph, variables, expected, repeats=3) -> float:
    """Microseconds for a run."""
    run = runner(graph, variables, policy=PLAN, store=store)
    timed = best_of(lambda: run(uuid4().hex), expected, clock=time.perf_counter, repeats=repeats)
    return await timed * 1e6


def counting(turns: int, stage: str = "PaidAddOne"):
    return document(add_one("add", "more", stage=stage), again_until(turns))


async def bare_commit(path: Path) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE IF NOT EXISTS t (x)"
        )

        def commit_each():
            return sum(db.execute("INSERT INTO t VALUES (1)").rowcount for _ in range(TURNS))

        return await best_of(commit_each, TURNS, clock=time.perf_counter) / TURNS * 1e6


async def beside_langgraph(store, folder: Path) -> None:
    rounds = [
        [
            float(LANGGRAPH.run("engines.with_langgraph_sqlite", folder / "langgraph.db")),
            await elapsed(store, counting(TURNS, "AddOne"), {}, TURNS) / TURNS,
            await elapsed(store, counting(TURNS), {}, TURNS) / TURNS,
            await bare_commit(folder / "bare.db"),
        ]
        for _ in range(3)
    ]
    costs = [min(column) for column in zip(*rounds, strict=True)]
    names = [
        'LangGraph, SqliteSaver, durability="sync"',
        "StageFlow",
        "StageFlow, a stage that reserves and charges",
        "One SQLite commit and nothing else",
    ]
    rows = [[name, cost, costs[0] / cost] for name, cost in zip(names, costs, strict=True)]
    print_table(["A turn of a counting loop", "Microseconds", "Times as fast"], rows)


async def scaling(store) -> None:
    rows = []
    for size in (1_000, 1_000_000):
        cost = await elapsed(store, counting(2000), {"ballast": ballast(size)}, 2000)
        rows.append([f"2,000 turns beside {size // 1000:,} KB, its storing included", cost / 2000])
    for mode in ("sequential", "parallel"):
        for size in (100, 10_000):
            frame, expected = {"items": list(range(size))}, list(range(1, size + 1))
            cost = await elapsed(store, mapping(mode, "PaidAddOne"), frame, expected, repeats=2)
            rows.append([f"A {mode} map of {size:,}", cost / size])
    print_table(["Run", "Microseconds for each stage"], rows)


async def waiting_runs(store, count: int = 10_000) -> None:
    pipeline = Pipeline.from_dict(document(WAIT))

    async def suspend(run_id: str) -> None:
        context = Context(vars={"ballast": ballast(1000)})
        result = await Session(id=run_id, pipeline=pipeline, context=context, store=store).run()
        assert result.status == "waiting"

    await suspend("first")
    tracemalloc.start()
    for start in range(0, count, 100):
        await asyncio.gather(*(suspend(f"waiting-{n}") for n in range(start, start + 100)))
    await asyncio.sleep(0)  # the loop still holds the last group's tasks
    gc.collect()
    held = tracemalloc.get_traced_memory()[0] / 1000
    tracemalloc.stop()
    row = [f"{count:,}", held, len(asyncio.all_tasks()) - 1]
    print_table(["Waiting runs", "KB still held by Python, in all", "Tasks"], [row])


async def resuming(store) -> None:
    body = add_one("add", None, "item", "PaidAddOne")
    pipeline = Pipeline.from_dict(document(each("sequential", "wait"), body, WAIT))
    rows = []
    for size in (1_000, 10_000):
        run_id, context = f"long-{size}", Context(vars={"items": list(range(size))})
        await Session(id=run_id, pipeline=pipeline, context=context, store=store).run()
        started = time.perf_counter()
        session = await Session.restore(store, run_id, policy=PLAN)
        await session.input("approval", {})
        result = await session.run()
        rows.append([f"{size:,}", (time.perf_counter() - started) * 1e3])
        assert (result.status, result.meters["tokens"]) == ("completed", 7 * size)
    print_table(["Finished stages", "Milliseconds to restore, answer and finish"], rows)


async def conversation(store) -> None:
    """Each turn asks, makes a paid call and counts. A figure is the median of eleven answers."""
    reply = add_one("reply", "wait", stage="PaidAddOne")
    pipeline = Pipeline.from_dict(document({**WAIT, "next": "reply"}, reply))
    await Session("talk", pipeline, Context({"n": 0}), policy=PLAN, store=store).run()
    took = []
    for _ in range(1_005):
        started = time.perf_counter()
        session = await Session.restore(store, "talk", policy=PLAN)
        await session.input("approval", {})
        assert (await session.run()).status == "waiting"
        took.append((time.perf_counter() - started) * 1e3)
    rows = [[f"{turn:,}", median(took[turn - 6 : turn + 5])] for turn in (10, 100, 1_000)]
    print_table(["Answer", "Milliseconds to restore, answer and wait again"], rows)


async def main(folder: Path) -> None:
    with SQLiteStore(folder / "runs.db") as store:
        await beside_langgraph(store, folder)
        await scaling(store)
        await waiting_runs(store)
        await resuming(store)
        await conversation(store)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
