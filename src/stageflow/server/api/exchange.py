"""What every route does with a request: who sent it, what its body says, and the answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Final, TypeVar

import msgspec
import sqlalchemy as sa
from fastapi import Depends, Query, Request, Response

from stageflow.graph.files import parse_json
from stageflow.server.db import tokens
from stageflow.server.errors import Refusal
from stageflow.server.host import Host
from stageflow.server.jsontext import dump
from stageflow.server.plans import OPEN_TENANT, Caller, ServedPlan
from stageflow.storage.database import Work

MAX_BODY_BYTES: Final = 10_000_000

T = TypeVar("T")
PageSize = Annotated[int, Query(ge=1, le=200)]


@dataclass
class Call:
    host: Host
    caller: Caller
    request: Request
    body_size: int = 0

    async def body(self, shape: type[T]) -> T:
        raw = await _read(self.request)
        self.body_size = len(raw)
        return await self.compute(partial(_decode, raw, shape))

    async def compute(self, work: Callable[[], T], size: int = 0) -> T:
        """Run `work`, whose cost goes with the size of the body, or with `size`."""
        return await self.host.turns.compute(self.caller.tenant, size + self.body_size, work)

    async def query(self, work: Work[T]) -> T:
        async with self.host.turns.reading(self.caller.tenant):
            return await self.host.records.query(work)

    async def write(self, work: Work[T]) -> T:
        async with self.host.turns.writing(self.caller.tenant):
            return await self.host.records.write(work)

    def plan(self, previewed: str | None) -> ServedPlan:
        if previewed is None:
            return self.caller.plan
        if previewed not in self.host.plans:
            raise Refusal(400, f"plan: no such plan; the plans are {', '.join(self.host.plans)}")
        return self.host.plans[previewed]


async def _identify(request: Request) -> Call:
    host: Host = request.app.state.host
    caller = await _caller(host, request.headers.get("authorization", "").strip())
    host.turns.serving(caller.tenant)
    return Call(host, caller, request)


Identified = Annotated[Call, Depends(_identify)]


async def _caller(host: Host, authorization: str) -> Caller:
    if not authorization:
        if host.config.open_plan is None:
            raise _unauthorized("this server needs a token in the Authorization header")
        return Caller(OPEN_TENANT, host.plans[host.config.open_plan])
    scheme, _, rest = authorization.partition(" ")
    text = rest.strip() if scheme.lower() == "bearer" else authorization
    token = await host.records.batched_reads.do(_find_token, text, None)
    if token is None:
        raise _unauthorized("the token is unknown or revoked")
    if token.plan not in host.plans:
        raise Refusal(403, f"the token's plan {token.plan!r} is no longer offered")
    return Caller(token.tenant, host.plans[token.plan])


def _find_token(
    connection: sa.Connection, text: str, requests: list[None]
) -> list[tokens.Token | None]:
    return [tokens.find(connection, text)] * len(requests)


def _unauthorized(message: str) -> Refusal:
    return Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


async def _read(request: Request) -> bytearray:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > MAX_BODY_BYTES:
        raise too_large("the body")
    raw = bytearray()
    async for chunk in request.stream():
        raw += chunk
        if len(raw) > MAX_BODY_BYTES:
            raise too_large("the body")
    return raw


def too_large(what: str) -> Refusal:
    return Refusal(413, f"{what} is over {MAX_BODY_BYTES // 1_000_000} MB")


def _decode(raw: bytearray, shape: type[T]) -> T:
    try:
        body = parse_json(raw.decode("utf-8-sig"), "the body")
        if isinstance(body, dict) and "nodes" in body and not body.keys() & {"pipeline", "action"}:
            raise Refusal(400, 'the body is a bare graph: send it as {"pipeline": ...}')
        return msgspec.convert(body, shape)
    except UnicodeDecodeError as error:
        raise Refusal(400, f"the body: not UTF-8 text (byte {error.start})") from None
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the body: {str(error)[:500]}") from None
    except UnicodeEncodeError:
        raise Refusal(400, "the body: a key or a name holds half a surrogate pair") from None


def answer(
    body: Mapping[str, Any] | str, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """A response of `body`, which is either data or JSON already."""
    text = body if isinstance(body, str) else dump(body)
    return Response(
        text, status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def page(name: str, rows: list[dict[str, Any]], limit: int, key: str) -> dict[str, Any]:
    """One page, from rows that were read with one to spare."""
    return {name: rows[:limit], "next": str(rows[limit - 1][key]) if len(rows) > limit else None}
