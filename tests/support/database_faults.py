"""Ways to make a test's own database fail as a real one does."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from stageflow.storage import SQLStore

_TABLES = sa.text(
    "SELECT schemaname || '.' || tablename FROM pg_tables"
    " WHERE schemaname = 'dbos' OR starts_with(tablename, 'stageflow')"
)


def execute(url: str, *statements: str) -> None:
    """Run SQL behind the back of any store that is open."""
    with SQLStore(url) as other:
        other.database.write(lambda connection: [*map(connection.exec_driver_sql, statements)])


@contextmanager
def locked(url: str) -> Iterator[None]:
    """Another client holds the lock that an append needs. Reading is still possible."""
    with SQLStore(url, timeout=600) as other:
        other.database.open()
        with other.database.engine.connect() as connection:
            sqlite = connection.dialect.name == "sqlite"
            lock = "BEGIN IMMEDIATE" if sqlite else "LOCK stageflow_entries IN EXCLUSIVE MODE"
            connection.exec_driver_sql(lock)
            yield


@contextmanager
def full_postgres_disk(url: str) -> Iterator[None]:
    """Adding to any table fails with the error that Postgres gives when a file cannot grow."""
    refuse = "RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'"
    execute(
        url,
        "CREATE TABLE disk AS SELECT true AS is_full",
        "CREATE FUNCTION extend() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        f" IF (SELECT is_full FROM public.disk) THEN {refuse}; END IF; RETURN NEW; END $$",
    )
    with SQLStore(url) as other:
        tables = other.database.read(lambda connection: connection.scalars(_TABLES).all())
    # One transaction for each, which cannot deadlock with those who are using the tables.
    for table in tables:
        trigger = f"TRIGGER disk BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW"
        execute(url, f"CREATE {trigger} EXECUTE FUNCTION extend()")
    yield
    execute(url, "DELETE FROM disk")


@contextmanager
def full_disk(store: SQLStore) -> Iterator[None]:
    """An SQLite store's file cannot grow, so an entry of over a page does not fit."""

    def stop_growth(driver, *_):
        driver.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size

    store.close()
    sa.event.listen(store.database.engine, "checkout", stop_growth)
    yield
    sa.event.remove(store.database.engine, "checkout", stop_growth)
    store.close()
