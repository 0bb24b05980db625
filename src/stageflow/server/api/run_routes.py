"""Starting runs, watching them and steering them."""

from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta
from starlette.responses import Response

from stageflow.server.api import shapes
from stageflow.server.api.exchange import ApiCall, IdCursor, IdempotencyKey, PageSize, answer, page
from stageflow.server.api.routing import Header, Query, Routes
from stageflow.server.api.stream import EventStream
from stageflow.server.db import answers
from stageflow.server.db.ledger import storable
from stageflow.server.db.runs import Filters, Outcome, Status, listing
from stageflow.server.jsontext import dump
from stageflow.server.service import runs, starting
from stageflow.server.service.starting import LARGEST_INT
from stageflow.server.service.steering import give_answer, steer

routes = Routes("/api")

Moment = Annotated[float | None, Meta(ge=0, le=10**10)]


@routes.post("/run", shapes.Started, (201,))
async def start_run(
    call: ApiCall,
    body: starting.RunBody,
    idempotency_key: IdempotencyKey = None,
    traceparent: Annotated[str | None, Header()] = None,
) -> Response:
    run_id, state = await starting.start(call, body, idempotency_key, traceparent)
    return answer(f'{{"id":"{run_id}","state":{state}}}', 201)


@routes.get("/runs", shapes.Runs)
async def list_runs(
    call: ApiCall,
    status: Status | None = None,
    outcome: Outcome | None = None,
    name: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: PageSize = 50,
    cursor: IdCursor = None,
) -> Response:
    filters = Filters(
        call.tenant.id, status, outcome, name and storable(name), since, until, cursor
    )
    rows = await call.query(partial(listing, filters=filters, limit=limit + 1))
    for row in rows:
        del row["tenant"]
    return answer(page("runs", rows, limit, "id"))


@routes.get("/admin/runs", shapes.TenantsRuns)
async def list_all_runs(
    call: ApiCall,
    tenant: str | None = None,
    status: Status | None = None,
    outcome: Outcome | None = None,
    name: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: PageSize = 50,
    cursor: IdCursor = None,
) -> Response:
    tenant, name = tenant and storable(tenant), name and storable(name)
    filters = Filters(tenant, status, outcome, name, since, until, cursor)
    rows = await call.query(partial(listing, filters=filters, limit=limit + 1))
    return answer(page("runs", rows, limit, "id"))


@routes.get("/run/{id}", shapes.RunState)
async def get_run(call: ApiCall, id: str) -> Response:
    return answer(await runs.current_state(call, id))


@routes.delete("/run/{id}")
async def delete_run(call: ApiCall, id: str) -> Response:
    await runs.delete(call, id)
    return Response(status_code=204)


@routes.get("/run/{id}/pipeline", shapes.RunSource)
async def get_run_pipeline(call: ApiCall, id: str) -> Response:
    source = await call.query(partial(runs.own_source, tenant=call.tenant.id, run_id=id))
    return answer(f'{{"pipeline":{source.pipeline},"vars":{source.vars}}}')


@routes.get("/run/{id}/answers", shapes.Answers)
async def list_answers(
    call: ApiCall,
    id: str,
    limit: PageSize = 50,
    cursor: Annotated[int, Meta(ge=0, le=LARGEST_INT)] = 0,
) -> Response:
    await call.query(partial(runs.own_run, tenant=call.tenant.id, run_id=id))
    rows = await call.query(partial(answers.listing, run_id=id, after=cursor, limit=limit + 1))
    return answer(page("answers", rows, limit, "number"))


@routes.stream("/run/{id}/events")
async def stream_events(
    call: ApiCall,
    id: str,
    first: Annotated[int, Query("from"), Meta(ge=0, le=LARGEST_INT)] = 0,
    frames: Literal["whole", "delta"] = "whole",
    last_event_id: Annotated[int | None, Header(), Meta(ge=0, le=LARGEST_INT)] = None,
) -> Response:
    live = call.host.watch.live.get(id)
    if not (live and live.run.tenant == call.tenant.id):
        run = await call.query(partial(runs.own_run, tenant=call.tenant.id, run_id=id))
        # A browser reconnects to a stream that has ended, until it gets this.
        if (
            last_event_id is not None
            and run.status != "running"
            and last_event_id >= run.events - 1
        ):
            return Response(status_code=204)
    first = first if last_event_id is None else last_event_id + 1
    return EventStream(call, id, first, frames == "delta")


@routes.post("/run/{id}/control", shapes.RunState)
async def control_run(call: ApiCall, id: str, body: shapes.ControlBody) -> Response:
    given = {"count": body.count or 1, "delay": body.delay or 0, "nodes": body.nodes}
    return await _steered(call, id, body.action, given)


@routes.post("/run/{id}/vars", shapes.RunState)
async def edit_variables(call: ApiCall, id: str, body: shapes.VarsBody) -> Response:
    edits = await call.compute(partial(_as_json, body.values or {}))
    return await _steered(call, id, "vars", {"edits": edits | dict.fromkeys(body.drop or ())})


@routes.post("/run/{id}/input", shapes.RunState)
async def answer_request(call: ApiCall, id: str, body: shapes.InputBody) -> Response:
    given = body.type, body.payload, body.request_id
    return answer(await give_answer(call, id, *given, by=call.actor))


def _as_json(values: dict[str, Any]) -> dict[str, str]:
    starting.check_variables(values)
    return {name: dump(value) for name, value in values.items()}


async def _steered(call: ApiCall, run_id: str, action: str, given: dict[str, Any]) -> Response:
    return answer(await steer(call, run_id, {"action": action, **given}))
