from tests.durable.conftest import pytest_pyfunc_call  # noqa: F401 - runs `async def` tests
