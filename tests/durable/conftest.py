import asyncio
import inspect

import pytest

from tests.durable.kit import Host


@pytest.fixture
def host(store):
    return Host(store)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run this folder's `async def` tests, each on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), 120))
    return True
