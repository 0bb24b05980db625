"""A tenant's run: one row, which its worker writes while it has one, and the API otherwise."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, Final, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct, field

from stageflow.server.db.tables import runs, sources
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Statement, among_ids

Status = Literal["running", "waiting", "finished", "failed", "stopped"]
Outcome = Literal["completed", "budget_exceeded", "stopped", "waiting", "failed"]
Phase = Literal["working", "queued", "waiting", "ended"]
ENDED: tuple[Status, ...] = ("finished", "failed", "stopped")
NO_SUCH_REQUEST: Final = "the run has no such open request"
_ROW_BYTES: Final = 500


class Brief(Struct):
    """What a list of runs shows of each."""

    error: str | None = None
    node: str | None = None
    meters: dict[str, int | float] = {}
    cost: str = "0"
    trigger: str | None = None
    waiting: bool = False
    questions: int = 0
    can_retry: bool = False
    """With the two before it, a copy of what the state says."""


class OpenRequest(Struct):
    id: str
    node: str
    path: str
    input: str
    deadline: float | None
    detail: str
    """The slot of an object with its other keys, which can be large and are often shared."""


class State(Struct, omit_defaults=True):
    """The rest of what a client sees, and what one worker leaves for the next.

    A tenant's values are held as JSON or as slots of the event log, so that they are never parsed
    only to be served.
    """

    limits: dict[str, int | float] = {}
    mode: Literal["run", "step"] = "run"
    delay: int | float = 0
    breakpoints: list[str] = []
    steps: int = 0
    """Steps that were asked for while the run had no worker."""
    held: bool = False
    path: str | None = None
    frame: dict[str, str] | None = None
    """`None` while it is still the starting frame."""
    edits: dict[str, str | None] = {}
    """The changes to the frame that wait for the next node. `None` drops a variable."""
    requests: list[OpenRequest] = []
    result: str = "null"
    artifacts: str = "{}"
    stop: dict[str, Any] | None = None
    """The limit that the run met, and what it `needs` of a quota to go on."""
    billed: dict[str, int | float] = {}
    """How much of each built-in counter the ledger has."""
    prices: dict[str, str] = {}
    prepaid: bool = False
    """With the prices of the built-in counters, the terms of what the ledger does not have yet."""
    earlier_cost: str = "0"
    """What it spent before its journal held prices."""
    holds: dict[str, int | float | str] = {}
    """What its stages in flight hold of the month and the credit."""
    log_bytes: int = 0
    log_is_full: bool = False
    journal_bytes: int = 0
    """0 if it has no journal."""
    spared_bytes: int = 0
    """What its journal keeps from before its last checkpoint."""
    answers: int = 0
    """How many it has had."""
    accepted_bytes: int = 0
    """What those take that it has yet to be given."""
    kept_bytes: int = 0
    """What its source and its log take in the database."""
    crashes: int = 0
    """Workers that died under it since it last ended or waited."""
    is_on_trial: bool = False
    """Whether its worker has just resumed it, apart from the other runs of a crash."""
    strikes: int = 0
    """Workers that died while it was on trial."""
    can_retry: bool = False
    journal_status: str = "running"
    """How its journal ends."""
    stuck_since: float | None = None
    """Since when no worker has had the stages that it needs."""
    tenant_revision: int = 0
    """A worker that knows only of an older record of the tenant leaves the run in its line."""
    traceparent: str | None = None
    """The span that started it."""
    damage: str | None = None
    """Why its stored state could not be read."""


class Footprint(NamedTuple):
    """What a run's row adds to its tenant's load."""

    phase: Phase
    size: int
    asked: tuple[str, ...]
    """The ids of its open requests."""


class RunRecord(Struct):
    id: str
    tenant: str
    plan: str
    state: State
    brief: Brief = field(default_factory=Brief)
    status: Status = "running"
    outcome: str | None = None
    worker: str | None = None
    stretch: int = 0
    """How many times a worker has taken the run."""
    revision: int = 0
    """How many times it has changed."""
    events: int = 0
    deadline: float | None = None
    """When a waiting run is due, a queued one may start, and an ended one may be deleted."""
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    name: str | None = None
    version: int | None = None
    size: int = 0
    """All the bytes that are stored for it."""

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def is_due(self) -> bool:
        """Whether it waits, and one of its requests or sleeps has run out."""
        return self.status == "waiting" and (self.deadline or inf) <= time.time()

    @property
    def footprint(self) -> Footprint:
        asked = tuple([request.id for request in self.state.requests])
        if self.status == "running":
            return Footprint("working" if self.worker else "queued", self.size, asked)
        return Footprint("waiting" if self.status == "waiting" else "ended", self.size, asked)

    def next_row(self) -> dict[str, Any]:
        """Count a change to the run, and return it as it is to be stored."""
        state, brief = self.state, self.brief
        brief.waiting, brief.can_retry = state.held, state.can_retry
        brief.questions = len(state.requests)
        text = dump(msgspec.to_builtins(state))
        self.revision += 1
        self.updated = time.time()
        stored = state.kept_bytes + state.accepted_bytes + state.journal_bytes + state.spared_bytes
        self.size = stored + len(text) + _ROW_BYTES
        encoded = {"state": text, "brief": dump(msgspec.to_builtins(brief))}
        return msgspec.structs.asdict(self) | encoded


class Source(NamedTuple):
    """What a run was started with, as JSON."""

    pipeline: str
    vars: str


class Idempotency(NamedTuple):
    key: str
    """Prefixed by the tenant."""
    request_hash: str


class Filters(NamedTuple):
    tenant: str | None = None
    status: Status | None = None
    outcome: Outcome | None = None
    name: str | None = None
    since: float | None = None
    until: float | None = None
    before_id: str | None = None


_COLUMNS = [column.name for column in runs.c]
_ALL = f"SELECT {', '.join(_COLUMNS)} FROM stageflow_tenant_runs"
_READ = Statement(f"{_ALL} WHERE id = :id")
_OWNED = Statement(f"{_ALL} WHERE worker = :worker")
_UNOWNED = Statement(f"{_ALL} WHERE tenant = :tenant AND worker IS NULL LIMIT :count")
_IS_QUEUED = "status = 'running' AND worker IS NULL"
_QUEUED = Statement(
    f"{_ALL} WHERE tenant = :tenant AND {_IS_QUEUED} AND deadline <= :now"
    " ORDER BY deadline LIMIT :count"
)
_PROGRESS = Statement("SELECT status, events FROM stageflow_tenant_runs WHERE id = :id")
_SOURCES = Statement(
    sa.select(sources.c.run_id, sources.c.pipeline, sources.c.vars).where(
        among_ids(sources.c.run_id)
    )
)
_STARTED_WITH = Statement(
    "SELECT run_id, request_hash FROM stageflow_sources WHERE idempotency_key = :key"
)
_REVISIONS = Statement(sa.select(runs.c.id, runs.c.revision).where(among_ids(runs.c.id)))
# Tenants take turns, so that one's thousand timeouts do not make another's late.
_DUE = Statement(
    "SELECT tenant, id FROM (SELECT tenant, id,"
    " row_number() OVER (PARTITION BY tenant ORDER BY deadline) AS turn"
    " FROM stageflow_tenant_runs WHERE status = 'waiting' AND deadline <= :now) AS overdue"
    " ORDER BY turn LIMIT 200"
)
_NEXT_DUE = Statement("SELECT min(deadline) FROM stageflow_tenant_runs WHERE status = 'waiting'")
_STATUS_OF: Final[Mapping[str, str]] = {"completed": "finished", "budget_exceeded": "finished"}


def new_id() -> str:
    """Sorts by age, and cannot be guessed."""
    return f"{_id_prefix(time.time())}{secrets.token_hex(9)}"


def _id_prefix(moment: float) -> str:
    return f"{max(int(moment * 1e6), 0):014x}"


def open_request(
    requests: Iterable[OpenRequest], kind: str, request_id: str | None
) -> OpenRequest | None:
    """The request that an answer is for: the named one, or else the oldest of its type."""
    return next((r for r in requests if r.input == kind and request_id in (None, r.id)), None)


def read(connection: sa.Connection, run_id: str) -> RunRecord | None:
    row = _READ.first(connection, id=run_id)
    return None if row is None else _from_row(row)


def owned_by(connection: sa.Connection, worker: str) -> list[RunRecord]:
    return list(map(_from_row, _OWNED.execute(connection, worker=worker).fetchall()))


def without_a_worker(connection: sa.Connection, tenant: str, count: int) -> list[RunRecord]:
    return list(map(_from_row, _UNOWNED.execute(connection, tenant=tenant, count=count).fetchall()))


def queued(connection: sa.Connection, tenant: str, count: int) -> list[RunRecord]:
    """The front of a tenant's line."""
    # A little ahead, for the clock of whichever machine queued them.
    rows = _QUEUED.execute(connection, tenant=tenant, now=time.time() + 1, count=count).fetchall()
    return list(map(_from_row, rows))


