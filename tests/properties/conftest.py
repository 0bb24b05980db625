import logging

import pytest

from stageflow.testing import isolated_stages

pytest.register_assert_rewrite(
    "tests.properties.agents", "tests.properties.laws", "tests.properties.recovery"
)


@pytest.fixture(autouse=True)
def quiet(caplog):
    """Each run that fails logs a warning, and pytest would keep them all."""
    caplog.set_level(logging.ERROR, "stageflow")


@pytest.fixture(autouse=True)
def hostile_model():
    from tests.properties.agents import HostileChat

    with isolated_stages(ChatStage=HostileChat):
        yield
