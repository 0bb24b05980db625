"""The one way into every route: sign in, check access, open the tenant's account, call, answer.

No route does any of this for itself, so none can leave it out.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Final

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stageflow.exceptions import CheckpointError, PipelineDefinitionError, PipelineValidationError
from stageflow.phrases import Phrase, for_tenants
from stageflow.server.api import access, bodies
from stageflow.server.api.access import AccessRule
from stageflow.server.api.approval.page import ApprovalPage
from stageflow.server.api.exchange import ApiCall, Exchange, answer
from stageflow.server.api.routing import Route, Router
from stageflow.server.api.sign_in import SignIn
from stageflow.server.db import audit
from stageflow.server.db.database import logger
from stageflow.server.errors import RETRY_SOON, Refusal, describe, unauthorized
from stageflow.server.host import Host
from stageflow.server.service.accounts import LARGE_BYTES, OPERATORS, PUBLIC, STRANGERS
from stageflow.server.service.request_handle import REQUEST_SECONDS, RequestHandle

EXPECTED: Final = (
    Refusal,
    PipelineDefinitionError,
    PipelineValidationError,
    HTTPException,
    CheckpointError,
)
_CREDENTIAL_CHECK_SECONDS: Final = 0.5
_SIGN_IN_SECONDS: Final = 3 * REQUEST_SECONDS
"""A request with a JWT that is checked and refused."""


class Dispatcher:
    """An ASGI app. A path that no route has goes to `pages`."""

    def __init__(
        self, host: Host, routes: Iterable[Route], sign_in: SignIn, pages: ASGIApp
    ) -> None:
        self._host = host
        self._router = Router(routes)
        self._sign_in = sign_in
        self._pages = pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, found = Exchange(scope, receive, send), None
        try:
            if found := self._router.find(scope):
                await self._admit(exchange, *found)
            else:
                await self._serve_anyone(exchange, self._pages)
        except EXPECTED as error:
            response = self._refusal(error, exchange.locale, found[0] if found else None)
            strangers = self._host.accounts.of(STRANGERS)
            await bodies.pace(strangers, exchange, response)
            if "connection" not in response.headers:
                await strangers.time.wait_for_turn()
            strangers.time.spend(_SIGN_IN_SECONDS)
            await response(scope, receive, send)

    async def _serve_anyone(self, exchange: Exchange, app: ASGIApp) -> None:
        """In turns, as a tenant's requests are, or leaving out the token would be a way round."""
        if bodies.announced(exchange) > bodies.PIECE_BYTES:
            is_read = exchange.scope["method"] in ("GET", "HEAD")
            raise Refusal(413, "this takes no body") if is_read else Refusal(404, "not found")

        async def serve() -> None:
            await public.time.wait_for_turn()
            public.time.spend(REQUEST_SECONDS)
            await app(exchange.scope, exchange.receive, exchange.send)

        public = self._host.accounts.of(PUBLIC)
        await public.metered(serve())

    async def _admit(self, exchange: Exchange, route: Route, in_path: Mapping[str, str]) -> None:
        host, sign_in = self._host, self._sign_in
        rule = access.RULES.get(route.name, access.NOBODY)
        if rule.is_public:

            async def respond(scope: Scope, receive: Receive, send: Send) -> None:
                await (await route.handler(host))(scope, receive, send)

            await self._serve_anyone(exchange, respond)
            return
        tenant = None
        if rule.link:
            caller = await sign_in.holder(rule.link, in_path["token"])
        else:
            caller = await sign_in.caller(exchange)
        is_operator = caller.role == "operator"
        if not rule.is_for_operators:
            caller = sign_in.acting(caller, exchange)
        if caller.tenant is not None:
            tenant = await sign_in.tenant(caller, is_operator)
        account = host.accounts.of(tenant.id if tenant else OPERATORS)
        # That a large body has stalled the process says nothing against small ones.
        kind = route, bodies.announced(exchange) >= LARGE_BYTES
        with RequestHandle(account, kind) as request:
            call = ApiCall(
                host, caller, request, tenant, is_operator, exchange.locale, exchange.scope
            )
            await account.metered(self._serve(call, exchange, route, in_path), kind)

    async def _serve(
        self, call: ApiCall, exchange: Exchange, route: Route, in_path: Mapping[str, str]
    ) -> None:
        try:
            response = await self._call(call, exchange, route, in_path)
            call.request.release()
            call.request.admit(len(getattr(response, "body", b"")))
        except EXPECTED as error:
            response = self._refusal(error, call.locale, route)
            call.request.release()
            call.request.hold(len(response.body))
        await bodies.pace(call.account, exchange, response, call.body_size)
        send = bodies.counted(exchange.send, call.request)
        if not route.is_stream:
            await response(exchange.scope, exchange.receive, send)
            return
        call.request.may_refuse = False
        # A stream that is cut, and not ended, tells its client to ask again.
        with suppress(TimeoutError, *EXPECTED):
            async with asyncio.timeout(None) as cut:
                watching = asyncio.create_task(
                    _cut_when(lambda: self._sign_in.has_ended(call.caller, exchange), cut)
                )
                try:
                    await response(exchange.scope, exchange.receive, send)
                finally:
                    watching.cancel()

    async def _call(
        self, call: ApiCall, exchange: Exchange, route: Route, in_path: Mapping[str, str]
    ) -> Response:
        def check_credential() -> None:
            if self._sign_in.has_ended(call.caller, exchange):
                raise unauthorized("the credential has expired or been revoked")

        async def read_arguments() -> dict[str, Any]:
            check_credential()
            arguments = exchange.arguments(route, in_path)
            if route.takes:
                arguments["body"] = await bodies.read_body(call, exchange, route.takes)
                check_credential()  # the upload may have taken a minute
            return arguments

        # First, since its connection holds some of the body for as long as it waits.
        await bodies.make_room(call.request, bodies.announced(exchange))
        return await call_route(call, route, in_path, read_arguments)

    def _refusal(self, error: Exception, locale: str, route: Route | None) -> Response:
        refusal, body = word_refusal(self._host, error, locale)
        if route and route.media_type == "text/html":
            return ApprovalPage(self._host.config.editor, locale).refusal(refusal)
        return answer(body, refusal.status, refusal.headers)


