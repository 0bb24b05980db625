"""Printing. Whatever a graph, a stage or a file says goes through `plain`, and stays text.

Rich is imported on first use, so that `--json` and the server never pay for it.
"""

from __future__ import annotations

import json
import re
import sys
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any

from stageflow.values import to_json

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

# C1 controls, line separators, overrides of text direction, and halves of surrogate pairs.
_UNSAFE = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_TEXT = re.compile(rf"[\x00-\x1f{_UNSAFE}]")
_PIPE_WIDTH = 200


@cache
def out() -> Console:
    return _console(stderr=False)


@cache
def err() -> Console:
    return _console(stderr=True)


def _console(*, stderr: bool) -> Console:
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """`text` on one line, with whatever would steer a terminal spelled out."""
    return _UNSAFE_IN_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: object, style: str = "") -> Text:
    from rich.text import Text

    return Text(printable(str(text)), style)


def line(*parts: str | tuple[str, str]) -> Text:
    """One line, from texts and `(text, style)` pairs."""
    return plain("").join(plain(p) if isinstance(p, str) else plain(*p) for p in parts)


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").expandtabs(4).split("\n")


def say(*parts: str | tuple[str, str], to: Console | None = None) -> None:
    """Print one line, and leave its wrapping to the terminal, so that it can be copied."""
    (to or out()).print(line(*parts), soft_wrap=True)


def table(*headers: str, right: tuple[str, ...] = ()) -> Table:
    """A table in the house style. The columns named in `right` hold numbers."""
    from rich.table import Table

    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(headers))
    for header in headers:
        grid.add_column(header, justify="right" if header in right else "left", overflow="fold")
    return grid


def show(grid: Table, widest: int = _PIPE_WIDTH) -> None:
    """Print a table, without the spaces that would pad the ends of its lines."""
    from rich.text import Text

    options = out().options.update_width(min(out().width, widest))
    for segments in out().render_lines(grid, options):
        row = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        row.rstrip()
        out().print(row, soft_wrap=True)


def amount(number: float) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{number:,.6f}".rstrip("0").rstrip(".")


def money(number: float | str) -> str:
    """With all of its digits, and two decimals at least."""
    whole, _, decimals = f"{Decimal(str(number)):,f}".partition(".")
    return f"{whole}.{decimals:0<2}"


def meter_amount(meter: str, number: float) -> str:
    return money(number) if meter == "cost" else amount(number)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def as_json(value: Any, indent: int | None = None) -> str:
    text = json.dumps(to_json(value), ensure_ascii=False, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: Any) -> None:
    """Print UTF-8 whatever the locale: indented for a person, on one line for a program."""
    sys.stdout.buffer.write(as_json(value, 2 if sys.stdout.isatty() else None).encode() + b"\n")
    sys.stdout.flush()
