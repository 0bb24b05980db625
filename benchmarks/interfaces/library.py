"""Loading, checking, running and storing graphs in Python."""

import asyncio
import time
from functools import partial
from itertools import count

from benchmarks.graphs import chain
from benchmarks.orders import LINES, NODES, PAID, PLAN, approval, order, pricing
from benchmarks.server_harness import KINDS, database
from benchmarks.timing import Prepared
from stageflow import Context, Limits, Pipeline, Policy, Session, SQLStore, check
from stageflow.runtime.replay.store import Commit, RunSummary
from stageflow.storage import log

RUNS = (200, 2000, 20_000)
PRICED = Policy(limits=Limits({"cost": "5"}, prices={"tokens": "0.000002", "steps": "0.0001"}))
_ids = map("run-{}".format, count())


async def ends(status: str, pipeline, frame, run_id=None, **options) -> bool:
    session = Session(run_id or next(_ids), pipeline, Context(vars=frame), policy=PLAN, **options)
    return (await session.run()).status == status


def validated(document) -> Pipeline:
    pipeline = Pipeline.from_dict(document)
    pipeline.validate(PLAN)
    return pipeline


def python(table) -> None:
    def fresh(use, make=Pipeline.from_dict):
        return lambda size: Prepared(lambda: make(pricing(size)), use)

    def running(nodes, lines):
        return partial(ends, "completed", validated(pricing(nodes)), order(lines))

    def priced(size):
        pipeline = validated(chain(size, "PaidAddOne"))
        return lambda: pipeline.estimate(PRICED).meters["cost"].at_most > 0

    row = table.section("Python")
    row("Check, with warnings", "nodes", NODES, fresh(lambda p: check(p, PLAN) is not None))
    row("Estimate", "nodes", NODES, fresh(lambda p: bool(p.estimate(PLAN)), validated))
    row("Estimate in money", "paid stages", NODES, priced)
    row("Run", "nodes", NODES, lambda size: running(size, 3))
    row("Run", "order lines", LINES, lambda size: running(20, size))


def fill(store: SQLStore, runs: int) -> None:
    """Add ended runs until the store has that many, without running them."""

    def add(connection):
        for run_id in [next(_ids) for _ in range(runs - len(log.summaries(connection, None)))]:
            meters = {"steps": 28, "seconds": 0.01}
            summary = RunSummary(run_id, "completed", meters, None, None, None, time.time())
            log.append(connection, Commit(run_id, 0, "{}", summary))

    store.database.write(add)


def waiting_run(store: SQLStore, nodes: int, lines: int = 3) -> str:
    run_id = next(_ids)
    assert asyncio.run(
        ends("waiting", validated(approval(nodes)), order(lines), run_id, store=store)
    )
    return run_id


def stores(table) -> None:
    for kind in KINDS:
        with database(kind) as (_, url), SQLStore(url) as store:
            one_store(table.section(f"Store, {kind}"), store)


def one_store(row, store: SQLStore) -> None:
    def running(nodes, lines):
        return partial(ends, "completed", validated(pricing(nodes)), order(lines), store=store)

    def paying(size):
        return partial(
            ends, "completed", validated(chain(size, "PaidAddOne")), {"n": 0}, store=store
        )

    async def resume(run_id):
        session = await Session.restore(store, run_id, policy=PLAN)
        await session.input("approval", {})
        return (await session.run()).status == "completed"

    def resuming(size):
        work = Prepared(partial(waiting_run, store, size), resume)
        validated(pricing(NODES[-1]))  # pushes their expressions out of the cache, as time would
        return work

    def among(ask):
        async def work():
            return await ask() is not None

        return lambda size: fill(store, size) or work

    row("Run", "nodes", NODES, lambda size: running(size, 3))
    row("Run", "order lines", LINES, lambda size: running(20, size))
    row("Run", "paid stages", PAID, paying)
    row("Restore, answer and finish", "nodes", NODES, resuming)
    asks = {
        "List every run": store.runs,
        "List the latest 50": partial(store.runs, limit=50),
        "Find the runs that are due": store.due,
    }
    for what, ask in asks.items():
        store.database.write(lambda connection: connection.execute(log.runs.delete()))
        row(what, "runs", RUNS, among(ask))
