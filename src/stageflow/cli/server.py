"""`stageflow serve`, `worker` and `usage`. Each imports the server only when it runs."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterable
from functools import partial
from typing import Annotated

import typer

from stageflow.cli import tenants
from stageflow.cli.errors import Misuse
from stageflow.cli.options import ConfigOption
from stageflow.cli.serving import print_columns, require_server, transact
from stageflow.cli.terminal import amount, printable, say
from stageflow.config import load_config


def register(app: typer.Typer) -> None:
    for command in (serve, worker, usage):
        app.command(rich_help_panel="Server")(command)
    app.add_typer(tenants.tenant_commands, name="tenant", rich_help_panel="Server")
    app.add_typer(tenants.token_commands, name="token", rich_help_panel="Server")


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
    worker: Annotated[bool, typer.Option(help="Whether this process also runs graphs.")] = True,
) -> None:
    """Serve the HTTP API and the editor."""
    require_server()
    from stageflow.server import process

    process.serve(load_config(config), host, port, worker, say)


def worker(config: ConfigOption = None) -> None:
    """Run graphs from the queue of a server that shares the database."""
    require_server()
    from stageflow.server import process

    process.work(load_config(config), say)


def usage(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A UTC month, if not this one.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show what each tenant used in a month, and what it costs."""
    require_server()
    from stageflow.server.db import ledger
    from stageflow.server.usage import money, priced, total

    settings, month = load_config(config), month or ledger.month_of()
    if not re.fullmatch(ledger.MONTH_PATTERN, month):
        raise Misuse(f"--month: expected a month such as {ledger.month_of()}, got {month!r}")
    spend = transact(settings, partial(ledger.spend_by_tenant, month=month))
    bills = {n: priced(spend[n], settings.prices) for n in sorted(spend) if tenant in (None, n)}
    if as_csv:
        _print_csv(
            (month, name, line.meter, line.spent, money(line.price), money(line.cost))
            for name, lines in bills.items()
            for line in lines
        )
        return
    say(f"Usage in {month}" if bills else f"No usage in {month}")
    rows = []
    for name, lines in bills.items():
        for line in lines:
            rows.append(
                (name, line.meter, amount(line.spent), money(line.price, 2), money(line.cost, 2))
            )
        rows.append((name, "total", "", "", money(total(lines), 2)))
    if rows:
        print_columns(("tenant", "meter", "amount", "price", "cost"), rows, numbers_from=2)


def _print_csv(rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("month", "tenant", "meter", "amount", "price", "cost"))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A cell that no spreadsheet takes for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
