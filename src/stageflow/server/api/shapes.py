"""The bodies of requests and answers. Requests are checked against them, and OpenAPI shows both."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct, field

from stageflow.server.db.runs import Status
from stageflow.server.service.starting import LARGEST_INT, Delay, Document, NodeIds
from stageflow.server.service.steering import MAX_EDITS

Object = dict[str, Any]
Meters = dict[str, float]


class PipelineBody(Struct):
    pipeline: Document


class ControlBody(Struct):
    action: Literal["step", "resume", "pause", "stop", "delay", "breakpoints", "continue", "retry"]
    count: Annotated[int, Meta(ge=1, le=LARGEST_INT)] | None = None
    delay: Delay | None = None
    nodes: NodeIds = []


class VarsBody(Struct):
    values: Annotated[Object, Meta(max_length=MAX_EDITS)] | None = field(default=None, name="set")
    drop: Annotated[list[str], Meta(max_length=MAX_EDITS)] | None = None


class InputBody(Struct):
    type: str
    payload: Any = None
    request_id: str | None = None


class Problem(TypedDict):
    severity: Literal["error", "warning"]
    code: str
    node: str | None
    pointer: str
    message: str
    text: str
    hint: str | None
    params: dict[str, Any]
    position: tuple[int, int] | None


class Answer(TypedDict):
    request_id: str
    input: str
    by: str | None
    at: float
    payload: NotRequired[Any]


class NumberedAnswer(Answer):
    number: int


class Answers(TypedDict):
    answers: list[NumberedAnswer]
    next: str | None


class Error(TypedDict):
    error: str
    problems: list[Problem]
    answered: NotRequired[Answer]


class PlanLimits(TypedDict):
    counters: Meters
    gauges: Meters
    max_retries: int | None
    max_delay_seconds: float | None
    max_sleep_seconds: float | None


class PlanInfo(TypedDict):
    api: int
    tenant: str
    role: str
    status: str
    plan: str
    plan_source: Literal["token", "open", "query"]
    plans: list[str]
    stageflow: str
    node_types: list[str]
    stages: int
    locales: list[str]
    cycles: bool
    models: list[str]
    limits: PlanLimits
    max_running: int
    max_queued: int
    max_triggers: int
    min_trigger_seconds: int
    monthly: Meters
    currency: str
    prices: dict[str, str]
    prepaid: bool


class Stages(TypedDict):
    stages: dict[str, Object]


class Example(TypedDict):
    name: str
    pipeline: Any


class Examples(TypedDict):
    examples: list[Example]


class Validation(TypedDict):
    valid: bool
    plan: str
    problems: list[Problem]
    warnings: list[Problem]
    estimate: Object | None
    limits: Meters


class WaitingFor(TypedDict):
    node: str
    input: str
    deadline: float | None


class OpenRequest(WaitingFor):
    id: str
    path: str
    payload_schema: Any
    prompt: str | None
    shown: Object


class RunBrief(TypedDict):
    id: str
    status: Status
    queued: bool
    outcome: str | None
    error: str | None
    node: str | None
    meters: Meters
    cost: str
    waiting: bool
    questions: int
    can_retry: bool
    plan: str
    name: str | None
    version: int | None
    trigger: str | None
    created: float
    updated: float


class RunState(RunBrief):
    result: Any
    artifacts: Object
    vars: Object
    path: str | None
    mode: str
    delay: float
    breakpoints: list[str]
    waiting_for: WaitingFor | None
    requests: list[OpenRequest]
    events: int
    limits: Meters
    due: float | None
    can_continue: bool


class Started(TypedDict):
    id: str
    state: RunState


class RunSource(TypedDict):
    pipeline: Object
    vars: Object


class Runs(TypedDict):
    runs: list[RunBrief]
    next: str | None


class TenantsRun(RunBrief):
    tenant: str


class TenantsRuns(TypedDict):
    runs: list[TenantsRun]
    next: str | None


class Version(TypedDict):
    version: int
    updated: float


class NamedVersion(Version):
    name: str


class SavedPipeline(NamedVersion):
    pipeline: Object


class Saved(NamedVersion):
    warnings: list[Problem]


class Pipelines(TypedDict):
    pipelines: list[NamedVersion]
    next: str | None


class Versions(TypedDict):
    name: str
    versions: list[Version]
    next: str | None


class Health(TypedDict):
    status: str
