"""A tenant's run: one row, which its worker writes while it has one, and the API otherwise."""

import json
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.tables import runs, sources
from stageflow.server.jsontext import dump
from stageflow.storage import log as journal
from stageflow.storage import statements
from stageflow.storage.statements import Insert, Statement, among_ids

Status = Literal["running", "waiting", "finished", "failed", "stopped"]
ENDED: tuple[Status, ...] = ("finished", "failed", "stopped")
NO_SUCH_REQUEST = "the run has no such open request"


@dataclass
class Brief:
    """What a list of runs shows of each."""

    outcome: str | None = None
    error: str | None = None
    node: str | None = None
    meters: dict[str, float] = field(default_factory=dict)


@dataclass
class State:
    """The rest of what a client sees, and what one worker leaves for the next."""

    limits: dict[str, float]
    mode: Literal["run", "step"] = "run"
    delay: float = 0
    breakpoints: list[str] = field(default_factory=list)
    steps: int = 0
    """Steps that were asked for while the run had no worker."""
    held: bool = False
    path: str | None = None
    frame: dict[str, str] | None = None
    """Each variable as a slot of the event log, or "" if it was dropped.

    `None` while it is still the starting frame.
    """
    frame_base: str | None = None
    """For a wide frame, the slot of its slots as the stretch began. `frame` has what changed."""
    edits: dict[str, Any] = field(default_factory=dict)
    drops: dict[str, None] = field(default_factory=dict)
    """With `edits`, the changes to the frame that wait for the next node."""
    requests: list[dict[str, Any]] = field(default_factory=list)
    result: Any = None
    artifacts: dict[str, Any] = field(default_factory=dict)
    billed: dict[str, float] = field(default_factory=dict)
    """What the ledger holds of this run."""
    log_bytes: int = 0
    log_is_full: bool = False
    has_journal: bool = False
    journal_bytes: int = 0
    crashes: int = 0
    """Workers that died under this stretch."""

    def edit(self, values: dict[str, Any], drop: Collection[str]) -> None:
        for name, value in values.items():
            self.edits[name] = value
            self.drops.pop(name, None)
        for name in drop:
            self.edits.pop(name, None)
            self.drops[name] = None


@dataclass
class Run:
    id: str
    tenant: str
    plan: str
    state: State
    brief: Brief = field(default_factory=Brief)
    status: Status = "running"
    worker: str | None = None
    stretch: int = 0
    """How many times the run has gone back into the queue."""
    claim: int = 0
    """How many times a worker has taken the run. Only the last may write."""
    revision: int = 0
    """How many times the row has changed."""
    events: int = 0
    deadline: float | None = None
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    name: str | None = None
    version: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def is_due(self) -> bool:
        """Whether it waits, and one of its requests has timed out."""
        return self.status == "waiting" and (self.deadline or inf) <= time.time()

    def to_row(self) -> dict[str, Any]:
        return {**vars(self), "state": dump(vars(self.state)), "brief": dump(vars(self.brief))}


class Source(NamedTuple):
    """What a run was started with, as JSON."""

    pipeline: str
    vars: str


class Idempotency(NamedTuple):
    key: str
    """Prefixed by the tenant."""
    request_hash: str


class Superseded(Exception):
    """Another worker has taken the run."""


