"""The product through each interface, on a small input and on ones 10 and 100 times larger.

    python -m benchmarks.interfaces [--cpu] [python] [commands] [stores] [routes]

Each figure is the best of a few, in elapsed milliseconds. On a busy Linux machine, `--cpu` gives
the CPU time of StageFlow's own process instead. Stores and routes are measured on SQLite, and on
Postgres too if STAGEFLOW_TEST_POSTGRES names a server.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import routes
from benchmarks.environments import ROOT
from benchmarks.graphs import chain
from benchmarks.orders import NODES, PAID, PLAN, PLAN_TOML, approval, order, pricing
from benchmarks.server_harness import KINDS, database
from benchmarks.timing import Prepared, best_of, figure, print_table
from stageflow import Context, Pipeline, Session, SQLiteStore, SQLStore, check
from stageflow.runtime.replay.store import Commit, RunSummary
from stageflow.server.db.database import Records
from stageflow.storage import log

LINES = (30, 300, 3000)
RUNS = (200, 2000, 20_000)
_ids = map("run-{}".format, count())


class Table:
    def __init__(self, by_cpu: bool) -> None:
        self.rows = []
        self._by_cpu = by_cpu

    def section(self, interface: str, cpu_clock=time.process_time, repeats: int = 3):
        """A function that adds a row. Its `build(size)` gives the work, which must return true."""
        clock = cpu_clock if self._by_cpu else time.perf_counter

        async def cost(work) -> float:
            seconds = 0 if isinstance(work, Prepared) else 0.1
            return await best_of(work, True, clock=clock, seconds=seconds, repeats=repeats) * 1e3

        def row(what: str, unit: str, sizes, build) -> None:
            costs = [asyncio.run(cost(build(size))) for size in sizes]
            print(interface, what, unit, *map(figure, costs), file=sys.stderr)
            if len(costs) == 1:
                self.rows.append([interface, what, unit, *costs, "", "", ""])
            else:
                self.rows.append(
                    [interface, what, f"{sizes[0]:,} {unit}", *costs, costs[2] / costs[1]]
                )

        return row


async def ends(status: str, pipeline, frame, run_id=None, **options) -> bool:
    session = Session(run_id or next(_ids), pipeline, Context(vars=frame), policy=PLAN, **options)
    return (await session.run()).status == status


def validated(document) -> Pipeline:
    pipeline = Pipeline.from_dict(document)
    pipeline.validate(PLAN)
    return pipeline


def python(table: Table) -> None:
    def fresh(use, make=Pipeline.from_dict):
        return lambda size: Prepared(lambda: make(pricing(size)), use)

    def running(nodes, lines):
        return partial(ends, "completed", validated(pricing(nodes)), order(lines))

    def compile_it(pipeline):
        return bool(Session("first", pipeline, policy=PLAN))

    row = table.section("Python")
    row("Load", "nodes", NODES, fresh(lambda document: bool(Pipeline.from_dict(document)), dict))
    row("Validate", "nodes", NODES, fresh(lambda p: not p.collect_errors(PLAN)))
    row("Check, with warnings", "nodes", NODES, fresh(lambda p: check(p, PLAN) is not None))
    row("Estimate", "nodes", NODES, fresh(lambda p: bool(p.estimate(PLAN)), validated))
    row("Compile, for the first session", "nodes", NODES, fresh(compile_it, validated))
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


def stores(table: Table) -> None:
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


def children_time() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def commands(table: Table) -> None:
    with TemporaryDirectory() as folder, SQLiteStore(Path(folder, "runs.db")) as store:
        Path(folder, "stageflow.toml").write_text(f'default_plan = "orders"\n{PLAN_TOML}')
        in_folder(table.section("Command", children_time, repeats=2), Path(folder), store)


def in_folder(row, folder: Path, store: SQLStore) -> None:
    # An installed package has its bytecode, whatever this checkout and this shell allow.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}

    def command(*words) -> bool:
        line = [sys.executable, "-m", "stageflow", *words]
        done = subprocess.run(line, cwd=folder, env=os.environ | compiled, **quiet)
        return done.returncode == 0 or done.stderr

    def on_files(nodes, lines, *words):
        (folder / "graph.json").write_text(json.dumps(pricing(nodes)))
        (folder / "vars.json").write_text(json.dumps(order(lines)))
        return partial(command, *words)

    def resuming(size):
        resume = partial(command, "resume", "--answer", "{}")
        return Prepared(partial(waiting_run, store, size), resume, times=2)

    def billing(size, *flags):
        for file in folder.glob("stageflow.db*"):
            file.unlink()
        with Records(f"sqlite:///{folder}/stageflow.db") as records:
            for tenant in range(size):
                routes.bill(records, f"tenant-{tenant}", 10)
        return partial(command, "usage", *flags)

    example = ROOT / "examples" / "support_bot"
    demo = [example / "pipelines" / "support-bot.json", "--config", example / "stageflow.toml"]
    row("`run`", "the example", [1], lambda _: partial(command, "run", *demo))
    for flags in ([], ["--json"]):
        what, words = " ".join(["`run", *flags]), ["run", "graph.json", "--vars", "vars.json"]
        row(f"{what}`", "nodes", NODES, lambda n, w=words + flags: on_files(n, 3, *w))
        row(f"{what}`", "order lines", LINES, lambda n, w=words + flags: on_files(20, n, *w))
    row("`check`", "nodes", NODES, lambda size: on_files(size, 3, "check", "graph.json"))
    row("`resume`", "nodes", NODES, resuming)
    row("`runs`", "runs", RUNS, lambda size: fill(store, size) or partial(command, "runs"))
    row("`usage`", "tenants", (10, 100, 1000), billing)
    row("`usage --csv`", "tenants", (10, 100, 1000), lambda size: billing(size, "--csv"))


def main() -> None:
    parts = {"python": python, "commands": commands, "stores": stores, "routes": routes.measure}
    table = Table(by_cpu="--cpu" in sys.argv)
    for name in [word for word in sys.argv[1:] if word != "--cpu"] or parts:
        parts[name](table)
    heading = ["Interface", "Milliseconds for", "Size at 1x", "1x", "10x", "100x", "100x / 10x"]
    print_table(heading, table.rows)


if __name__ == "__main__":
    main()
