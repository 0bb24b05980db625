"""`/mcp`, the tools over streamable HTTP."""

import asyncio
import json
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Annotated, Any, Final

from starlette.responses import Response

from stageflow.server.api.exchange import ApiCall
from stageflow.server.api.routing import Header, Routes
from stageflow.server.errors import Refusal

routes = Routes()

MAX_MESSAGE_BYTES: Final = 1_000_000
"""The SDK reads a message on the event loop, and no model writes more."""

Given = Annotated[str | None, Header()]


# The SDK's own refusals are JSON-RPC's errors, which have another shape than the API's.
@routes.post("/mcp", dict, (200, 202, 400, 404))
async def exchange_mcp_message(
    call: ApiCall,
    body: dict[str, Any],
    mcp_protocol_version: Given = None,
    mcp_method: Given = None,
    mcp_name: Given = None,
) -> Response:
    if call.body_size > MAX_MESSAGE_BYTES:
        raise Refusal(413, f"an MCP message is at most {MAX_MESSAGE_BYTES // 1_000_000} MB")
    # The first time takes half a second, which other tenants should not wait for.
    await asyncio.to_thread(import_module, f"{__package__}.protocol")
    from stageflow.server.api.mcp import protocol

    headers = {
        "accept": "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": mcp_protocol_version,
        "mcp-method": mcp_method,
        "mcp-name": mcp_name,
    }
    given = {name: value for name, value in headers.items() if value is not None}
    message = await call.compute(partial(json.dumps, body))
    server = protocol.make_server(lambda: nullcontext(call))
    return await protocol.exchange(server, given, message.encode())
