"""A request as a route sees it, and the answers that routes give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import sqlalchemy as sa
from msgspec import Meta
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stageflow.phrases import choose_locale
from stageflow.server.api.routing import Header, Route
from stageflow.server.callers import Caller
from stageflow.server.errors import Refusal
from stageflow.server.host import Host
from stageflow.server.jsontext import dump
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.request_handle import RequestHandle
from stageflow.storage.database import Work

T = TypeVar("T")
PageSize = Annotated[int, Meta(ge=1, le=200)]
IdCursor = Annotated[str | None, Meta(pattern="^[0-9a-f]{32}$")]
IdempotencyKey = Annotated[str | None, Header(), Meta(min_length=1, max_length=200)]


class Exchange:
    """One ASGI request."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.is_read = False
        """Whether the body has been read to its end."""
        self._headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))

    def header(self, name: str) -> str | None:
        value = self._headers.get(name.encode())
        try:
            return None if value is None else value.decode()
        except UnicodeDecodeError:
            return (value or b"").decode("latin-1")

    @property
    def locale(self) -> str:
        """The language that problems are worded in."""
        return choose_locale(self.header("accept-language"))

    @property
    def declared_size(self) -> int:
        declared = self._headers.get(b"content-length", b"")
        return int(declared[:20]) if declared.isdigit() else 0

    @property
    def is_chunked(self) -> bool:
        return b"transfer-encoding" in self._headers

    def arguments(self, route: Route, in_path: Mapping[str, str]) -> dict[str, Any]:
        """The values of the route's parameters."""
        raw = self.scope["query_string"]
        query = dict(parse_qsl(raw.decode("latin-1"), keep_blank_values=True)) if raw else {}
        finders: dict[str, Callable[[str], str | None]]
        finders = {"path": in_path.get, "query": query.get, "header": self.header}
        return {
            each.argument: each.convert(finders[each.place](each.name)) for each in route.parameters
        }


@dataclass
class ApiCall:
    """What a route is given. All that it does through this is on the tenant's account."""

    host: Host
    caller: Caller
    request: RequestHandle
    record: TenantRecord | None
    is_operator: bool
    locale: str = "en"
    scope: Scope = field(default_factory=dict)
    body_size: int = 0

    @property
    def tenant(self) -> TenantRecord:
        assert self.record, "an operator's own routes are for no tenant"
        return self.record

    @property
    def account(self) -> TenantAccount:
        return self.request.account

    @property
    def actor(self) -> str:
        """Who is calling, for the record."""
        return self.caller.subject or self.caller.tenant or "operator"

    async def compute(self, work: Callable[[], T], size: int = 0) -> T:
        """Run `work`, whose cost goes with the size of the body, or with `size`."""
        request = self.request
        size += self.body_size
        return await self.account.compute(work, size, request.may_refuse, request.kind)

    async def query(self, work: Work[T]) -> T:
        self.request.keep_result(result := await self.account.query(work, self.request))
        await self.account.time.wait_for_turn()
        return result

    async def write(self, work: Work[T]) -> T:
        def while_it_exists(connection: sa.Connection) -> T:
            # Or a request that was slow would leave rows behind its tenant's deletion.
            if self.record and self.host.directory.was_deleted(self.record.id):
                raise Refusal(403, "no such tenant")
            return work(connection)

        self.request.keep_result(result := await self.account.write(while_it_exists, self.request))
        return result

    def plans(self) -> dict[str, ServedPlan]:
        """The plans that the tenant may see: its own, and the public ones."""
        own, plans = self.tenant.plan, self.host.plans
        shown = {name: plan for name, plan in plans.items() if plan.public or name == own.name}
        return {**shown, own.name: own}

    def plan(self, previewed: str | None) -> ServedPlan:
        if previewed is None:
            return self.tenant.plan
        if previewed not in (plans := self.plans()):
            raise Refusal(400, f"plan: no such plan; the plans are {', '.join(plans)}")
        return plans[previewed]


def answer(
    body: Mapping[str, Any] | str | bytes,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """A response of `body`, which is either data or JSON already."""
    text = body if isinstance(body, str | bytes) else dump(body)
    return Response(
        text, status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def page(name: str, rows: list[dict[str, Any]], limit: int, key: str) -> dict[str, Any]:
    """One page, from rows that were read with one to spare."""
    return {name: rows[:limit], "next": str(rows[limit - 1][key]) if len(rows) > limit else None}
