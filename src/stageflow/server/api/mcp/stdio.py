"""The tools on standard input and output, with a server of their own in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server.stdio import stdio_server

from stageflow.server.api.exchange import ApiCall
from stageflow.server.api.mcp.protocol import make_server
from stageflow.server.callers import Caller
from stageflow.server.host import Host
from stageflow.server.plans import OPEN_TENANT
from stageflow.server.service.request_handle import RequestHandle
from stageflow.server.worker.worker import Worker


async def serve(host: Host) -> None:
    """Serve the open tenant of `host`, as its author, until the input ends."""

    @contextmanager
    def calling() -> Iterator[ApiCall]:
        tenant = host.directory.get(OPEN_TENANT)
        with RequestHandle(host.accounts.of(OPEN_TENANT), serve) as request:
            yield ApiCall(host, Caller(OPEN_TENANT, "author"), request, tenant, is_operator=False)

    server = make_server(calling)
    # First, so that whatever a stage prints goes to standard error and not to the client.
    async with stdio_server() as (read, write), host.opened(), Worker(host).working():
        await server.run(read, write, server.create_initialization_options())
