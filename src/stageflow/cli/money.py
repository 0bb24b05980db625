"""`stageflow usage` and `stageflow credit`. Each imports the server only when it runs."""

from __future__ import annotations

import csv
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple
from uuid import uuid4

import typer

from stageflow.builtins.csv_writing import guarded
from stageflow.cli.errors import Misuse
from stageflow.cli.options import ConfigOption, JsonOption
from stageflow.cli.serving import print_columns, require_server
from stageflow.cli.tenants import ACTOR, TenantArgument
from stageflow.cli.terminal import amount, money, print_json, printable, say
from stageflow.config import Config, load_config
from stageflow.metering.prices import money_text

if TYPE_CHECKING:
    from stageflow.server.db.database import Records
    from stageflow.server.plans import ServedPlan
    from stageflow.server.service.directory import Directory
    from stageflow.server.usage import Month


class By(StrEnum):
    pipeline = "pipeline"
    day = "day"


class _Line(NamedTuple):
    """One line of an invoice."""

    group: str
    meter: str
    amount: str
    price: str | None
    cost: str | None
    note: str = ""


def usage(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A UTC month, if not this one.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant.")] = None,
    by: Annotated[By | None, typer.Option(help="Split each tenant's lines.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print an invoice as CSV.")] = False,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what each tenant used in a month, and what it cost."""
    require_server()
    from stageflow.server.db import credits, ledger, sums
    from stageflow.server.usage import Month

    settings, period = load_config(config), month or ledger.month_of()
    grouping: Any = by and by.value
    if not re.fullmatch(ledger.MONTH_PATTERN, period):
        raise Misuse(f"--month: expected a month such as {ledger.month_of()}, got {period!r}")
    if as_csv and json:
        raise Misuse("give --csv or --json, not both")

    def read(connection: Any) -> list[tuple[Month, ServedPlan]]:
        names = (
            [printable(tenant)]
            if tenant
            else sorted(
                {*sums.by_tenant(connection, period), *credits.adjusted_tenants(connection, period)}
            )
        )
        plans = {name: directory.stored_plan(connection, name) for name in names}
        return [(Month(connection, name, period, grouping), plans[name]) for name in names]

    with _opened(settings) as (records, directory):
        months = records.database.read(read)
    months = [(m, plan) for m, plan in months if m.lines or m.adjustments or plan.prepaid]
    if json:
        print_json([found.report(plan, settings.currency) for found, plan in months])
    elif as_csv:
        _print_csv([found for found, _ in months], grouping, settings.currency)
    elif months:
        resets = time.strftime("%Y-%m-%d", time.gmtime(ledger.month_ends(period)))
        say(f"Usage in {period}, in {settings.currency}. The month turns on {resets}, UTC.")
        _print_table(months, grouping)
    else:
        say(f"No usage in {period}")


def credit(
    tenant: TenantArgument,
    amount: Annotated[str, typer.Argument(help="Such as 25.00. A negative one takes back.")],
    note: Annotated[str | None, typer.Option(help="For the invoice and the audit log.")] = None,
    key: Annotated[
        str | None, typer.Option(help="An idempotency key: given again, nothing changes.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Top up a prepaid tenant, or adjust this month's bill of any other."""
    require_server()
    import asyncio

    from stageflow.server.service.credit import CreditBody, give

    settings, body = load_config(config), CreditBody(amount, note)
    once = uuid4().hex if key is None else key
    with _opened(settings) as (records, directory):
        balance = asyncio.run(give(records, directory, ACTOR, printable(tenant), once, body))
    if balance is None:
        say("The plan is not prepaid, so this month's bill was adjusted.")
    else:
        say(f"Balance: {money(balance)} {settings.currency}")


@contextmanager
def _opened(settings: Config) -> Iterator[tuple[Records, Directory]]:
    from stageflow.server.db import notices
    from stageflow.server.db.database import Records
    from stageflow.server.plans import served_plans
    from stageflow.server.service.directory import Directory
    from stageflow.server.service.old_rows import price_old_rows

    with Records(settings.database) as records:
        notices.subscribe(records, settings)
        directory = Directory(settings, served_plans(settings), records)
        price_old_rows(settings, directory, records)
        yield records, directory


def _lines(month: Month, by: str | None) -> Iterator[_Line]:
    """One for each meter and price, so that amount times price is cost."""
    for group, lines in sorted((month.groups or {"": month.lines}).items()):
        for line in sorted(lines, key=lambda line: line.meter):
            cost = None if line.cost is None else money_text(line.cost)
            if line.meter == "cost":  # what stages charged as money
                yield _Line(group, line.meter, cost or "0", "1", cost)
            else:
                yield _Line(group, line.meter, money_text(line.amount), line.price, cost)
    for each in month.adjustments:
        day = time.strftime("%Y-%m-%d", time.gmtime(each["time"])) if by == "day" else ""
        yield _Line(day, "adjustment", "1", each["amount"], each["amount"], each["note"] or "")


def _print_table(months: list[tuple[Month, ServedPlan]], by: str | None) -> None:
    rows = []
    for month, plan in months:
        closing = [_Line("", "total", "", None, month.total)]
        if balance := month.credit(plan):
            closing.append(_Line("", "credit left", "", None, balance["balance"]))
        for line in (*_lines(month, by), *closing):
            meter = f"{line.meter}: {line.note}" if line.note else line.meter
            spent = line.amount and amount(
                float(line.amount) if "." in line.amount else int(line.amount)
            )
            figures = spent, line.price and money(line.price), line.cost and money(line.cost)
            rows.append((month.tenant, *([line.group] if by else []), meter, *figures))
    headers = ("tenant", *([by] if by else []), "meter", "amount", "price", "cost")
    print_columns(headers, rows, numbers_from=len(headers) - 3)


def _print_csv(months: list[Month], by: str | None, currency: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    headers = ("meter", "amount", "price", "cost", "currency", "note")
    writer.writerow(("month", "tenant", *([by] if by else []), *headers))
    for month in months:
        for line in _lines(month, by):
            names = map(_inert, (month.tenant, *([line.group] if by else []), line.meter))
            figures = line.amount, line.price, line.cost
            writer.writerow((month.month, *names, *figures, currency, _inert(line.note)))


def _inert(cell: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    return guarded(printable(cell))