def _from_row(row: Sequence[Any]) -> RunRecord:
    columns = dict(zip(_COLUMNS, row, strict=True))
    columns["brief"] = _read_brief(columns["brief"])
    try:
        columns["state"] = msgspec.convert(json.loads(columns["state"]), State)
    except ValueError as error:
        columns["state"] = State(damage=str(error)[:200], frame={})
    return RunRecord(**columns)


def _read_brief(text: str) -> Brief:
    try:
        return msgspec.convert(json.loads(text), Brief)
    except ValueError:
        return Brief()


def read_sources(connection: sa.Connection, run_ids: Sequence[str]) -> dict[str, Source]:
    rows = _SOURCES.execute(connection, run_ids).fetchall() if run_ids else ()
    return {run_id: Source(pipeline, variables) for run_id, pipeline, variables in rows}


def started_with(connection: sa.Connection, key: str) -> tuple[str, str] | None:
    """The id of the run that was started under an idempotency key, and its request's hash."""
    found: tuple[str, str] | None = _STARTED_WITH.first(connection, key=key)
    return found


def closed_at(connection: sa.Connection, run_id: str) -> int | None:
    """The length of a run's log, unless the run is still adding to it. 0 if it is gone."""
    status, events = _PROGRESS.first(connection, id=run_id) or ("deleted", 0)
    return None if status == "running" else events


