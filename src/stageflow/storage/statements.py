"""Statements that every run or stage executes.

SQLAlchemy spells them for each database, once, and then they go straight to the driver: its own
execution costs several times what the driver's does.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, Final

import msgspec
import sqlalchemy as sa

Values = Mapping[str, Any]

_BY_NAME: Final = {"sqlite": "named", "postgresql": "pyformat"}
_MOST_ROWS: Final = 128
_MOST_IDS: Final = 512


class Statement:
    """Values go in and come out as the driver has them, with no column type in between."""

    def __init__(self, clause: sa.ClauseElement | str) -> None:
        self._clause = sa.text(clause) if isinstance(clause, str) else clause
        self._spelt: dict[tuple[str, int], tuple[str, Values]] = {}

    def execute(self, connection: sa.Connection, ids: Sequence[str] = (), /, **values: Any) -> Any:
        """Returns the driver's cursor. `ids` are what `among_ids` looks for."""
        # Each connection keeps each statement that it has seen, so lists come in few lengths.
        length = 1 << (len(ids) - 1).bit_length() if ids else 0
        sql, constants = self._spell(connection, length)
        listed = {f"ids_{place + 1}": ids[place % len(ids)] for place in range(length)}
        return _execute(connection, sql, {**constants, **listed, **values})

    def rows_for(
        self, connection: sa.Connection, ids: Sequence[str], /, **values: Any
    ) -> Iterator[Any]:
        """The rows of a query with `among_ids`, for any number of ids."""
        for start in range(0, len(ids), _MOST_IDS):
            yield from self.execute(connection, ids[start : start + _MOST_IDS], **values).fetchall()

    def first(self, connection: sa.Connection, /, **values: Any) -> Any:
        """The row of a query that finds at most one, or `None`."""
        # Read to its end, because until then SQLite would keep this connection in the past.
        return next(iter(self.execute(connection, **values).fetchall()), None)

    def _spell(self, connection: sa.Connection, ids: int) -> tuple[str, Values]:
        key = connection.dialect.name, ids
        if key not in self._spelt:
            dialect: Any = type(connection.dialect)
            compiled: Any = self._clause.compile(dialect=dialect(paramstyle=_BY_NAME[key[0]]))
            unknown = {name: None for bind, name in compiled.bind_names.items() if bind.required}
            expanded = compiled.construct_expanded_state({**unknown, "ids": [None] * ids})
            constants = {k: v for k, v in expanded.parameters.items() if v is not None}
            self._spelt[key] = expanded.statement, constants
        return self._spelt[key]


def among_ids(column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return column.in_(sa.bindparam("ids", expanding=True))


class Insert:
    """Adds rows that give every column but a serial number. `then` is the SQL that follows."""

    def __init__(self, table: sa.Table, then: str = "") -> None:
        columns = [column for column in table.c if column is not table.autoincrement_column]
        names = [column.name for column in columns]
        listed = ", ".join(f'"{name}"' for name in names)
        self._head, self._then = f"INSERT INTO {table.name} ({listed})", then
        self._marks = f"({', '.join('?' * len(names))})"
        self.values_of = itemgetter(*names)
        shapes, reads = zip(*map(_in_json, columns), strict=True)
        self.from_json = (
            f"{self._head} SELECT {', '.join(reads)}"
            f" FROM jsonb_to_recordset(%s) AS given ({', '.join(shapes)}) {then}"
        )

    def of_rows(self, count: int) -> str:
        return f"{self._head} VALUES {', '.join([self._marks] * count)} {self._then}"


def replacing(table: sa.Table, but: Collection[str] = ()) -> Insert:
    """An `Insert` whose rows overwrite those with the same key, `but` for some columns."""
    key = [column.name for column in table.primary_key]
    rest = (column.name for column in table.c if column.name not in (*key, *but))
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in rest)
    return Insert(table, f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}")


def _in_json(column: sa.Column[Any]) -> tuple[str, str]:
    """How Postgres is to take a column out of JSON, and how to read it then."""
    name = f'"{column.name}"'
    if isinstance(column.type, sa.LargeBinary):
        return f"{name} text", f"decode({name}, 'base64')"
    return f"{name} {str(column.type).replace('DOUBLE', 'FLOAT')}", name


Additions = Mapping[Insert, Sequence[Values]]


def insert(connection: sa.Connection, additions: Additions) -> None:
    """Add rows to any number of tables, in few statements.

    For Postgres each is a round trip, and for SQLite a wait to get the interpreter back.
    """
    additions = {statement: rows for statement, rows in additions.items() if rows}
    if connection.dialect.name == "sqlite":
        for statement, rows in additions.items():
            for some in _in_few_lengths(rows):
                values = list(chain.from_iterable(map(statement.values_of, some)))
                _execute(connection, statement.of_rows(len(some)), values)
    elif additions:
        texts = [msgspec.json.encode(rows).decode() for rows in additions.values()]
        _execute(connection, _as_one(*additions), texts)


def _in_few_lengths(rows: Sequence[Values]) -> Iterator[Sequence[Values]]:
    """A connection compiles and keeps a statement for each length."""
    start = 0
    while left := len(rows) - start:
        length = min(1 << left.bit_length() - 1, _MOST_ROWS)
        yield rows[start : start + length]
        start += length


@cache
def _as_one(*inserts: Insert) -> str:
    parts = (f"part{place} AS ({each.from_json})" for place, each in enumerate(inserts))
    return f"WITH {', '.join(parts)} SELECT"


def _execute(connection: sa.Connection, sql: str, values: Values | Sequence[Any]) -> Any:
    driver: Any = connection.connection.driver_connection
    try:
        cursor = driver.cursor()
        cursor.execute(sql, values)
    except connection.dialect.loaded_dbapi.Error as error:
        if connection.dialect.is_disconnect(error, driver, None):
            connection.exec_driver_sql("SELECT 1")  # SQLAlchemy must see it, to renew its pool
        raise sa.exc.DBAPIError(sql, None, error) from error
    return cursor
