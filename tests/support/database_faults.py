"""Ways to make a test's own database fail as a real one does."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from stageflow.storage import SQLStore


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
def full_disk(store: SQLStore) -> Iterator[None]:
    """An SQLite store's file cannot grow, so an entry of over a page does not fit."""

    def stop_growth(driver, *_):
        driver.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size

    store.close()
    sa.event.listen(store.database.engine, "checkout", stop_growth)
    yield
    sa.event.remove(store.database.engine, "checkout", stop_growth)
    store.close()
