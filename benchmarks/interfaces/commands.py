"""The command line. Each figure includes starting Python."""

import json
import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.environments import ROOT
from benchmarks.interfaces.library import RUNS, fill, waiting_run
from benchmarks.orders import LINES, NODES, PLAN_TOML, order, pricing
from benchmarks.timing import Prepared
from stageflow import SQLiteStore, SQLStore


def run_command(folder: Path, *words) -> subprocess.CompletedProcess:
    # An installed package has its bytecode, whatever this checkout and this shell allow.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    line = [sys.executable, "-m", "stageflow", *words]
    return subprocess.run(
        line, cwd=folder, env=os.environ | compiled, stdin=subprocess.DEVNULL, capture_output=True
    )


def succeeds(folder: Path, *words) -> bool:
    done = run_command(folder, *words)
    return done.returncode == 0 or done.stderr


def children_time() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def commands(table) -> None:
    with TemporaryDirectory() as folder, SQLiteStore(Path(folder, "runs.db")) as store:
        Path(folder, "stageflow.toml").write_text(f'default_plan = "orders"\n{PLAN_TOML}')
        in_folder(table.section("Command", children_time, repeats=2), Path(folder), store)


def in_folder(row, folder: Path, store: SQLStore) -> None:
    command = partial(succeeds, folder)

    def on_files(nodes, lines, *words):
        (folder / "graph.json").write_text(json.dumps(pricing(nodes)))
        (folder / "vars.json").write_text(json.dumps(order(lines)))
        return partial(command, *words)

    def resuming(size):
        resume = partial(command, "resume", "--answer", "{}")
        return Prepared(partial(waiting_run, store, size), resume, times=2)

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
