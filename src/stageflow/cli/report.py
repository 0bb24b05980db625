"""How a run ended, what it gave, and its bill."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stageflow.cli.driver import Ending
from stageflow.cli.questions import Request, describe, details, moment
from stageflow.cli.terminal import (
    as_json,
    count,
    cut,
    line,
    lines_of,
    meter_amount,
    plain,
    printable,
    say,
    show,
    table,
)
from stageflow.metering.meters import GAUGES
from stageflow.policy import Limits

if TYPE_CHECKING:
    from rich.text import Text

_BAR = 20
_MOST_LINES = 20
_LONGEST_LINE = 1000


def print_ending(ending: Ending, limits: Limits) -> None:
    say()
    _print_verdict(ending)
    if ending["status"] == "completed":
        _print_values([*(ending["result"] or {}).items(), *ending["artifacts"].items()])
    stopped_by = ending["result"]["meter"] if ending["status"] == "budget_exceeded" else None
    say()
    _print_meters(ending["meters"], limits, stopped_by)


def _print_verdict(ending: Ending) -> None:
    match ending["status"]:
        case "completed":
            say(("✓ Completed", "bold green"))
        case "failed":
            say(("✗ Failed", "bold red"), f" at {ending['node']}" if ending["node"] else "")
            for text in _clipped(lines_of(ending["error"])):
                say("  ", text)
        case "budget_exceeded":
            stop = ending["result"]
            reached = f"{stop['meter']} would reach {meter_amount(stop['meter'], stop['spent'])}"
            allowed = f"the plan allows {meter_amount(stop['meter'], stop['limit'])}"
            say(("■ Budget exceeded", "bold yellow"), f": {reached}, and {allowed}")
        case "waiting":
            say(("◷ Waiting", "bold magenta"))
            waiting = ending["waiting"]
            if not waiting["requests"]:
                say("  ", (waiting["node"], "bold"), f" sleeps until {moment(waiting['due'])}")
            _print_requests(waiting["requests"])
        case status:
            say((f"■ {status.capitalize()}", "bold yellow"))


def _print_requests(requests: list[Request]) -> None:
    for request in requests[:_MOST_LINES]:
        named = f"  (request {request['id']})" if len(requests) > 1 else ""
        say("  ", (request["node"], "bold"), " ", describe(request), (named, "dim"))
        for shown in details(request):
            say(("    │ ", "dim"), shown)
    if len(requests) > _MOST_LINES:
        say((f"  … and {count(len(requests) - _MOST_LINES, 'more request')}", "dim"))


def _print_values(values: list[tuple[str, Any]]) -> None:
    grid = table("", "")
    for name, value in values[:100]:
        shown = line().append("\n".join(map(printable, _clipped(_value_lines(value)))))
        grid.add_row(plain(cut(name, 40), "cyan"), shown)
    if values:
        say()
        show(grid, widest=100)


def _value_lines(value: Any) -> list[str]:
    if isinstance(value, str):
        return lines_of(value)
    text = as_json(value)
    if isinstance(value, list) and len(text) > 60:
        return [as_json(item) for item in value]
    return [text]


def _clipped(lines: list[str]) -> list[str]:
    shown = [cut(text, _LONGEST_LINE) for text in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"… and {len(lines) - _MOST_LINES:,} more (--json prints all)")
    return shown


def _print_meters(meters: Mapping[str, float], limits: Limits, stopped_by: str | None) -> None:
    ceilings = {**limits.counters, **{f"peak_{name}": n for name, n in limits.gauges.items()}}
    peaks = {f"peak_{gauge}" for gauge in GAUGES}
    grid = table("Meter", "Used", "Limit", "", right=("Used", "Limit"))
    for name in sorted(dict.fromkeys([*ceilings, *meters]), key=peaks.__contains__):
        used, limit = meters.get(name, 0), ceilings.get(name)
        stopped = stopped_by is not None and name in (stopped_by, f"peak_{stopped_by}")
        style = "bold yellow" if stopped else "" if used else "dim"
        grid.add_row(
            plain(name, style),
            plain(f"{used:,.3f}" if name == "seconds" else meter_amount(name, used), style),
            plain("–" if limit is None else meter_amount(name, limit), "dim"),
            line() if limit is None else _bar(used, limit, stopped),
        )
    show(grid)


def _bar(used: float, limit: float, stopped: bool) -> Text:
    share = 1.0 if used >= limit else used / limit
    filled = max(round(share * _BAR), 1) if used else 0
    percent = "" if not used else "<1%" if share < 0.01 else f"{share:.0%}"
    colour = "yellow" if stopped or share >= 0.8 else "green"
    return line(("━" * filled, colour), ("─" * (_BAR - filled), "dim"), (f" {percent:>4}", "dim"))