_COLUMNS = [column.name for column in runs.c]
_CHANGING = [n for n in _COLUMNS if n not in {"id", "tenant", "created", "name", "version"}]
_ID = runs.c.id == sa.bindparam("run_id")
_READ = Statement(runs.select().where(_ID))
_LOCK = Statement(runs.select().where(_ID).with_for_update(key_share=True))
_PROGRESS = Statement(sa.select(runs.c.status, runs.c.events).where(_ID))
_ADD_RUNS = Insert(runs)
_UPDATE = Statement(
    runs.update()
    .where(_ID, runs.c.revision == sa.bindparam("seen"), runs.c.claim <= sa.bindparam("claimed"))
    .values({name: sa.bindparam(name) for name in _CHANGING})
)
_COUNT_RUNNING = Statement(
    "SELECT count(*) FROM stageflow_tenant_runs WHERE tenant = :tenant AND status = 'running'"
)
_ADD_SOURCES = Insert(sources)
_READ_SOURCE = sa.select(sources.c.pipeline, sources.c.vars).where(
    sources.c.run_id == sa.bindparam("run_id")
)
# Rows are locked in the order of their ids, here and in `store`, so no two batches deadlock.
_LOCK_MANY = (
    runs.select()
    .where(among_ids(runs.c.id))
    .order_by(runs.c.id)
    .with_for_update(key_share=True, of=runs)
)
_LOCK_OWNERS = Statement(_LOCK_MANY.with_only_columns(runs.c.id, runs.c.claim, runs.c.revision))
_LOCK_WITH_SOURCES = Statement(
    _LOCK_MANY.add_columns(sources.c.pipeline, sources.c.vars).join(sources)
)
_REVISIONS = Statement(sa.select(runs.c.id, runs.c.revision).where(among_ids(runs.c.id)))
_QUEUED_PLANS = Statement(
    "SELECT DISTINCT plan FROM stageflow_tenant_runs"
    " WHERE status = 'running' AND worker IS NULL AND updated > :since"
)
_TURN = sa.func.row_number().over(partition_by=runs.c.tenant, order_by=runs.c.deadline)
_OVERDUE = (
    sa.select(runs.c.id, _TURN.label("turn"))
    .where(runs.c.status == "waiting", runs.c.deadline <= sa.bindparam("now"))
    .where(runs.c.plan.in_(sa.bindparam("plans", expanding=True)))
    .subquery()
)
# Tenants take turns, so that one's thousand timeouts do not make another's late.
_DUE = sa.select(_OVERDUE.c.id).order_by(_OVERDUE.c.turn).limit(50)


def new_id() -> str:
    """Sorts by age, and cannot be guessed."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def open_request(
    requests: Iterable[dict[str, Any]], kind: str, request_id: str | None
) -> dict[str, Any] | None:
    """The request that an answer is for: the named one, or else the oldest of its type."""
    fitting = (r for r in requests if r["input"] == kind and request_id in (None, r["id"]))
    return next(fitting, None)


def insert(
    connection: sa.Connection, new: Sequence[tuple[Run, Source, Idempotency | None]]
) -> None:
    rows = []
    for run, source, once in new:
        key, request_hash = once or (None, None)
        keyed = {"run_id": run.id, "idempotency_key": key, "request_hash": request_hash}
        rows.append({**keyed, **source._asdict()})
    statements.insert(connection, {_ADD_RUNS: [n[0].to_row() for n in new], _ADD_SOURCES: rows})


def read(connection: sa.Connection, run_id: str, *, lock: bool = False) -> Run | None:
    row = (_LOCK if lock else _READ).first(connection, run_id=run_id)
    return None if row is None else _from_row(row)


def lock_with_sources(
    connection: sa.Connection, run_ids: list[str]
) -> list[tuple[Run, Source] | None]:
    rows = {row[0]: row for row in _LOCK_WITH_SOURCES.execute(connection, run_ids).fetchall()}
    return [
        None if row is None else (_from_row(row[:-2]), Source(*row[-2:]))
        for row in map(rows.get, run_ids)
    ]


def _from_row(row: Sequence[Any]) -> Run:
    columns = dict(zip(_COLUMNS, row, strict=True))
    columns["state"] = State(**json.loads(columns["state"]))
    columns["brief"] = Brief(**json.loads(columns["brief"]))
    return Run(**columns)


def read_source(connection: sa.Connection, run_id: str) -> Source:
    return Source(*connection.execute(_READ_SOURCE, {"run_id": run_id}).one())


def started_with(connection: sa.Connection, key: str) -> tuple[str, str] | None:
    """The id of the run that was started under an idempotency key, and its request's hash."""
    query = sa.select(sources.c.run_id, sources.c.request_hash)
    row = connection.execute(query.where(sources.c.idempotency_key == key)).first()
    return None if row is None else (row.run_id, row.request_hash)


def next_revision(run: Run) -> dict[str, Any]:
    """Count a change to `run`, and return it as it stands for `store`."""
    run.updated = time.time()
    row = {**run.to_row(), "revision": run.revision + 1}
    run.revision += 1
    expected = {"run_id": run.id, "seen": run.revision - 1, "claimed": run.claim}
    return {**expected, **{name: row[name] for name in _CHANGING}}


def store(connection: sa.Connection, *changes: dict[str, Any]) -> bool:
    """Write a revision. False if it is there already; `Superseded` if the run has a new owner.

    Of several, all must be new: otherwise this raises, and each is to be tried alone.
    """
    ordered = sorted(changes, key=lambda change: change["run_id"])
    if _UPDATE.for_each(connection, ordered) == len(changes):
        return True
    change, *others = changes
    if others:
        raise Superseded(*(change["run_id"] for change in changes))
    found = require_owners(connection, [(change["run_id"], change["claim"])])[change["run_id"]]
    assert found >= change["revision"], "a run's revisions are written in order"
    return False


