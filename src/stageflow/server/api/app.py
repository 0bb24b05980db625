"""The routes, put together, and the one shape that every error takes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache, partial

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stageflow.exceptions import CheckpointError, PipelineDefinitionError, PipelineValidationError
from stageflow.server.api import openapi, pipeline_routes, plan_routes, run_routes, shapes
from stageflow.server.api.editor import add_editor
from stageflow.server.api.exchange import answer
from stageflow.server.api.guard import Guard
from stageflow.server.db.database import logger
from stageflow.server.errors import RETRY_SOON, Refusal, describe
from stageflow.server.host import Host
from stageflow.server.worker.worker import Worker
from stageflow.version import __version__

_EXPECTED = (
    Refusal,
    PipelineDefinitionError,
    PipelineValidationError,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    CheckpointError,
)


def build_app(host: Host, with_worker: bool) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with host.opened(), Worker(host).working() if with_worker else nullcontext():
            yield

    # FastAPI's own documentation pages load scripts from outside.
    app = FastAPI(
        title="StageFlow", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.state.host = host
    app.router.redirect_slashes = False
    for routes in (run_routes, plan_routes, pipeline_routes):
        app.include_router(routes.router)
    app.get("/healthz", **openapi.documented(shapes.Health))(check_health)
    add_editor(app)
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]
    for kind in _EXPECTED:
        app.add_exception_handler(kind, _refuse)
    if host.config.allow_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=host.config.allow_origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["Authorization", "Idempotency-Key", "If-Match", "Last-Event-ID"],
            expose_headers=["ETag", "Retry-After"],
        )
    app.add_middleware(Guard, config=host.config)
    return app


async def check_health(request: Request) -> Response:
    await request.app.state.host.records.query(lambda connection: connection.scalar(sa.select(1)))
    return answer({"status": "ok"})


async def _refuse(_: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    body = {"error": str(refusal), "problems": [p.to_dict() for p in refusal.problems]}
    return answer(body, refusal.status, refusal.headers)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case PipelineDefinitionError() | PipelineValidationError():
            return Refusal(400, describe(error), error.problems)
        case RequestValidationError():
            return Refusal(400, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
        case HTTPException():
            return Refusal(error.status_code, error.detail.lower(), (), dict(error.headers or {}))
        case ClientDisconnect():
            return Refusal(400, "the body was cut short")
    logger.warning("%s", error)  # it says where the database is, which is not for tenants
    return Refusal(503, "the database cannot be reached", headers=RETRY_SOON)