async def call_route(
    call: ApiCall,
    route: Route,
    in_path: Mapping[str, str],
    read_arguments: Callable[[], Awaitable[dict[str, Any]]],
) -> Response:
    """Call a route under its rule, for a request or for an MCP tool within one."""
    request, role, tenant = call.request, call.caller.role, call.record
    rule = access.RULES.get(route.name, access.NOBODY)
    await request.wait_for_turn()
    rule.check_role(role)
    _check_standing(call, rule)
    arguments = await read_arguments()
    if route.takes:
        rule.check_body(role, arguments["body"])
        _check_standing(call, rule)  # the upload may have taken a minute
    if rule.changes and tenant and call.is_operator:
        # Beforehand, so that no crash leaves a change without its entry.
        asked = {"route": route.name, **in_path}
        await call.write(lambda c: audit.record(c, call.actor, "called", tenant.id, call=asked))
    request.may_refuse &= not rule.changes
    response = await route.handler(call, **arguments)
    return answer(dict(in_path), response.status_code) if role in rule.blind else response


def _check_standing(call: ApiCall, rule: AccessRule) -> None:
    if call.record:
        call.record = call.host.directory.get(call.record.id) or call.record
        if rule.changes and not call.record.is_active:
            raise Refusal(403, Phrase("refusal.suspended"))


def word_refusal(host: Host, error: Exception, locale: str) -> tuple[Refusal, dict[str, Any]]:
    """Count one of the `EXPECTED` errors, and give the body that tells the caller of it."""
    # Its frames hold what was refused, and may be in a cycle that is collected much later.
    refusal = _as_refusal(error.with_traceback(None))
    host.refusals[refusal.status] += 1
    body = {
        "error": refusal.worded(locale),
        "problems": [p.to_dict(for_tenants(locale)) for p in refusal.problems],
    }
    return refusal, {**body, **refusal.more}


async def _cut_when(has_ended: Callable[[], bool], cut: asyncio.Timeout) -> None:
    while not has_ended():
        await asyncio.sleep(_CREDENTIAL_CHECK_SECONDS)
    cut.reschedule(0)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case PipelineDefinitionError() | PipelineValidationError():
            return Refusal(400, describe(error), error.problems)
        case HTTPException():
            return Refusal(error.status_code, str(error.detail), (), dict(error.headers or {}))
    logger.warning("%s", error)  # it says where the database is, which is not for tenants
    return Refusal(503, Phrase("refusal.no_database"), headers=RETRY_SOON)
