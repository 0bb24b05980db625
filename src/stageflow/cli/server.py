"""`stageflow serve`, `worker`, `token` and `usage`. Each imports the server only when it runs."""

from __future__ import annotations

import csv
import re
import sys
import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import starmap
from math import inf
from typing import TYPE_CHECKING, Annotated

import typer

from stageflow.cli.errors import Misuse
from stageflow.cli.options import ConfigOption
from stageflow.cli.terminal import amount, err, printable, say
from stageflow.config import Config, load_config
from stageflow.extras import require

if TYPE_CHECKING:
    from stageflow.storage.database import T, Work


def register(app: typer.Typer) -> None:
    tokens = typer.Typer(no_args_is_help=True, help="Create, list and revoke tenants' tokens.")
    tokens.command("create")(create_token)
    tokens.command("list")(list_tokens)
    tokens.command("revoke")(revoke_token)
    for command in (serve, worker, usage):
        app.command(rich_help_panel="Server")(command)
    app.add_typer(tokens, name="token", rich_help_panel="Server")


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
    worker: Annotated[bool, typer.Option(help="Whether this process also runs graphs.")] = True,
) -> None:
    """Serve the HTTP API and the editor."""
    _require_server()
    from stageflow.server import process

    process.serve(load_config(config), host, port, worker, say)


def worker(config: ConfigOption = None) -> None:
    """Run graphs from the queue of a server that shares the database."""
    _require_server()
    from stageflow.server import process

    process.work(load_config(config), say)


def create_token(
    tenant: Annotated[str, typer.Option(metavar="NAME", help="Whose runs and bill.")],
    plan: Annotated[
        str | None, typer.Option(metavar="NAME", help="A plan, if not the default_plan.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    _require_server()
    from stageflow.server.db import tokens
    from stageflow.server.plans import with_a_plan

    settings = with_a_plan(load_config(config))
    if not (tenant.isprintable() and re.fullmatch(r"[^\s(](.{0,98}\S)?", tenant)):
        raise Misuse("--tenant: a name is 1 to 100 printable characters, and cannot start with (")
    if (plan := plan or settings.default_plan) is None:
        raise Misuse(f"--plan is needed: one of {', '.join(settings.plans)}")
    settings.plan(plan)
    print(_transact(settings, partial(tokens.create, tenant=tenant, plan=plan)))


def list_tokens(config: ConfigOption = None) -> None:
    """List the tokens by id."""
    _require_server()
    from stageflow.server.db import tokens

    rows = [
        (token.id, token.tenant, token.plan, _utc_minute(token.created), _utc_minute(token.revoked))
        for token in _transact(load_config(config), tokens.listing)
    ]
    _print_columns(("id", "tenant", "plan", "created", "revoked"), rows)


def revoke_token(
    token: Annotated[str, typer.Argument(help="Its id, or the token itself.")],
    config: ConfigOption = None,
) -> None:
    """Refuse a token from now on. Runs that it started go on."""
    _require_server()
    from stageflow.server.db import tokens

    if not _transact(load_config(config), partial(tokens.revoke, id_or_token=printable(token))):
        raise Misuse("no such token; `stageflow token list` shows their ids")
    say("Revoked.", to=err())


def usage(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A UTC month, if not this one.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show what each tenant used in a month, and what it costs."""
    _require_server()
    from stageflow.server.db import ledger
    from stageflow.server.usage import money, priced, total

    settings, month = load_config(config), month or ledger.month_of()
    if not re.fullmatch(ledger.MONTH_PATTERN, month):
        raise Misuse(f"--month: expected a month such as {ledger.month_of()}, got {month!r}")
    spend = _transact(settings, partial(ledger.spend_by_tenant, month=month))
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
        _print_columns(("tenant", "meter", "amount", "price", "cost"), rows, numbers_from=2)


def _print_columns(
    headers: Sequence[str], rows: Iterable[Sequence[str | None]], numbers_from: float = inf
) -> None:
    """As `table` looks. Rich takes half a millisecond for a row, and there can be thousands."""
    from rich.cells import cell_len

    cells = [headers, *([printable(cell or "") for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return f"  {space}{cell}" if place >= numbers_from else f"  {cell}{space}"

    head, *body = ("".join(starmap(padded, enumerate(row))).rstrip() for row in cells)
    say((head, "dim"))
    sys.stdout.writelines(f"{line}\n" for line in body)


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


def _utc_minute(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M", time.gmtime(moment))


def _transact(config: Config, work: Work[T]) -> T:
    from stageflow.server.db.database import Records

    with Records(config.database) as records:
        return records.database.write(work)


def _require_server() -> None:
    require("server", "fastapi", "dbos", "uvicorn", "alembic")
