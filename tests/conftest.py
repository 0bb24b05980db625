import gc

import pytest

pytest_plugins = ["tests.support.postgres", "tests.support.stores"]

LONGEST_FIRST = ("tests/server/", "tests/properties/", "tests/test_", "tests/cli/")

gc.set_threshold(20_000)  # at the default of 700, a fifth of the time goes to collecting


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Short tests come last, so that processes which share the suite end together."""
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in LONGEST_FIRST])
    gc.freeze()  # what has been imported stays to the end
