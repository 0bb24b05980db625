"""Starting runs, watching them and steering them."""

import time
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta
from starlette.responses import Response

from stageflow.server.api import admission, shapes, views
from stageflow.server.api.exchange import Call, PageSize, answer, page
from stageflow.server.api.routing import Header, Query, Routes
from stageflow.server.api.steering import steer
from stageflow.server.api.stream import EventStream
from stageflow.server.db import runs

routes = Routes("/api")


@routes.post("/run", shapes.Started, (201,))
async def start_run(
    call: Call,
    body: shapes.RunBody,
    idempotency_key: Annotated[str | None, Header(), Meta(min_length=1, max_length=200)] = None,
) -> Response:
    state = await admission.start(call, body, idempotency_key)
    return answer({"id": state["id"], "state": state}, 201)


@routes.get("/runs", shapes.Runs)
async def list_runs(
    call: Call,
    status: runs.Status | None = None,
    limit: PageSize = 50,
    cursor: Annotated[str | None, Meta(pattern="^[0-9a-f]{32}$")] = None,
) -> Response:
    rows = await call.query(
        lambda connection: runs.listing(connection, call.tenant.id, status, cursor, limit + 1)
    )
    return answer(page("runs", rows, limit, "id"))


@routes.get("/run/{id}", shapes.RunState)
async def get_run(call: Call, id: str) -> Response:
    return answer(await views.current_state(call, id))


@routes.get("/run/{id}/pipeline", shapes.RunSource)
async def get_run_pipeline(call: Call, id: str) -> Response:
    source = await call.query(partial(views.own_source, caller=call.tenant, run_id=id))
    return answer(f'{{"pipeline":{source.pipeline},"vars":{source.vars}}}')


@routes.stream("/run/{id}/events")
async def stream_events(
    call: Call,
    id: str,
    first: Annotated[int, Query("from"), Meta(ge=0, le=shapes.LARGEST_INT)] = 0,
    frames: Literal["whole", "delta"] = "whole",
    last_event_id: Annotated[int | None, Header(), Meta(ge=0, le=shapes.LARGEST_INT)] = None,
) -> Response:
    await call.query(partial(views.own_run, caller=call.tenant, run_id=id))
    first = first if last_event_id is None else last_event_id + 1
    return EventStream(call, id, first, frames == "delta")


@routes.post("/run/{id}/control", shapes.RunState)
async def control_run(call: Call, id: str, body: shapes.ControlBody) -> Response:
    given = {"count": body.count or 1, "delay": body.delay or 0, "nodes": body.nodes}
    return await _steered(call, id, body.action, given)


@routes.post("/run/{id}/vars", shapes.RunState)
async def edit_variables(call: Call, id: str, body: shapes.VarsBody) -> Response:
    values = body.values or {}
    await call.compute(partial(admission.check_variables, values))
    return await _steered(call, id, "vars", {"set": values, "drop": body.drop or []})


@routes.post("/run/{id}/input", shapes.RunState)
async def answer_request(call: Call, id: str, body: shapes.InputBody) -> Response:
    # In a list, since its event holds it one level down.
    await call.compute(partial(admission.check_variables, {"payload": [body.payload]}))
    given = {"type": body.type, "payload": body.payload, "request_id": body.request_id}
    return await _steered(call, id, "input", {**given, "at": time.time()})


async def _steered(call: Call, run_id: str, action: str, given: dict[str, Any]) -> Response:
    return answer(await steer(call, run_id, {"action": action, **given}))
