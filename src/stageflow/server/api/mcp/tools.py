"""The tools. An agent reads each one's docstring and the schema of its arguments."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Final, NamedTuple, TypeVar, get_type_hints

import msgspec
from msgspec import Meta, Struct

from stageflow.graph.files import parse_json
from stageflow.server.api.exchange import ApiCall
from stageflow.server.api.mcp import briefs, search
from stageflow.server.api.mcp.gateway import ask, may_call, parse
from stageflow.server.api.mcp.guide import write_guide
from stageflow.server.service.runs import state_within

ToolAnswer = str | dict[str, Any]
Handler = Callable[[ApiCall, Any], Awaitable[ToolAnswer]]
H = TypeVar("H", bound=Handler)

Document = Annotated[dict[str, Any] | str, Meta(description="The pipeline: see read_guide")]
Seconds = Annotated[float, Meta(ge=0, le=60, description="How long to wait for an end or a pause")]

_READ_RUN: Final = "GET /api/run/{id}"


class McpTool(NamedTuple):
    handler: Handler
    takes: type
    route: str
    """The route whose roles are shown this tool."""

    def schema(self) -> dict[str, Any]:
        _, schemas = msgspec.json.schema_components([self.takes])
        return {key: part for key, part in schemas[self.takes.__name__].items() if key != "title"}


TOOLS: Final[dict[str, McpTool]] = {}


def _tool(route: str) -> Callable[[H], H]:
    def declare(handler: H) -> H:
        TOOLS[handler.__name__] = McpTool(handler, get_type_hints(handler)["asked"], route)
        return handler

    return declare


class _Arguments(Struct, forbid_unknown_fields=True):
    pass


@_tool("GET /api/meta")
async def read_guide(call: ApiCall, asked: _Arguments) -> ToolAnswer:
    """How to write a pipeline, with your plan's node types and limits. Read it first."""
    meta = await ask(call, "GET /api/meta")
    return write_guide(call.tenant.plan.policy, meta, call.host.config.models.named)


class _Search(_Arguments):
    query: Annotated[str, Meta(max_length=500, description="Keywords, or names of stages")] = ""


@_tool("GET /api/stages")
async def search_stages(call: ApiCall, asked: _Search) -> ToolAnswer:
    """The stages that best match, with their arguments and outputs. With no query, all names."""
    specs = (await ask(call, "GET /api/stages", locale=call.locale))["stages"]
    return await call.compute(partial(search.find, specs, asked.query), 200 * len(specs))


class _Draft(_Arguments):
    pipeline: Document


@_tool("POST /api/validate")
async def validate_pipeline(call: ApiCall, asked: _Draft) -> ToolAnswer:
    """Check a pipeline without running it: its errors, its warnings and what a run may cost."""
    body = {"pipeline": await _document(call, asked.pipeline)}
    return briefs.of_validation(await ask(call, "POST /api/validate", body))


class _Save(_Arguments):
    name: str
    pipeline: Document


@_tool("PUT /api/pipelines/{name}")
async def save_pipeline(call: ApiCall, asked: _Save) -> ToolAnswer:
    """Save a valid pipeline as the next version of that name. Earlier versions are kept."""
    body = {"pipeline": await _document(call, asked.pipeline)}
    saved = await ask(call, "PUT /api/pipelines/{name}", body, name=asked.name)
    warnings = briefs.of_problems("warnings", saved["warnings"])
    return {"name": saved["name"], "version": saved["version"], **warnings}


class _Saved(_Arguments):
    name: str | None = None
    cursor: Annotated[str, Meta(description="The `next` of a list, to go on")] | None = None


@_tool("GET /api/pipelines")
async def read_pipeline(call: ApiCall, asked: _Saved) -> ToolAnswer:
    """The latest version of a saved pipeline. With no name, the names of those that are saved."""
    if asked.name is not None:
        return dict(await ask(call, "GET /api/pipelines/{name}", name=asked.name))
    page = await ask(call, "GET /api/pipelines", limit=200, cursor=asked.cursor)
    return {"names": [row["name"] for row in page["pipelines"]], "next": page["next"]}


class _Start(_Arguments):
    pipeline: Document | None = None
    name: Annotated[str, Meta(description="A saved pipeline, in place of `pipeline`")] | None = None
    vars: Annotated[dict[str, Any], Meta(description="The starting variables")] = {}
    wait_seconds: Seconds = 30


@_tool("POST /api/run")
async def run_pipeline(call: ApiCall, asked: _Start) -> ToolAnswer:
    """Run a pipeline until it ends, asks a question or sleeps. Stages really act, and cost."""
    document = await _document(call, asked.pipeline)
    body = {"pipeline": document, "name": asked.name, "vars": asked.vars}
    started = await ask(call, "POST /api/run", {**body, "wait": asked.wait_seconds})
    return briefs.of_run(started["state"])


class _Run(_Arguments):
    run_id: str


class _Look(_Run):
    with_vars: Annotated[bool, Meta(description="Show its variables too")] = False
    wait_seconds: Seconds = 0


@_tool(_READ_RUN)
async def read_run(call: ApiCall, asked: _Look) -> ToolAnswer:
    """A run's status, with its result, its error or its open questions, and what it spent."""
    state = await ask(call, _READ_RUN, id=asked.run_id)
    return briefs.of_run(await _settled(call, state, asked.wait_seconds), asked.with_vars)


class _Reply(_Run):
    input: Annotated[str, Meta(description="The question's `input`")]
    payload: Any = None
    question_id: Annotated[str, Meta(description="Its `id`, if several are open")] | None = None
    wait_seconds: Seconds = 30


@_tool("POST /api/run/{id}/input")
async def answer_question(call: ApiCall, asked: _Reply) -> ToolAnswer:
    """Answer a run's open question, and let the run go on until it ends or pauses again."""
    body = {"type": asked.input, "payload": asked.payload, "request_id": asked.question_id}
    state = await ask(call, "POST /api/run/{id}/input", body, id=asked.run_id)
    if not may_call(call, _READ_RUN):
        return {"run_id": asked.run_id}
    return briefs.of_run(await _settled(call, state, asked.wait_seconds))


@_tool("POST /api/run/{id}/control")
async def stop_run(call: ApiCall, asked: _Run) -> ToolAnswer:
    """Stop a run for good."""
    state = await ask(call, "POST /api/run/{id}/control", {"action": "stop"}, id=asked.run_id)
    return briefs.of_run(state)


async def _document(call: ApiCall, pipeline: Document | None) -> Any:
    """Models often send an object as text."""
    if isinstance(pipeline, str):
        return await call.compute(partial(parse_json, pipeline, "pipeline"), len(pipeline))
    return pipeline


async def _settled(call: ApiCall, state: Any, seconds: float) -> Any:
    """For a run whose `state` a route has just shown to this caller."""
    if state["status"] != "running" or not seconds:
        return state
    return await parse(call, await state_within(call, state["id"], seconds))
