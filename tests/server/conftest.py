"""Deployments for the server's tests. Most tests share one, and each brings its own tenants."""

import shutil
from contextlib import ExitStack

import pytest

from stageflow.server.db.database import Records
from stageflow.server.queue import Queue
from tests.server.deployment import Deployment
from tests.support.postgres import new_database

LAYOUTS = ("split_on_postgres", "one_process", "split_on_sqlite")

_running = {}
_to_stop = ExitStack()


def sharers(item):
    """A name for the tests that share a deployment with this one, or None if it has its own."""
    chosen = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = [name for name in (*chosen, *item.fixturenames) if isinstance(name, str)]
    if layout := next((layout for layout in LAYOUTS if layout in names), None):
        return f"{item.path.parent.name}.{layout}"
    return None if "tmp_path" in names or "database_url" in names else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a deployment run in a row, in one process, and before the others."""
    groups = {}
    for item in items:
        name = sharers(item) if item.nodeid.startswith("tests/server/") else None
        groups.setdefault(name, []).append(item)
        if name:
            item.add_marker(pytest.mark.xdist_group(name))
    alone = groups.pop(None, [])
    items[:] = [item for group in sorted(groups.values(), key=len, reverse=True) for item in group]
    items += alone


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """An idle deployment still polls its database, so it ends with the last test of its row."""
    if nextitem is None or sharers(nextitem) != sharers(item):
        _running.clear()
        _to_stop.close()


def pytest_sessionfinish():
    _to_stop.close()  # after Ctrl-C


def migrate(url):
    with Records(url) as records:
        records.database.open()
        Queue(records.database, ()).migrate()
    return url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    file = tmp_path_factory.mktemp("template") / "stageflow.db"
    migrate(f"sqlite:///{file}")
    return file


@pytest.fixture(scope="session")
def postgres_template():
    with new_database() as url:
        yield migrate(url)


@pytest.fixture
def sqlite_url(request, sqlite_url):
    """With the server's tables, unless the test is marked `empty_database`."""
    if not request.node.get_closest_marker("empty_database"):
        file = sqlite_url.removeprefix("sqlite:///")
        shutil.copy(request.getfixturevalue("sqlite_template"), file)
    return sqlite_url


@pytest.fixture
def postgres_url(request):
    """With the server's tables, unless the test is marked `empty_database`."""
    is_empty = request.node.get_closest_marker("empty_database")
    with new_database(None if is_empty else request.getfixturevalue("postgres_template")) as url:
        yield url


@pytest.fixture
def deploy():
    """What makes a shared deployment. A folder of tests may configure its own."""
    return Deployment


@pytest.fixture
def shared(deploy, tmp_path_factory):
    """Gives the shared deployment of a layout, and checks its processes after the test."""

    def find(layout):
        if layout not in _running:
            folder = tmp_path_factory.mktemp(layout)
            url = f"sqlite:///{folder}/stageflow.db"
            if layout.endswith("postgres"):
                url = _to_stop.enter_context(new_database())
            deployment = _to_stop.enter_context(deploy(folder, url))
            deployment.split() if layout.startswith("split") else deployment.serve()
            _running[layout] = deployment
        return _running[layout]

    yield find
    for process in (process for each in _running.values() for process in each.processes):
        assert process.is_alive and "Traceback" not in process.output, process.output


@pytest.fixture
def one_process(shared):
    """`stageflow serve` alone, on SQLite."""
    return shared("one_process")


@pytest.fixture
def split_on_sqlite(shared):
    return shared("split_on_sqlite")


@pytest.fixture
def split_on_postgres(shared):
    """Requests reach one process, and runs live in two others."""
    return shared("split_on_postgres")


@pytest.fixture(params=["one_process", "split_on_postgres"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def deployment(tmp_path, database_url):
    """One test's own, with nothing started."""
    with Deployment(tmp_path, database_url) as deployment:
        yield deployment
