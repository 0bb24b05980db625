"""From a request's credential to its caller and its tenant."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from inspect import iscoroutinefunction
from typing import Final

from starlette.requests import Request

from stageflow.config import ConfigError
from stageflow.phrases import Phrase
from stageflow.server.api.exchange import Exchange
from stageflow.server.callers import Caller
from stageflow.server.db import tokens
from stageflow.server.errors import Refusal, not_found, unauthorized
from stageflow.server.host import Host
from stageflow.server.plans import OPEN_TENANT
from stageflow.server.service import links
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.tenants import Tenants, is_tenant_id

Authenticate = Callable[[Request], Awaitable[Caller | None]]
"""The host's own sign-in. It sees the request without its body, and `None` refuses it."""

VOUCHED_FOR: Final = "stageflow.caller"
"""A key of the ASGI scope. Only code in this process can set one, and no request can."""

_ANYONE = Caller(OPEN_TENANT, "author")


class SignIn:
    """The server's own tokens always work. Beside them stand JWTs, or the host's function."""

    def __init__(self, host: Host, authenticate: Authenticate | None) -> None:
        auth = host.config.auth
        if auth and authenticate:
            raise ConfigError("authenticate= takes the place of [auth]; give only one of them")
        if authenticate and not any(
            map(iscoroutinefunction, (authenticate, type(authenticate).__call__))
        ):
            raise ConfigError("authenticate= takes an async function: write it as `async def`")
        self._host = host
        self._directory = host.directory
        self._authenticate = authenticate
        self._jwts = None
        if auth:
            from stageflow.server.service.jwts import Jwts  # here, for its library's memory

            self._jwts = Jwts(auth)
        self._default_plan = auth.default_plan if auth else None

    async def caller(self, exchange: Exchange) -> Caller:
        if self._directory.is_stale:
            await self._directory.refresh()
        token = _bearer(exchange)
        caller: Caller | None
        if VOUCHED_FOR in exchange.scope:
            caller = exchange.scope[VOUCHED_FOR]
        elif token.startswith(tokens.PREFIX):
            if self._directory.caller(token) is None:
                await self._directory.refresh()  # it may be a moment old
            caller = self._directory.caller(token)
        elif self._authenticate:
            caller = await self._authenticate(Request(exchange.scope))
            if not isinstance(caller, Caller | None):
                raise TypeError(
                    f"authenticate= gave a {type(caller).__name__}, not a Caller or None"
                )
            if caller is None or _has_expired(caller):
                raise unauthorized("this request is not signed in")
            if _is_cross_origin_change(exchange, self._host.config.allow_origins):
                raise Refusal(403, "this request comes from a page that is not in allow_origins")
        elif token:
            caller = await self._jwts.caller(token) if self._jwts else None
        elif self._host.config.open_plan is None:
            raise unauthorized("this server needs a token in the Authorization header")
        else:
            caller = _ANYONE
        if caller is None:
            raise unauthorized("the token is unknown or revoked")
        return caller

    async def holder(self, kind: links.Kind, token: str) -> Caller:
        """Whoever has a link."""
        tenant = self._host.links.read(kind, token).tenant
        if self._directory.is_stale or self._directory.get(tenant) is None:
            await self._directory.refresh()
        if self._directory.get(tenant) is None:
            raise not_found("link")
        return Caller(tenant, "runner" if kind == "hooks" else "approver", "link")

    def acting(self, caller: Caller, exchange: Exchange) -> Caller:
        """The caller on a tenant's route, where an operator is the tenant that it names."""
        named = exchange.header("stageflow-tenant")
        if named is None or named == caller.tenant:
            return caller
        if caller.role != "operator":
            raise Refusal(403, "only an operator's token may name another tenant")
        return replace(caller, tenant=named, role="author")

    async def tenant(self, caller: Caller, is_operator: bool) -> TenantRecord:
        directory, name = self._directory, caller.tenant or ""
        if directory.get(name) is None:
            await directory.refresh()
        if directory.get(name) is None and not is_operator:
            await self._enrol(name)
        tenant = directory.get(name)
        if tenant is None:
            raise not_found("tenant") if is_operator else Refusal(403, Phrase("refusal.no_tenant"))
        if not tenant.plan.is_offered:
            raise Refusal(403, Phrase("refusal.plan_gone", plan=tenant.plan.name))
        return tenant

    def has_ended(self, caller: Caller, exchange: Exchange) -> bool:
        """Whether a credential that was good when a stream began has stopped being so."""
        token = _bearer(exchange)
        is_revoked = token.startswith(tokens.PREFIX) and self._directory.caller(token) is None
        is_deleted = self._directory.was_deleted(caller.tenant or "")
        return is_revoked or is_deleted or _has_expired(caller)

    async def _enrol(self, name: str) -> None:
        host = self._host
        if self._default_plan and is_tenant_id(name) and not self._directory.was_deleted(name):
            await Tenants(host.config, host.records, "sign-in").enrol(name, self._default_plan)
            await self._directory.refresh()


def _bearer(exchange: Exchange) -> str:
    authorization = (exchange.header("authorization") or "").strip()
    scheme, _, rest = authorization.partition(" ")
    return (rest.strip() or scheme) if scheme.lower() == "bearer" else authorization


def _is_cross_origin_change(exchange: Exchange, allowed: Collection[str]) -> bool:
    """The host's function may read a cookie, which a browser sends for any site's page."""
    origin, site = exchange.header("origin"), exchange.header("sec-fetch-site")
    if exchange.scope["method"] == "GET" or origin in allowed:
        return False
    if site is not None:
        return site not in ("same-origin", "none")
    return origin is not None and origin.partition("://")[2] != exchange.header("host")


def _has_expired(caller: Caller) -> bool:
    return caller.expires is not None and caller.expires <= time.time()