def require_owners(connection: sa.Connection, claims: Sequence[tuple[str, int]]) -> dict[str, int]:
    """Lock the runs, each given with its owner's claim, and return their revisions."""
    rows = _LOCK_OWNERS.execute(connection, [run_id for run_id, _ in claims]).fetchall()
    if lost := set(claims) - {(run_id, claim) for run_id, claim, _ in rows}:
        raise Superseded(*(run_id for run_id, _ in lost))
    return {run_id: revision for run_id, _, revision in rows}


def closed_at(connection: sa.Connection, run_id: str) -> int | None:
    """The length of a run's log, unless the run is still adding to it."""
    status, events = _PROGRESS.first(connection, run_id=run_id) or ("deleted", 0)
    return None if status == "running" else events


def count_running(connection: sa.Connection, tenant: str) -> int:
    """A tenant's runs that have a worker or wait for one."""
    count: int = _COUNT_RUNNING.first(connection, tenant=tenant)[0]
    return count


def revisions(connection: sa.Connection, run_ids: list[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for start in range(0, len(run_ids), 512):
        found.update(_REVISIONS.execute(connection, run_ids[start : start + 512]).fetchall())
    return found


def plans_queued_since(connection: sa.Connection, since: float) -> list[str]:
    return [plan for (plan,) in _QUEUED_PLANS.execute(connection, since=since).fetchall()]


def due(connection: sa.Connection, plans: list[str]) -> list[str]:
    return list(connection.scalars(_DUE, {"now": time.time(), "plans": plans}))


def stranded(connection: sa.Connection, plans: list[str]) -> list[str]:
    """Some of the runs that wait for a worker with one of `plans`, or for its timer."""
    query = sa.select(runs.c.id).where(runs.c.status == "running", runs.c.plan.in_(plans))
    return [*connection.scalars(query.limit(500)), *due(connection, plans)]


def listing(
    connection: sa.Connection, tenant: str, status: Status | None, before: str | None, limit: int
) -> list[dict[str, Any]]:
    shown = (runs.c[name] for name in ("id", "status", "plan", "name", "version", "created"))
    query = sa.select(*shown, runs.c.updated, runs.c.worker, runs.c.brief)
    query = query.where(runs.c.tenant == tenant).order_by(runs.c.id.desc()).limit(limit)
    if status:
        query = query.where(runs.c.status == status)
    if before:
        query = query.where(runs.c.id < before)
    page = [row._asdict() for row in connection.execute(query)]
    for run in page:
        worker = run.pop("worker")
        run.update(json.loads(run.pop("brief")), queued=run["status"] == "running" and not worker)
    return page


def delete_ended(connection: sa.Connection, before: float, limit: int) -> int:
    """Forget runs that ended before a time, all but their rows in the ledger."""
    old = sa.select(runs.c.id).where(runs.c.status.in_(ENDED), runs.c.updated < before)
    run_ids = list(connection.scalars(old.limit(limit).with_for_update(skip_locked=True)))
    for run_id in run_ids:
        journal.delete(connection, run_id)
    connection.execute(runs.delete().where(runs.c.id.in_(run_ids)))
    return len(run_ids)


def erase_tenant(connection: sa.Connection, tenant: str) -> bool:
    """Forget some of a tenant's runs, all but their rows in the ledger. True if none is left."""
    own = sa.select(runs.c.id).where(runs.c.tenant == tenant).order_by(runs.c.id)
    run_ids = list(connection.scalars(own.limit(100).with_for_update()))
    for run_id in run_ids:
        journal.delete(connection, run_id)
    connection.execute(runs.delete().where(runs.c.id.in_(run_ids)))
    return not run_ids


def figures(connection: sa.Connection) -> tuple[dict[str, int], int, float | None]:
    """The stored runs by outcome, how many are queued, and since when the oldest of those is."""
    counts = sa.select(runs.c.status, sa.func.count()).group_by(runs.c.status)
    queue = sa.select(sa.func.count(), sa.func.min(runs.c.updated))
    queue = queue.where(runs.c.status == "running", runs.c.worker.is_(None))
    queued, oldest = connection.execute(queue).one()
    return dict(connection.execute(counts).all()), queued, oldest
