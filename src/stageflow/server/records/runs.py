"""A tenant's run: one row, which its worker writes while it has one, and the API otherwise."""

import json
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from stageflow.server.jsontext import dump
from stageflow.server.records.tables import runs, sources
from stageflow.storage import log as journal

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


_ID = runs.c.id == sa.bindparam("run_id")
_READ = runs.select().where(_ID)
_LOCK = _READ.with_for_update(key_share=True)
_PROGRESS = _READ.with_only_columns(runs.c.status, runs.c.events)
_INSERT = runs.insert()
_UPDATE = runs.update().where(
    _ID, runs.c.revision == sa.bindparam("seen"), runs.c.claim <= sa.bindparam("claimed")
)
_FIXED = {"id", "tenant", "created", "name", "version"}
_COLUMNS = [column.name for column in runs.c]
_CHANGING = [name for name in _COLUMNS if name not in _FIXED]
_COUNT_RUNNING = sa.select(sa.func.count()).where(
    runs.c.tenant == sa.bindparam("tenant"), runs.c.status == "running"
)
_INSERT_SOURCE = sources.insert()
_READ_SOURCE = sa.select(sources.c.pipeline, sources.c.vars).where(
    sources.c.run_id == sa.bindparam("run_id")
)
# Rows are locked in the order of their ids, here and in `store`, so no two batches deadlock.
_LOCK_MANY = (
    runs.select()
    .where(runs.c.id.in_(sa.bindparam("ids", expanding=True)))
    .order_by(runs.c.id)
    .with_for_update(key_share=True, of=runs)
)
_LOCK_OWNERS = _LOCK_MANY.with_only_columns(runs.c.id, runs.c.claim, runs.c.revision)
_LOCK_WITH_SOURCES = _LOCK_MANY.add_columns(sources.c.pipeline, sources.c.vars).join(sources)
_REVISIONS = sa.select(runs.c.id, runs.c.revision).where(
    runs.c.id.in_(sa.bindparam("ids", expanding=True))
)
_QUEUED_PLANS = (
    sa.select(runs.c.plan)
    .where(runs.c.status == "running", runs.c.worker.is_(None))
    .where(runs.c.updated > sa.bindparam("since"))
    .distinct()
)
_DUE = (
    sa.select(runs.c.id)
    .where(runs.c.status == "waiting", runs.c.deadline <= sa.bindparam("now"))
    .where(runs.c.plan.in_(sa.bindparam("plans", expanding=True)))
    .order_by(runs.c.deadline)
    .limit(500)
)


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
    connection.execute(_INSERT, [run.to_row() for run, _, _ in new])
    rows = []
    for run, source, once in new:
        key, request_hash = once or (None, None)
        keyed = {"run_id": run.id, "idempotency_key": key, "request_hash": request_hash}
        rows.append({**keyed, **source._asdict()})
    connection.execute(_INSERT_SOURCE, rows)


def read(connection: sa.Connection, run_id: str, *, lock: bool = False) -> Run | None:
    row = connection.execute(_LOCK if lock else _READ, {"run_id": run_id}).first()
    return None if row is None else _from_row(row)


def lock_with_sources(
    connection: sa.Connection, run_ids: list[str]
) -> list[tuple[Run, Source] | None]:
    rows = {row.id: row for row in connection.execute(_LOCK_WITH_SOURCES, {"ids": run_ids})}
    return [
        None if row is None else (_from_row(row), Source(row.pipeline, row.vars))
        for row in map(rows.get, run_ids)
    ]


def _from_row(row: Any) -> Run:
    parts = {"state": State(**json.loads(row.state)), "brief": Brief(**json.loads(row.brief))}
    columns: dict[str, Any] = dict(zip(_COLUMNS, row, strict=False))
    return Run(**{**columns, **parts})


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
    if connection.execute(_UPDATE, ordered).rowcount == len(changes):
        return True
    change, *others = changes
    if others:
        raise Superseded(*(change["run_id"] for change in changes))
    found = require_owners(connection, [(change["run_id"], change["claim"])])[change["run_id"]]
    assert found >= change["revision"], "a run's revisions are written in order"
    return False


def require_owners(connection: sa.Connection, claims: Sequence[tuple[str, int]]) -> dict[str, int]:
    """Lock the runs, each given with its owner's claim, and return their revisions."""
    rows = connection.execute(_LOCK_OWNERS, {"ids": [run_id for run_id, _ in claims]}).all()
    if lost := set(claims) - {(row.id, row.claim) for row in rows}:
        raise Superseded(*(run_id for run_id, _ in lost))
    return {row.id: row.revision for row in rows}


def closed_at(connection: sa.Connection, run_id: str) -> int | None:
    """The length of a run's log, unless the run is still adding to it."""
    row = connection.execute(_PROGRESS, {"run_id": run_id}).first()
    return 0 if row is None else None if row.status == "running" else row.events


def count_running(connection: sa.Connection, tenant: str) -> int:
    """A tenant's runs that have a worker or wait for one."""
    count: int = connection.execute(_COUNT_RUNNING, {"tenant": tenant}).scalar_one()
    return count


def revisions(connection: sa.Connection, run_ids: list[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for start in range(0, len(run_ids), 1000):
        rows = connection.execute(_REVISIONS, {"ids": run_ids[start : start + 1000]})
        found.update((row.id, row.revision) for row in rows)
    return found


def plans_queued_since(connection: sa.Connection, since: float) -> list[str]:
    return list(connection.scalars(_QUEUED_PLANS, {"since": since}))


def due(connection: sa.Connection, plans: list[str]) -> list[str]:
    return list(connection.scalars(_DUE, {"now": time.time(), "plans": plans}))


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
