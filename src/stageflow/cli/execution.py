"""What `run` and `resume` share: run a session, say how it ended, and exit accordingly."""

import shlex
import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

import typer

from stageflow import Session, Tenant
from stageflow.cli.driver import Driver, Ending, nodes_of
from stageflow.cli.errors import ExitCode
from stageflow.cli.options import LoadedConfig
from stageflow.cli.progress import Progress
from stageflow.cli.report import print_ending
from stageflow.cli.stores import store_words
from stageflow.cli.terminal import as_json, cut, err, lines_of, print_json, say

_EXIT_CODES = {
    "completed": ExitCode.COMPLETED,
    "failed": ExitCode.FAILED,
    "budget_exceeded": ExitCode.BUDGET_EXCEEDED,
    "waiting": ExitCode.WAITING,
    "stopped": ExitCode.INTERRUPTED,
    "interrupted": ExitCode.INTERRUPTED,
}
_SAMPLES = {"bool": True, "int": 0, "float": 0, "number": 0}


class Execution:
    """One command's run. Build its session with `options`, then call `finish`."""

    def __init__(
        self,
        host: LoadedConfig,
        store: str | None,
        tenant: str | None,
        *,
        json: bool,
        traceback: bool,
    ) -> None:
        self._host = host
        self._store = store
        self._tenant = [] if tenant is None else ["--tenant", tenant]
        self._traceback = traceback
        self._progress = None if json else Progress()
        self.options: dict[str, Any] = {
            "policy": host.policy,
            "label": host.plan or "",  # so that `resume` finds the plan again
            "tenant": None if tenant is None else Tenant(tenant, host.plan),
            "services": host.config.services(),
            "secrets": host.config.secrets(),
            "event_handler": self._progress and self._progress.on_event,
        }

    def finish(self, session: Session) -> NoReturn:
        progress, store = self._progress, self._store
        if progress:
            _print_heading(session, self._host, progress)
        driver = Driver(session, progress, durable=store is not None)
        with redirect_stdout(sys.stdout if progress else sys.stderr):  # stages may print
            ending = driver.drive()
        if self._traceback and driver.traceback:
            for text in lines_of(driver.traceback):
                say(text, to=err())
        if progress:
            print_ending(ending, session.limits)
            _print_next_step(session.id, ending, [*self._host.options, *self._tenant], store)
        else:
            print_json(ending if store is None else {"id": session.id, **ending})
        raise typer.Exit(_EXIT_CODES[ending["status"]])


def _print_heading(session: Session, host: LoadedConfig, progress: Progress) -> None:
    document = session.pipeline.to_dict()
    metadata = document.get("metadata")
    title = metadata.get("title") if isinstance(metadata, dict) else None
    name = (cut(title, 60) + "  ", "bold") if isinstance(title, str) else ""
    say(name, (f"run {session.id} · {host.plan_label}", "dim"))
    say()
    progress.fit(nodes_of(document))


def _print_next_step(run_id: str, ending: Ending, options: list[str], store: str | None) -> None:
    status = ending["status"]
    if store is None:
        if status == "waiting":
            say()
            say("The input ended with no answer. To answer later, run with --store runs.db.")
        return
    resume = ["stageflow", "resume", run_id, *store_words(store), *options]
    if status == "budget_exceeded":
        _suggest("To go on under a larger plan:", [*resume, "--plan", "PLAN"])
    elif status == "failed":
        _suggest("To go on from the node that failed:", [*resume, "--retry"])
    elif status == "waiting" and not ending["waiting"]["requests"]:
        _suggest("To go on when the time has come:", resume)
    elif status == "waiting" and ending["result"]:
        _suggest("To answer:", [*resume, *_answer_words(ending["waiting"]["requests"])])
    elif status == "waiting":  # cut off in a stage's question, which no store keeps
        _suggest("To run the stage again, and answer on standard input:", resume)
    elif status == "interrupted":
        _suggest("To go on:", resume)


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
