"""The server as an ASGI app: its routes, what stands around them, and its life."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from contextvars import Context
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from stageflow.server.api import (
    admin_routes,
    caller_routes,
    editor,
    money_routes,
    monitoring_routes,
    openapi,
    pipeline_routes,
    plan_routes,
    question_routes,
    run_routes,
    secret_routes,
    trigger_routes,
)
from stageflow.server.api.dispatch import Dispatcher
from stageflow.server.api.exchange import answer
from stageflow.server.api.guard import Guard
from stageflow.server.api.mcp import route as mcp_route
from stageflow.server.api.routing import own_path
from stageflow.server.api.sign_in import VOUCHED_FOR, Authenticate, SignIn
from stageflow.server.api.signals import on_exit_signal
from stageflow.server.callers import Caller
from stageflow.server.host import Host
from stageflow.server.jsontext import dump
from stageflow.server.worker.worker import Worker

if TYPE_CHECKING:
    import httpx2

ROUTES: Final = (
    *run_routes.routes,
    *plan_routes.routes,
    *pipeline_routes.routes,
    *trigger_routes.routes,
    *question_routes.routes,
    *secret_routes.routes,
    *caller_routes.routes,
    *admin_routes.routes,
    *money_routes.routes,
    *monitoring_routes.routes,
    *mcp_route.routes,
)
_REQUEST_HEADERS: Final = (
    "Authorization",
    "Idempotency-Key",
    "If-Match",
    "If-None-Match",
    "Last-Event-ID",
    "Mcp-Method",
    "Mcp-Name",
    "Mcp-Protocol-Version",
    "Stageflow-Tenant",
)


class App:
    def __init__(
        self, host: Host, with_worker: bool, authenticate: Authenticate | None = None
    ) -> None:
        self.host = host
        self._with_worker = with_worker
        self._is_open = False
        self._opening = asyncio.Lock()
        self._living: asyncio.Task[None] | None = None
        app: ASGIApp = Dispatcher(host, ROUTES, SignIn(host, authenticate), self._serve_page)
        if host.config.allow_origins:
            app = CORSMiddleware(
                app,
                allow_origins=host.config.allow_origins,
                allow_methods=["GET", "POST", "PUT", "DELETE"],
                allow_headers=_REQUEST_HEADERS,
                expose_headers=["ETag", "Retry-After"],
            )
        self._http = Guard(app, host.config)
        self._other = Router(lifespan=self.lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._other(scope, receive, send)
            return
        if not self._is_open:
            await self._open_late()
        await self._http(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Serves and runs graphs for the length of the block. An app that mounts this one gets
        no lifespan events to pass on, and can take this as its own `lifespan`."""
        host = self.host
        async with host.opened(), Worker(host).working() if self._with_worker else nullcontext():
            self._is_open = True
            try:
                with on_exit_signal(host.begin_closing):
                    yield
            finally:
                self._is_open = False

    def client(self, tenant: str | None = None) -> "httpx2.AsyncClient":
        """The HTTP API for the host's own code, with no token and no network: as an operator,
        or as an operator who acts for `tenant`. Use it on the event loop that serves this app.
        It holds no connection, so it need not be closed."""
        import httpx2  # late, for the memory of a process that never needs it

        async def as_operator(scope: Scope, receive: Receive, send: Send) -> None:
            await self({**scope, VOUCHED_FOR: Caller(None, "operator", "host")}, receive, send)

        return httpx2.AsyncClient(
            transport=httpx2.ASGITransport(as_operator),
            base_url="http://localhost",
            headers={} if tenant is None else {b"Stageflow-Tenant": tenant.encode()},
        )

    def openapi(self) -> dict[str, Any]:
        return openapi.document(ROUTES)

    async def _open_late(self) -> None:
        """With no lifespan events, start at the first request and end with the event loop."""

        async def live(opened: asyncio.Future[None]) -> None:
            async with self.lifespan():
                opened.set_result(None)
                await asyncio.Future()

        async with self._opening:
            if self._living is None or self._living.done():
                self._opened = asyncio.get_running_loop().create_future()
                self._living = asyncio.create_task(live(self._opened), context=Context())
            await asyncio.wait([self._opened, self._living], return_when=asyncio.FIRST_COMPLETED)
            if self._living.done():
                self._living.result()

    async def _serve_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        if own_path(scope) == "/openapi.json" and scope["method"] == "GET":
            root = scope.get("root_path")
            servers = f'"servers":{dump([{"url": root}])},' if root else ""
            await answer(f"{{{servers}{self._openapi_json[1:]}")(scope, receive, send)
        else:
            await editor.serve(self.host.config, scope, receive, send)

    @cached_property
    def _openapi_json(self) -> str:
        return dump(self.openapi())
