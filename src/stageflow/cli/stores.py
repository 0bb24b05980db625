"""The `--store` option: an SQLite file or a Postgres URL."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from stageflow.cli.errors import Misuse

if TYPE_CHECKING:
    from stageflow.storage import SQLStore

DEFAULT_STORE = "runs.db"
_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|([?&]password=)[^&]*")


@contextmanager
def open_store(location: str, *, create: bool = False) -> Iterator["SQLStore"]:
    from stageflow.storage import SQLiteStore, SQLStore

    file = location.removeprefix("sqlite:///")
    is_url = "://" in file
    if not (is_url or create or Path(file).exists()):
        raise Misuse(f"there is no store at {file}; name one with --store")
    with SQLStore(location) if is_url else SQLiteStore(file) as store:
        asyncio.run(store.due(0))  # connect and migrate now, and not on the run's clock
        yield store


def store_words(location: str) -> list[str]:
    """The option that names this store again, in a command that is printed: with no password."""
    if location == DEFAULT_STORE:
        return []
    return ["--store", _PASSWORD.sub(r"\1\2...", location)]
