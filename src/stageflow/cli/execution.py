"""What `run` and `resume` share: run a session, say how it ended, and exit accordingly."""

import shlex
import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

import typer

from stageflow import Session
from stageflow.cli.driver import Driver, Ending, nodes_of
from stageflow.cli.errors import ExitCode
from stageflow.cli.options import Host
from stageflow.cli.progress import Progress
from stageflow.cli.report import print_ending
from stageflow.cli.stores import store_words
from stageflow.cli.terminal import as_json, cut, err, lines_of, print_json, say
from stageflow.policy import Limits

_EXIT_CODES = {
    "completed": ExitCode.COMPLETED,
    "failed": ExitCode.FAILED,
    "budget_exceeded": ExitCode.BUDGET_EXCEEDED,
    "waiting": ExitCode.WAITING,
    "stopped": ExitCode.INTERRUPTED,
    "interrupted": ExitCode.INTERRUPTED,
}
_SAMPLES = {"bool": True, "int": 0, "float": 0, "number": 0}


def execute(
    session: Session, host: Host, store: str | None, *, json: bool, traceback: bool
) -> NoReturn:
    driver = Driver(session, None if json else _begin(session, host), durable=store is not None)
    with redirect_stdout(sys.stderr if json else sys.stdout):  # stages may print
        ending = driver.drive()
    if traceback and driver.traceback:
        for text in lines_of(driver.traceback):
            say(text, to=err())
    if json:
        print_json(ending if store is None else {"id": session.id, **ending})
    else:
        print_ending(ending, host.policy.limits if host.policy else Limits())
        _print_next_step(session.id, ending, host, store)
    raise typer.Exit(_EXIT_CODES[ending["status"]])


def _begin(session: Session, host: Host) -> Progress:
    document = session.pipeline.to_dict()
    metadata = document.get("metadata")
    title = metadata.get("title") if isinstance(metadata, dict) else None
    name = (cut(title, 60) + "  ", "bold") if isinstance(title, str) else ""
    say(name, (f"run {session.id} · {host.plan_label}", "dim"))
    say()
    return Progress(node_width=min(max(len(node["id"]) for node in nodes_of(document)), 24))


def _print_next_step(run_id: str, ending: Ending, host: Host, store: str | None) -> None:
    status = ending["status"]
    if store is None:
        if status == "waiting":
            say()
            say("The input ended with no answer. To answer later, run with --store runs.db.")
        return
    resume = ["stageflow", "resume", run_id, *store_words(store), *host.options]
    plan = [] if host.plan is None else ["--plan", host.plan]
    if status == "waiting":
        _suggest("To answer:", [*resume, *plan, *_answer_words(ending["waiting"]["requests"])])
    elif status == "budget_exceeded":
        _suggest("To go on under a larger plan:", [*resume, "--plan", "PLAN"])
    elif status == "interrupted":
        _suggest("To go on:", [*resume, *plan])


def _answer_words(requests: list[dict[str, Any]]) -> list[str]:
    schema = requests[0]["payload_schema"]
    fields = schema.items() if isinstance(schema, dict) else ()
    sample = {name: _SAMPLES.get(str(kind), "...") for name, kind in fields}
    named = ["--request", requests[0]["id"]] if len(requests) > 1 else []
    return [*named, "--answer", as_json(sample)]


def _suggest(purpose: str, words: list[str]) -> None:
    say()
    say(purpose)
    say("  ", (shlex.join(words), "cyan"))
