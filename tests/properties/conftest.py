import logging

import pytest

pytest.register_assert_rewrite("tests.properties.laws", "tests.properties.recovery")


@pytest.fixture(autouse=True)
def quiet(caplog):
    """Each run that fails logs a warning, and pytest would keep them all."""
    caplog.set_level(logging.ERROR, "stageflow")
