import pytest

from tests.server.deployment import Deployment
from tests.support.postgres import new_database


@pytest.fixture(scope="package")
def one_process(tmp_path_factory):
    """`stageflow serve` alone, on SQLite."""
    folder = tmp_path_factory.mktemp("one-process")
    with Deployment(folder, f"sqlite:///{folder}/stageflow.db") as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture(scope="package")
def split_on_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("split-on-sqlite")
    with Deployment(folder, f"sqlite:///{folder}/stageflow.db") as deployment:
        deployment.split()
        yield deployment


@pytest.fixture(scope="package")
def split_on_postgres(tmp_path_factory):
    """Requests reach one process, and runs live in two others."""
    with new_database() as url, Deployment(tmp_path_factory.mktemp("split"), url) as deployment:
        deployment.split()
        yield deployment


@pytest.fixture(params=["one_process", "split_on_postgres"])
def server(request):
    """Shared by the tests, each of which brings its own tenants."""
    deployment = request.getfixturevalue(request.param)
    yield deployment
    for process in deployment.processes:
        assert process.is_alive and "Traceback" not in process.output, process.output


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def deployment(tmp_path, database_url):
    """One test's own, with nothing started."""
    with Deployment(tmp_path, database_url) as deployment:
        yield deployment
