"""Rows as CSV, in which no text becomes a spreadsheet's formula."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Final

from stageflow.builtins import json_text
from stageflow.builtins.containers import ContainerStage, batches
from stageflow.builtins.text import TextBuilder
from stageflow.values import to_json

_SIGN: Final = "[-=+@＝＋－＠]"
_FORMULA: Final = re.compile(rf"'*+(?:[\t\r\n]|\s*+{_SIGN})")
"""Marks that are there already count, so that reading takes off only the one that was added."""
_NEGATIVE: Final = re.compile(r"-[0-9]++(?:[.,][0-9]++)?")
# Any delimiter, since a spreadsheet splits at the one of its locale.
_SPLITS: Final = r",;|\t\r\n"
_NEEDS_QUOTES: Final = re.compile(rf'["{_SPLITS}]')
# Only the delimiter that began it ends a number: after a semicolon, `-1,5*A1` is a formula.
_NUMBER_ALONE: Final = r"-[0-9.]++(?:e[-+][0-9]++)?(?:\1|[\]}\r\n]|\Z)"
_INNER_FORMULA: Final = re.compile(
    rf"""([{_SPLITS}])(?:[^\S\t\r\n]|["'])*+(?={_SIGN})(?!{_NUMBER_ALONE})"""
)
"""What comes before one. Split at another delimiter than ours, a cell's quotes do not hold."""
_PIECE: Final = re.compile(rf"(?s).{{1,10000}}[^{_SPLITS}]*+")


def guarded(cell: str) -> str:
    """With the apostrophe that tells a spreadsheet "this is text", wherever that is needed."""
    return _guard_start(_guard_inside(cell))


def unguarded(cell: str) -> str:
    if "'" not in cell:
        return cell
    cell = cell[1:] if cell.startswith("'") and _guard_start(cell[1:]) == cell else cell
    return _INNER_FORMULA.sub(lambda before: before[0].removesuffix("'"), cell)


def _guard_start(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell) else cell


def _guard_inside(text: str) -> str:
    return _INNER_FORMULA.sub(lambda before: f"{before[0]}'", text)


async def written(
    stage: ContainerStage, rows: Sequence[Any], delimiter: str, columns: Sequence[Any] | None = None
) -> str:
    text = TextBuilder(stage)

    async def write(cells: Iterable[Any]) -> None:
        index, cell = -1, ""
        for index, value in enumerate(cells):
            cell = await _cell(stage, value)
            if _NEEDS_QUOTES.search(cell):
                cell = await _quoted(stage, cell)
            await text.write(delimiter + cell if index else cell)
        # Readers pass over a blank line, so a lone empty cell has quotes.
        await text.write('""\r\n' if index == 0 and not cell else "\r\n")

    if columns is None:
        columns = await _keys(stage, rows) if rows and isinstance(rows[0], dict) else ()
    if columns:
        await write(columns)
    for index, row in enumerate(rows):
        if isinstance(row, list) and len(row) > len(columns) > 0:
            raise stage.refusal(f"rows[{index}] has {len(row)} cells for {len(columns)} columns")
        await write(map(row.get, columns) if isinstance(row, dict) else row)
    return await text.finish()


async def _quoted(stage: ContainerStage, cell: str) -> str:
    pieces = []
    for piece in _PIECE.finditer(cell):
        after = cell[piece.end() : piece.end() + 1]  # it decides whether a last number is alone
        pieces.append(_guard_inside(piece[0] + after).removesuffix(after).replace('"', '""'))
        await stage._attempt.yield_if_due()
    return f'"{"".join(pieces)}"'


async def _keys(stage: ContainerStage, rows: Sequence[dict[Any, Any]]) -> list[str]:
    """In the order of their first appearance."""
    keys: dict[str, None] = {}
    for index, row in enumerate(rows):
        for batch in batches(row):
            if not all(isinstance(key, str) for key in batch):
                raise stage.refusal(f"rows[{index}] has a key that is not a string")
            keys.update(dict.fromkeys(batch))
            await stage._attempt.yield_if_due()
        await stage._attempt.yield_if_due()
    return list(keys)


async def _cell(stage: ContainerStage, value: Any) -> str:
    if isinstance(value, (list, dict)):
        return await json_text.written(stage, value)
    value = value if type(value) is str else to_json(value)
    if isinstance(value, str):
        return _guard_start(value)
    return "" if value is None else json_text.scalar(stage, value)