def revisions(connection: sa.Connection, run_ids: list[str]) -> dict[str, int]:
    return dict(_REVISIONS.rows_for(connection, run_ids))


def due(connection: sa.Connection) -> list[tuple[str, str]]:
    """The tenant and id of some waiting runs that are past their deadlines."""
    return list(_DUE.execute(connection, now=time.time()).fetchall())


def next_due(connection: sa.Connection) -> float:
    """The earliest deadline of any waiting run."""
    (deadline,) = _NEXT_DUE.first(connection)
    return inf if deadline is None else float(deadline)


def expired(connection: sa.Connection, before: float, limit: int) -> list[tuple[str, str]]:
    """The tenant and id of some runs that ended before a time, and may be deleted."""
    query = sa.select(runs.c.tenant, runs.c.id).where(
        runs.c.id < _id_prefix(before),
        runs.c.status.in_(ENDED),
        runs.c.updated < before,
        sa.func.coalesce(runs.c.deadline, 0) <= time.time(),
    )
    return [(row.tenant, row.id) for row in connection.execute(query.limit(limit))]


def listing(connection: sa.Connection, filters: Filters, limit: int) -> list[dict[str, Any]]:
    shown = ("id", "tenant", "status", "outcome", "plan", "name", "version", "created", "updated")
    query = sa.select(*(runs.c[name] for name in (*shown, "worker", "brief")))
    for name in ("tenant", "status", "outcome", "name"):
        if (wanted := getattr(filters, name)) is not None:
            query = query.where(runs.c[name] == wanted)
    # The status and the ids say nothing more, but are what the indexes have.
    if filters.outcome:
        query = query.where(runs.c.status == _STATUS_OF.get(filters.outcome, filters.outcome))
    if (since := filters.since) is not None:
        query = query.where(runs.c.created >= since, runs.c.id >= _id_prefix(since - 1))
    if (until := filters.until) is not None:
        query = query.where(runs.c.created < until, runs.c.id < _id_prefix(until + 1))
    if filters.before_id:
        query = query.where(runs.c.id < filters.before_id)
    rows = connection.execute(query.order_by(runs.c.id.desc()).limit(limit))
    page = [row._asdict() for row in rows]
    for run in page:
        worker, brief = run.pop("worker"), msgspec.structs.asdict(_read_brief(run.pop("brief")))
        run.update(brief, queued=run["status"] == "running" and not worker)
    return page


def figures(connection: sa.Connection) -> tuple[dict[str, int], int, float | None]:
    """The stored runs by outcome, how many are queued, and since when the oldest of those is."""
    counted = sa.select(runs.c.outcome, sa.func.count()).where(runs.c.outcome.is_not(None))
    by_outcome = dict(connection.execute(counted.group_by(runs.c.outcome)).tuples().all())
    line = sa.select(sa.func.count(), sa.func.min(runs.c.deadline)).where(sa.text(_IS_QUEUED))
    count, oldest = connection.execute(line).one()
    return by_outcome, count, oldest
