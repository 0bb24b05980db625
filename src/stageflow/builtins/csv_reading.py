"""CSV as people save it. What could be read in two ways is refused, with a way to settle it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median_high
from typing import Any, Final

from stageflow.builtins.containers import BATCH, ContainerStage
from stageflow.builtins.csv_writing import unguarded
from stageflow.builtins.formats import DELIMITERS
from stageflow.builtins.text import unwrapped
from stageflow.values import freeze
from stageflow.wording import quote

MAX_CELLS: Final = 1_000_000
MAX_ROWS: Final = 250_000
MAX_COLUMNS: Final = 16_384

_SAMPLE_ROWS: Final = 50
_SAMPLE_LENGTH: Final = 200_000
_LINE: Final = re.compile(r"[^\r\n]*+(?:\r*+\n|\r)|[^\r\n]++")
_BREAK: Final = re.compile(r"\r*+\n|\r")
_HINT: Final = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)
_NUMBER: Final = re.compile(r"[-+]?[.,]?\d[\d.,]*+")

Row = list[str]


async def read(
    stage: ContainerStage,
    text: str,
    trim: bool,
    delimiter: str | None = None,
    columns: Sequence[str] | None = None,
    skip: int | None = None,
) -> dict[str, Any]:
    table = _Table(stage, text, delimiter, skip or 0)
    titles = table.pass_titles() if columns is None and skip is None else []
    return await table.read(columns, trim) | {"titles": titles}


class _Table:
    def __init__(self, stage: ContainerStage, text: str, delimiter: str | None, skip: int) -> None:
        self._stage = stage
        self._text = unwrapped(text).removesuffix("\x1a")
        if "\x00" in text:
            raise stage.refusal("the text has NUL characters; is it UTF-16, or not CSV at all?")
        self._line = 1
        """Where the row that is being read begins."""
        hint = _HINT.match(self._text)
        self._skip = max(skip, 1) if hint else skip
        self.delimiter = delimiter or (hint[1] if hint else self._find_delimiter())
        if self._text.count(self.delimiter) > 2 * MAX_CELLS:  # one row is read in one piece
            raise self._too_large()

    def _rows(self, delimiter: str, length: int | None = None) -> Iterator[tuple[int, Row]]:
        """Each row with the number of its first line."""
        matches = _LINE.finditer(self._text, 0, length or len(self._text))
        lines = (match[0] for match in islice(matches, self._skip, None))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        self._line = self._skip + 1
        for row in reader:
            yield self._line, row
            self._line = self._skip + reader.line_num + 1

    def _sample(self, delimiter: str) -> list[tuple[int, Row]]:
        sample = []
        with suppress(csv.Error):  # it counts against this delimiter, and `read` reports it
            for line, row in islice(self._rows(delimiter, _SAMPLE_LENGTH), 20 * _SAMPLE_ROWS):
                if any(map(str.strip, row)):
                    sample.append((line, row))
                if len(sample) == _SAMPLE_ROWS:
                    break
        return sample

    def _find_delimiter(self) -> str:
        """The one that splits the most rows into equally many cells, or else the first row."""
        scores = {}
        for delimiter in DELIMITERS:
            widths = [len(row) for _, row in self._sample(delimiter)]
            common = Counter(width for width in widths if width > 1)
            scores[delimiter] = max(common.values(), default=0), bool(widths) and widths[0] > 1
        best, second, *_ = sorted(DELIMITERS, key=scores.__getitem__, reverse=True)
        if scores[best][0] and scores[best] == scores[second]:
            raise self._stage.refusal(
                f"either {quote(best)} or {quote(second)} could separate cells; pass 'delimiter'"
            )
        return best

    def pass_titles(self) -> list[str]:
        """Move past the rows, such as a report's name, that fill at most half of the columns."""
        sample = self._sample(self.delimiter)
        filled = [sum(1 for cell in row if cell.strip()) for _, row in sample]
        titles: list[str] = []
        for index, (line, row) in enumerate(sample):
            below = filled[index + 1 :] or [0]
            usual = max(median_high(below), min(max(below), 2))
            # A header may well leave its first cell empty, and a title does not.
            if row[0].strip() and filled[index] * 2 <= usual:
                titles.append(self.delimiter.join(row).rstrip(f"{self.delimiter} "))
                continue
            if titles and (median_high(below) < 2 or self._is_data(line, row)):
                raise self._stage.refusal(
                    f"either line {sample[0][0]} or line {line} could be the header; pass 'skip'"
                    " with the number of lines above it, and 'delimiter' if that is not"
                    f" {quote(self.delimiter)}"
                )
            self._skip = line - 1
            break
        return titles

    def _is_data(self, line: int, row: Row) -> bool:
        """One column of `1,5` or `Lee, Ann` under its name looks like a table under a title."""
        written = next(islice(_LINE.finditer(self._text), line - 1, None))[0]
        is_prose = self.delimiter == "," and len(row) == 2 and ", " in written
        return is_prose or any(_NUMBER.fullmatch(cell.strip()) for cell in row)

    async def read(self, columns: Sequence[str] | None, trim: bool) -> dict[str, Any]:
        stage, rows, weight = self._stage, [], 0
        names = None if columns is None else self._names(columns)
        try:
            for line, row in self._rows(self.delimiter):
                await stage._attempt.yield_if_due()
                cells = self._cells(line, row, trim)
                if not cells:
                    continue
                if names is None:
                    names = self._names(cells)
                    continue
                if len(cells) > len(names):
                    raise stage.refusal(
                        f"line {line} has {len(cells)} cells for {len(names)} columns;"
                        f" a cell that holds {quote(self.delimiter)} needs quotes"
                    )
                cells += [""] * (len(names) - len(cells))
                rows.append(freeze(dict(zip(names, cells, strict=True))))
                if len(rows) > MAX_ROWS or len(rows) * len(names) > MAX_CELLS:
                    raise self._too_large()
                if not len(rows) % BATCH:
                    weight += await stage.weigh(rows[-BATCH:])
                    stage.require_room(weight, len(rows))
        except csv.Error as error:
            raise stage.refusal(f"line {self._line}: {_cause(error)}") from None
        weight += await stage.weigh(rows[len(rows) - len(rows) % BATCH :])
        stage.require_room(weight, len(rows))
        return {"rows": await stage.seal(rows, weight, 2), "columns": names or []}

    def _cells(self, line: int, row: Row, trim: bool) -> Row:
        """Without the empty ones at the end, which a spreadsheet pads rows with."""
        if len(row) > MAX_COLUMNS:
            raise self._stage.refusal(f"line {line} has more than {MAX_COLUMNS:,} cells")
        while row and not row[-1].strip():
            row.pop()
        cells = map(str.strip, row) if trim else row
        return [unguarded(_BREAK.sub("\n", cell) if "\r" in cell else cell) for cell in cells]

    def _names(self, header: Sequence[str]) -> list[str]:
        names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
        for name, count in Counter(names).items():
            if count > 1:
                raise self._stage.refusal(
                    f"{count} columns are named {quote(name)}; rename them by 'columns' and 'skip'"
                )
        return names

    def _too_large(self) -> Exception:
        return self._stage.refusal(f"a table has at most {MAX_ROWS:,} rows and {MAX_CELLS:,} cells")


def _cause(error: csv.Error) -> str:
    said = str(error)
    if "unexpected end" in said:
        return "a quote is opened and never closed"
    if "expected after" in said:
        return 'a quote inside a quoted cell must be written twice, as ""'
    if "field limit" in said:
        return f"a cell has more than {csv.field_size_limit():,} characters"
    return said
