import pytest

from tests.server.automations.host import automated
from tests.server.deployment import Client


@pytest.fixture
def deploy():
    return automated


@pytest.fixture
def stranger(server):
    with Client(server.server.url) as client:
        yield client
