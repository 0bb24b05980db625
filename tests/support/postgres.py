"""Fixtures that give a test an empty database. They need a server in STAGEFLOW_TEST_POSTGRES."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import pytest
import sqlalchemy as sa


@contextmanager
def new_database(template: str | None = None) -> Iterator[str]:
    """The URL of a new Postgres database, dropped after the block. It copies `template`'s."""
    server = os.environ.get("STAGEFLOW_TEST_POSTGRES")
    if not server:
        pytest.skip("needs Postgres: set STAGEFLOW_TEST_POSTGRES=postgresql://user@host/postgres")
    url = sa.make_url(server)
    name = f"stageflow_test_{uuid4().hex}"
    admin = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        isolation_level="AUTOCOMMIT",
        poolclass=sa.NullPool,
    )
    with admin.connect() as connection:
        original = sa.make_url(template).database if template else "template1"
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {original}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url() -> Iterator[str]:
    with new_database() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path) -> str:
    """The URL of an SQLite file that does not exist yet."""
    return f"sqlite:///{tmp_path / 'runs.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request) -> str:
    """Runs the test once on each kind of database."""
    return request.getfixturevalue(f"{request.param}_url")
