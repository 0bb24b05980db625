"""Starting runs, watching them and steering them."""

import time
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response

from stageflow.server.api import admission, shapes, views
from stageflow.server.api.exchange import Call, Identified, PageSize, answer, page
from stageflow.server.api.openapi import documented, documented_stream
from stageflow.server.api.steering import steer
from stageflow.server.api.stream import EventStream
from stageflow.server.db import runs

router = APIRouter(prefix="/api")


@router.post("/run", **documented(shapes.Started, shapes.RunBody, (201,)))
async def start_run(
    call: Identified,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=200)] = None,
) -> Response:
    state = await admission.start(call, await call.body(shapes.RunBody), idempotency_key)
    return answer({"id": state["id"], "state": state}, 201)


@router.get("/runs", **documented(shapes.Runs))
async def list_runs(
    call: Identified,
    status: runs.Status | None = None,
    limit: PageSize = 50,
    cursor: Annotated[str | None, Query(pattern="^[0-9a-f]{32}$")] = None,
) -> Response:
    rows = await call.query(
        lambda connection: runs.listing(connection, call.caller.tenant, status, cursor, limit + 1)
    )
    return answer(page("runs", rows, limit, "id"))


@router.get("/run/{id}", **documented(shapes.RunState))
async def get_run(call: Identified, id: str) -> Response:
    return answer(await views.current_state(call, id))


@router.get("/run/{id}/pipeline", **documented(shapes.RunSource))
async def get_run_pipeline(call: Identified, id: str) -> Response:
    source = await call.query(partial(views.own_source, caller=call.caller, run_id=id))
    return answer(f'{{"pipeline":{source.pipeline},"vars":{source.vars}}}')


@router.get("/run/{id}/events", response_class=EventStream, **documented_stream())
async def stream_events(
    call: Identified,
    id: str,
    first: Annotated[int, Query(alias="from", ge=0, le=shapes.LARGEST_INT)] = 0,
    frames: Literal["whole", "delta"] = "whole",
    last_event_id: Annotated[int | None, Header(ge=0, le=shapes.LARGEST_INT)] = None,
) -> Response:
    await call.query(partial(views.own_run, caller=call.caller, run_id=id))
    first = first if last_event_id is None else last_event_id + 1
    return EventStream(call, id, first, frames == "delta")


@router.post("/run/{id}/control", **documented(shapes.RunState, shapes.ControlBody))
async def control_run(call: Identified, id: str) -> Response:
    body = await call.body(shapes.ControlBody)
    given = {"count": body.count or 1, "delay": body.delay or 0, "nodes": body.nodes}
    return await _steered(call, id, body.action, given)


@router.post("/run/{id}/vars", **documented(shapes.RunState, shapes.VarsBody))
async def edit_variables(call: Identified, id: str) -> Response:
    body = await call.body(shapes.VarsBody)
    values = body.values or {}
    await call.compute(partial(admission.check_variables, values))
    return await _steered(call, id, "vars", {"set": values, "drop": body.drop or []})


@router.post("/run/{id}/input", **documented(shapes.RunState, shapes.InputBody))
async def answer_request(call: Identified, id: str) -> Response:
    body = await call.body(shapes.InputBody)
    # In a list, since its event holds it one level down.
    await call.compute(partial(admission.check_variables, {"payload": [body.payload]}))
    given = {"type": body.type, "payload": body.payload, "request_id": body.request_id}
    return await _steered(call, id, "input", {**given, "at": time.time()})


async def _steered(call: Call, run_id: str, action: str, given: dict[str, Any]) -> Response:
    return answer(await steer(call, run_id, {"action": action, **given}))
