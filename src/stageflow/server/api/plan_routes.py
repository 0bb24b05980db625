"""What a plan allows, and whether a graph fits it."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Final

from msgspec import Meta
from starlette.responses import Response

from stageflow import Pipeline, capabilities, get_stages, pipeline_schema
from stageflow.exceptions import StageFlowError
from stageflow.graph.files import read_json
from stageflow.phrases import for_tenants
from stageflow.server import graphs
from stageflow.server.api import shapes
from stageflow.server.api.exchange import ApiCall, answer
from stageflow.server.api.routing import Header, Routes
from stageflow.server.db.database import logger
from stageflow.server.jsontext import dump
from stageflow.server.plans import OPEN_TENANT, ServedPlan
from stageflow.stages.registry import generation

routes = Routes("/api")

_KEPT: Final = 32

Preview = Annotated[str | None, Meta(description="Another plan, to preview")]


@routes.get("/meta", shapes.PlanInfo)
async def get_meta(call: ApiCall, plan: Preview = None) -> Response:
    shown, tenant = call.plan(plan), call.tenant.id
    return answer(
        {
            "api": 1,
            "tenant": tenant,
            "role": call.caller.role,
            "status": call.tenant.status,
            "plan": shown.name,
            "plan_source": "query" if plan else "open" if tenant == OPEN_TENANT else "token",
            "plans": list(call.plans()),
            **capabilities(shown.policy),
            "models": [
                name
                for name in call.host.config.models.named
                if not shown.policy.model_refusal(name)
            ],
            "limits": shown.policy.limits.to_dict(),
            "max_running": shown.max_running,
            "max_queued": shown.max_queued,
            "max_triggers": shown.max_triggers,
            "min_trigger_seconds": shown.min_trigger_seconds,
            "monthly": dict(shown.monthly),
            "currency": call.host.config.currency,
            "prices": shown.policy.limits.price_list.texts,
            "prepaid": shown.prepaid,
        }
    )


@routes.get("/stages", shapes.Stages)
async def list_stages(
    call: ApiCall,
    plan: Preview = None,
    locale: Annotated[str | None, Meta(max_length=35)] = None,
    accept_language: Annotated[str, Header()] = "",
) -> Response:
    if not locale and (preferred := re.match(r"[A-Za-z][A-Za-z0-9-]*", accept_language)):
        locale = preferred[0]
    return answer(_stages(call.plan(plan), locale or None, generation()))


# These two take milliseconds, and change only with the plan and the registry's generation.
@lru_cache(maxsize=_KEPT)
def _stages(plan: ServedPlan, locale: str | None, _: object) -> str:
    allowed = {name: cls for name, cls in get_stages().items() if plan.policy.allows_stage(name)}
    return dump({"stages": {name: cls.get_specs(locale) for name, cls in allowed.items()}})


@lru_cache(maxsize=_KEPT)
def _schema(plan: ServedPlan, _: object) -> str:
    return dump(pipeline_schema(plan.policy))


@routes.get("/schema", dict)
async def get_schema(call: ApiCall, plan: Preview = None) -> Response:
    return answer(_schema(call.plan(plan), generation()))


@routes.get("/examples", shapes.Examples)
async def list_examples(call: ApiCall) -> Response:
    folder = call.host.config.pipelines
    files = sorted(folder.glob("*.json")) if folder else []

    def read() -> str:
        return dump({"examples": [example for example in map(_example, files) if example]})

    return answer(await call.compute(read, sum(f.stat().st_size for f in files if f.is_file())))


def _example(file: Path) -> shapes.Example | None:
    try:
        document = read_json(file)
    except (StageFlowError, OSError) as error:
        logger.warning("an example is left out: %s", error)
        return None
    is_graph = isinstance(document, dict) and "nodes" in document
    return {"name": file.stem, "pipeline": document} if is_graph else None


@routes.post("/validate", shapes.Validation)
async def validate_pipeline(
    call: ApiCall, body: shapes.PipelineBody, plan: Preview = None
) -> Response:
    shown, unset = call.plan(plan), call.host.tenant_secrets.names_unset_by(call.tenant)

    def validate() -> str:
        graphs.make_room(call.account, dump(body.pipeline))
        return dump(_validation(body.pipeline, shown, unset, call.locale))

    return answer(await call.compute(validate, graphs.CHECKING_BYTES))


def _validation(document: Any, plan: ServedPlan, unset: list[str], locale: str) -> dict[str, Any]:
    estimate = None
    with suppress(StageFlowError):
        document = Pipeline.from_dict(document)  # once, so that no expression is compiled twice
        estimate = document.estimate(plan.policy).to_dict()
    found = graphs.problems(document, plan, unset)
    errors = [
        problem.to_dict(for_tenants(locale)) for problem in found if problem.severity == "error"
    ]
    return {
        "valid": not errors,
        "plan": plan.name,
        "problems": errors,
        "warnings": [
            problem.to_dict(for_tenants(locale))
            for problem in found
            if problem.severity == "warning"
        ],
        "estimate": estimate,
        "limits": plan.flat_limits,
    }
