import pytest

from tests.server.automations.host import automated
from tests.server.deployment import Client
from tests.support.postgres import new_database


@pytest.fixture(scope="package")
def on_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("automations")
    with automated(folder, f"sqlite:///{folder}/stageflow.db") as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture(scope="package")
def on_postgres(tmp_path_factory):
    with new_database() as url, automated(tmp_path_factory.mktemp("split"), url) as deployment:
        deployment.split()
        yield deployment


@pytest.fixture(params=["on_sqlite", "on_postgres"])
def server(request):
    deployment = request.getfixturevalue(request.param)
    yield deployment
    for process in deployment.processes:
        assert process.is_alive and "Traceback" not in process.output, process.output


@pytest.fixture
def stranger(server):
    with Client(server.server.url) as client:
        yield client
