"""`stageflow runs` and `stageflow resume`, for the runs that were given a store."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Annotated, Any

import typer

from stageflow import CheckpointConflict, Session, Store
from stageflow.cli import served_runs
from stageflow.cli.check import refusing_invalid
from stageflow.cli.errors import Misuse
from stageflow.cli.execution import Execution
from stageflow.cli.options import (
    ConfigOption,
    JsonOption,
    StagesOption,
    TenantOption,
    TracebackOption,
    load_host,
)
from stageflow.cli.questions import Asker, Request, answer, is_interactive, moment
from stageflow.cli.stores import DEFAULT_STORE, open_store
from stageflow.cli.terminal import meter_amount, plain, print_json, say, show, table
from stageflow.config import Config, load_config
from stageflow.runtime.replay.store import RunStatus, RunSummary

StoreOption = Annotated[
    str, typer.Option("--store", metavar="FILE|URL", help="An SQLite file or a Postgres URL.")
]

_COLOURS = {"completed": "green", "failed": "red", "waiting": "magenta", "running": "cyan"}


def runs(
    store: StoreOption = DEFAULT_STORE,
    status: Annotated[
        RunStatus | None, typer.Option("--status", metavar="STATUS", help="Such as waiting.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="At most N runs. By default 50, or all with --json."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """List the stored runs, last updated first."""
    shown = limit or 50
    with open_store(store) as opened:
        most = limit if json else shown + 1
        found = asyncio.run(opened.runs(status, most))
        others = partial(served_runs.without_journal, status=status, limit=most)
        found += opened.database.read(others)
    found = sorted(found, key=lambda run: run.updated, reverse=True)[:most]
    if json:
        print_json([summary._asdict() for summary in found])
    elif found:
        _print_runs(found, shown)
    else:
        say("No runs.")


def _print_runs(found: list[RunSummary], limit: int) -> None:
    grid = table("Run", "Status", "Updated", "Waits for", "Spent")
    for run in found[:limit]:
        until = f", until {moment(run.deadline)}" if run.deadline else ""
        grid.add_row(
            plain(run.id, "bold"),
            plain(run.status, _COLOURS.get(run.status, "yellow")),
            plain(moment(run.updated), "dim"),
            plain(f"{run.input or 'time'} at {run.node}{until}" if run.node else ""),
            plain(_spent(run.meters), "dim"),
        )
    show(grid)
    if len(found) > limit:
        say(("  … and older runs (see --limit)", "dim"))


def _spent(meters: Mapping[str, float]) -> str:
    counters = (m for m in meters if meters[m] and m != "seconds" and not m.startswith("peak_"))
    return ", ".join(f"{meter_amount(meter, meters[meter])} {meter}" for meter in sorted(counters))


def resume(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="A run that `runs` lists.")],
    store: StoreOption = DEFAULT_STORE,
    text: Annotated[
        str | None, typer.Option("--answer", metavar="JSON", help="Answer the open request.")
    ] = None,
    request_id: Annotated[
        str | None, typer.Option("--request", metavar="ID", help="Which one, if several are open.")
    ] = None,
    takeover: Annotated[
        bool, typer.Option("--takeover", help="Take the run from a process that died.")
    ] = False,
    by: Annotated[
        str | None, typer.Option("--by", metavar="NAME", help="Who gives the answer.")
    ] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Go on from the node that failed the run.")
    ] = False,
    config: ConfigOption = None,
    plan: Annotated[
        str | None, typer.Option("--plan", metavar="NAME", help="A plan, if not the run's last.")
    ] = None,
    no_plan: Annotated[bool, typer.Option("--no-plan", help="Go on with no limits.")] = False,
    stages: StagesOption = None,
    tenant: TenantOption = None,
    json: JsonOption = False,
    traceback: TracebackOption = False,
) -> None:
    """Answer a stored run, retry it, take it over after a crash, or go on under a larger plan."""
    with open_store(store) as opened:
        if asyncio.run(opened.query(partial(served_runs.has, run_id=run_id))):
            raise Misuse(f"run {run_id!r} is the server's: continue it there, so that it is billed")
        if plan is None and not no_plan:
            plan = _last_plan(opened, run_id, load_config(config))
        host = load_host(config, plan, stages, default=False)
        execution = Execution(host, store, tenant, json=json, traceback=traceback)
        # A forgotten --config or --plan must be refused here, and not fail the run.
        with refusing_invalid(f"run {run_id}", host):
            options = {"retry": retry, "validate": True, **execution.options}
            session = asyncio.run(_restore(opened, run_id, takeover, options))
        asyncio.run(_give_answer(session, text, request_id, by))
        execution.finish(session)


def _last_plan(store: Store, run_id: str, config: Config) -> str | None:
    """The default plan may be a larger one, so it is only for a run that names none."""
    name = asyncio.run(Session.stored_label(store, run_id))
    if name == "" or name in config.plans:
        return name or None
    if name is None and (config.default_plan or not config.plans):
        return config.default_plan
    known = "names no plan" if name is None else f"was under plan {name!r}, which is not configured"
    plans = f"--plan (one of {', '.join(config.plans)})" if config.plans else "--config"
    raise Misuse(f"run {run_id!r} {known}: give {plans}, or --no-plan to go on with no limits")


async def _restore(store: Store, run_id: str, takeover: bool, options: dict[str, Any]) -> Session:
    try:
        return await Session.restore(store, run_id, takeover=takeover, **options)
    except CheckpointConflict as error:
        raise Misuse(str(error) if takeover else f"{error} with --takeover") from None


async def _give_answer(
    session: Session, text: str | None, request_id: str | None, by: str | None
) -> None:
    requests = [r for r in session.pending if request_id in (None, r["id"])]
    if not requests and (text is not None or request_id is not None):
        named = "" if request_id is None else f" {request_id!r}"
        raise Misuse(f"run {session.id!r} has no open request{named}")
    if text is not None:
        await _answer_the_one(session, requests, text, by)
    elif is_interactive():
        await Asker(session, by).ask(r for r in requests if (r["deadline"] or inf) > time.time())


async def _answer_the_one(
    session: Session, requests: list[Request], text: str, by: str | None
) -> None:
    if len(requests) > 1:
        ids = ", ".join(request["id"] for request in requests[:10])
        raise Misuse(f"{len(requests)} requests are open; name one with --request: {ids}")
    try:
        await answer(session, requests[0], text, by)
    except (ValueError, LookupError) as error:
        raise Misuse(f"--answer: {error}") from None
