"""The one way into every route: sign in, check access, open the tenant's account, call, answer.

No route does any of this for itself, so none can leave it out.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Final

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stageflow.exceptions import CheckpointError, PipelineDefinitionError, PipelineValidationError
from stageflow.server.api import access, bodies
from stageflow.server.api.access import Rule
from stageflow.server.api.exchange import Call, Exchange, answer
from stageflow.server.api.routing import Route, Router
from stageflow.server.api.sign_in import SignIn
from stageflow.server.db import audit
from stageflow.server.db.database import logger
from stageflow.server.errors import RETRY_SOON, Refusal, describe
from stageflow.server.host import Host
from stageflow.server.service.accounts import OPERATORS, Request

_EXPECTED: Final = (
    Refusal,
    PipelineDefinitionError,
    PipelineValidationError,
    HTTPException,
    CheckpointError,
)
_CREDENTIAL_CHECK_SECONDS: Final = 0.5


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
        try:
            if found := self._router.find(scope):
                await self._admit(Exchange(scope, receive, send), *found)
            else:
                await self._pages(scope, receive, send)
        except _EXPECTED as error:
            await self._refusal(error)(scope, receive, send)

    async def _admit(self, exchange: Exchange, route: Route, in_path: Mapping[str, str]) -> None:
        host, sign_in = self._host, self._sign_in
        rule = access.RULES.get(route.name, access.NOBODY)
        if rule.is_public:
            response = await route.handler(host)
            await response(exchange.scope, exchange.receive, exchange.send)
            return
        caller, tenant = await sign_in.caller(exchange), None
        is_operator = caller.role == "operator"
        if not rule.is_for_operators:
            caller = sign_in.acting(caller, exchange)
        if caller.tenant is not None:
            tenant = await sign_in.tenant(caller, is_operator)
        account = host.accounts.of(tenant.id if tenant else OPERATORS)
        with Request(account, route) as request:
            call = Call(host, caller, request, tenant, is_operator, exchange.locale)
            await account.metered(self._serve(call, exchange, route, rule, in_path), route)

    async def _serve(
        self, call: Call, exchange: Exchange, route: Route, rule: Rule, in_path: Mapping[str, str]
    ) -> None:
        try:
            response = await self._call(call, exchange, route, rule, in_path)
        except _EXPECTED as error:
            response = self._refusal(error, call.locale)
        unread = min(exchange.declared_size, 2 * bodies.MAX_BODY_BYTES) - call.body_size
        is_costly = unread > bodies.PIECE_BYTES or response.status_code == 429
        if is_costly and not await call.request.wait_to_drop(unread):
            response.headers["Connection"] = "close"
        send = bodies.counted(exchange.send, call.request)
        if not route.is_stream:
            await response(exchange.scope, exchange.receive, send)
            return
        call.request.may_refuse = False
        # A stream that is cut, and not ended, tells its client to ask again.
        with suppress(TimeoutError, *_EXPECTED):
            async with asyncio.timeout(None) as cut:
                watching = asyncio.create_task(
                    _cut_when(lambda: self._sign_in.has_ended(call.caller, exchange), cut)
                )
                try:
                    await response(exchange.scope, exchange.receive, send)
                finally:
                    watching.cancel()

    async def _call(
        self, call: Call, exchange: Exchange, route: Route, rule: Rule, in_path: Mapping[str, str]
    ) -> Response:
        request, role, tenant = call.request, call.caller.role, call.record
        if route.takes:  # first, since its connection holds some of it for as long as it waits
            await bodies.make_room(request, exchange.declared_size)
        await request.wait_for_turn()
        rule.check_role(role)
        if rule.changes and tenant and not tenant.is_active:
            raise Refusal(403, "this tenant is suspended, and may only read")
        arguments = exchange.arguments(route, in_path)
        if route.takes:
            arguments["body"] = await bodies.read_body(call, exchange, route.takes)
            rule.check_body(role, arguments["body"])
        if rule.changes and tenant and call.is_operator:
            # Beforehand, so that no crash leaves a change without its entry.
            asked = {"route": route.name, **in_path}
            await call.write(lambda c: audit.record(c, call.actor, "called", tenant.id, call=asked))
        request.may_refuse = not rule.changes
        response = await route.handler(call, **arguments)
        if role in rule.blind:
            return answer(dict(in_path), response.status_code)
        if not (rule.changes or route.is_stream or call.account.memory.fits(len(response.body))):
            raise call.account.out_of_memory()
        return response

    def _refusal(self, error: Exception, locale: str = "en") -> Response:
        refusal = _as_refusal(error)
        self._host.refusals[refusal.status] += 1
        body = {"error": str(refusal), "problems": [p.to_dict(locale) for p in refusal.problems]}
        return answer({**body, **refusal.more}, refusal.status, refusal.headers)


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
    return Refusal(503, "the database cannot be reached", headers=RETRY_SOON)
