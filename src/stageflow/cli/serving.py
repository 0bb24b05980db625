"""What the server's commands share."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from itertools import starmap
from math import inf
from typing import TYPE_CHECKING

from stageflow.cli.terminal import printable, say
from stageflow.config import Config
from stageflow.extras import require

if TYPE_CHECKING:
    from stageflow.storage.database import T, Work


def require_server() -> None:
    require(
        "server", "starlette", "dbos", "uvicorn", "alembic", "jwt", "prometheus_client", "cronsim"
    )


def transact(config: Config, work: Work[T]) -> T:
    from stageflow.server.db import notices
    from stageflow.server.db.database import Records

    with Records(config.database) as records:
        notices.subscribe(records, config)
        return records.database.write(work)


def print_columns(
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
