"""The tools as a server of the official SDK. That is slow to import, so this module waits."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Final

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message

from stageflow.server.api.dispatch import EXPECTED, word_refusal
from stageflow.server.api.exchange import ApiCall
from stageflow.server.api.mcp import briefs
from stageflow.server.api.mcp.gateway import convert, may_call
from stageflow.server.api.mcp.tools import TOOLS, McpTool, ToolAnswer
from stageflow.version import __version__
from stageflow.wording import quote

_INSTRUCTIONS: Final = "Writes, checks and runs StageFlow pipelines. Call read_guide first."
_ONLY_READ: Final = ("GET ", "POST /api/validate")
_DESCRIPTIONS: Final = {
    name: types.Tool(
        name=name,
        description=tool.handler.__doc__,
        input_schema=tool.schema(),
        annotations=types.ToolAnnotations(read_only_hint=tool.route.startswith(_ONLY_READ)),
    )
    for name, tool in TOOLS.items()
}


def make_server(calling: Callable[[], AbstractContextManager[ApiCall]]) -> Server[Any]:
    """`calling` gives each message its caller, and the request that its work is counted on."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        with calling() as call:
            allowed = [name for name, tool in TOOLS.items() if may_call(call, tool.route)]
        return types.ListToolsResult(tools=[_DESCRIPTIONS[name] for name in allowed])

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        if asked.name not in TOOLS:
            text = f"no tool is named {quote(asked.name)}; the tools are {', '.join(TOOLS)}"
            raise MCPError(types.INVALID_PARAMS, text)
        with calling() as call:
            # In a task of its own, which is counted once whichever task the SDK calls this in.
            using = _use(call, TOOLS[asked.name], asked.arguments or {})
            return await asyncio.create_task(call.account.metered(using, call.request.kind))

    return Server(
        "stageflow",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _use(call: ApiCall, tool: McpTool, arguments: dict[str, Any]) -> types.CallToolResult:
    answer: ToolAnswer
    try:
        answer, is_error = await tool.handler(call, convert(arguments, tool.takes)), False
    except EXPECTED as error:
        _, refusal = word_refusal(call.host, error, call.locale)
        answer, is_error = briefs.of_refusal(refusal), True
    text = await call.compute(partial(_as_text, answer))
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def _as_text(answer: ToolAnswer) -> str:
    """Not ASCII, since a model reads escapes badly; but half a surrogate pair must stay one."""
    if not isinstance(answer, str):
        answer = json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
    return answer.encode(errors="backslashreplace").decode()


async def exchange(server: Server[Any], headers: dict[str, str], body: bytes) -> Response:
    """The SDK's answer to one message. No session outlives it, so any process can take the next."""
    sent: list[Message] = []
    unread: asyncio.Queue[Message] = asyncio.Queue()
    unread.put_nowait({"type": "http.request", "body": body})

    async def keep(message: Message) -> None:
        sent.append(message)

    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b"", "headers": raw}
    transport = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with transport.run():
        await transport.handle_request(scope, unread.get, keep)
    answer = b"".join(message.get("body", b"") for message in sent)
    return Response(answer, sent[0]["status"], {"Cache-Control": "no-store"}, "application/json")
