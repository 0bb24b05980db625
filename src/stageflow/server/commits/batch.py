"""One transaction of the stream. It is put together on the event loop, and run on a thread."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Final, NamedTuple

import sqlalchemy as sa

from stageflow.metering.prices import read_counts, scaled
from stageflow.phrases import Phrase
from stageflow.server.commits.lease import Bid, Counts, Renewal, plus, renew
from stageflow.server.db import commands, events, ledger, pages, runs, sums, workers
from stageflow.server.db.changes import Changes
from stageflow.server.db.loads import Load
from stageflow.server.db.pages import Page, Posting
from stageflow.server.db.runs import Idempotency, RunRecord, Source
from stageflow.server.errors import RETRY_SOON, Refusal
from stageflow.server.plans import ServedPlan
from stageflow.server.queue import Queue

CALL_SECONDS: Final = 5.0
"""How long a call for a worker may go unanswered before another is made."""
_TAKEN_AT_ONCE: Final = 32
_SMALL_RUN_BYTES: Final = 100_000


class Superseded(Exception):
    """The others have given this worker up for dead, and taken its runs."""


class Applicant(NamedTuple):
    run: RunRecord
    source: Source
    once: Idempotency | None
    may_wait: bool


class Claim(NamedTuple):
    """A run that this worker has taken."""

    run: RunRecord
    source: Source | None
    commands: list[commands.Command]
    stored_values: list[str]


class Terms(NamedTuple):
    """What a process knows of a tenant."""

    plan: ServedPlan
    may_run: bool
    revision: int = 0


@dataclass
class TenantPart:
    plan: ServedPlan
    may_run: bool
    revision: int
    bid: Bid
    answers_call: bool = False
    applicants: list[Applicant] = field(default_factory=list)


@dataclass
class BatchResult:
    claims: list[Claim] = field(default_factory=list)
    admissions: dict[str, str | Refusal] = field(default_factory=dict)
    """For each applicant, the id of its run or of an earlier one with its key."""
    renewals: dict[str, Renewal] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    """The plans whose queues it added to."""
    unreserved: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Batch:
    worker: str
    number: int
    queue: Queue
    room: int
    """How many more runs the worker takes."""
    pages: list[Page] = field(default_factory=list)
    postings: list[Posting] = field(default_factory=list)
    tenants: dict[str, TenantPart] = field(default_factory=dict)
    surprises: frozenset[tuple[str, str]] = frozenset()
    trimmed: range = range(0)
    result: BatchResult = field(default_factory=BatchResult)

    @property
    def is_one_statement(self) -> bool:
        return not (self.tenants or self.trimmed)

    def run(self, connection: sa.Connection) -> None:
        """Safe to repeat. If the reply to a commit was lost, `result` is still that commit's."""
        try:
            is_new = workers.append(connection, self.worker, self.number, pages.encode(self.pages))
        except sa.exc.DBAPIError as error:
            if isinstance(error.orig, connection.dialect.loaded_dbapi.IntegrityError):
                raise Superseded from None
            raise
        if is_new:
            self.result = BatchResult()
            if self.trimmed:
                workers.trim(connection, self.worker, self.trimmed)
            if self.tenants:
                self._change(Changes(connection, self.tenants))

    def _change(self, changes: Changes) -> None:
        put_back = defaultdict[str, Counts](dict)
        for posting in self.postings:
            changes.post(posting)
            if posting.holds:
                tenant = posting.row["tenant"]
                put_back[tenant] = plus(put_back[tenant], read_counts(posting.holds))
        changes.surprises = self.surprises
        posted = defaultdict[str, Counts](dict, changes.bill.counts())
        for tenant, part in self.tenants.items():
            load = changes.loads[tenant]
            adopted = self._take_from_line(changes, load, part)
            for meter, amount in put_back[tenant].items():
                adopted[meter] = adopted.get(meter, 0) - amount
            keyed: dict[str, tuple[str, str]] = {}
            for applicant in part.applicants:
                self.result.admissions[applicant.run.id] = self._admit(
                    changes, load, part, applicant, keyed
                )
            self._call_a_worker(changes.connection, load, part)
            spent = self._spent(changes.connection, load, part.bid, posted[tenant])
            changes.bill.quotas[tenant] = part.bid.ceilings.quotas
            renewal = renew(load, self.worker, part.bid, posted[tenant], adopted, spent)
            self.result.renewals[tenant] = renewal
        changes.write()

    def _free_places(self, load: Load, part: TenantPart) -> int:
        room = self.room - len(self.result.claims)
        return min(part.plan.max_running - load.working, room) if part.may_run else 0

    def _take_from_line(self, changes: Changes, load: Load, part: TenantPart) -> Counts:
        """Returns what the runs that were taken hold."""
        connection, adopted = changes.connection, Counts()
        count = min(self._free_places(load, part), load.queued, _TAKEN_AT_ONCE)
        taken = runs.queued(connection, load.tenant, count) if count > 0 else []
        taken = [run for run in taken if run.state.tenant_revision <= part.revision]
        sources = runs.read_sources(connection, [r.id for r in taken if r.size < _SMALL_RUN_BYTES])
        for run in map(changes.track, taken):
            sent = commands.open_for_run(connection, run.id) if run.stretch else []
            accepted = [command for command in sent if not command.is_awaited]
            stored_values = events.stored_hashes(connection, run)
            adopted = plus(adopted, read_counts(run.state.holds))
            self._take(run, part.plan)
            changes.save(run)
            self.result.claims.append(Claim(run, sources.get(run.id), accepted, stored_values))
        return adopted

    def _take(self, run: RunRecord, plan: ServedPlan) -> None:
        run.worker, run.deadline, run.plan = self.worker, None, plan.name
        run.stretch += 1
        run.state.held, run.state.limits = False, plan.flat_limits

    def _admit(
        self,
        changes: Changes,
        load: Load,
        part: TenantPart,
        applicant: Applicant,
        keyed: dict[str, tuple[str, str]],
    ) -> str | Refusal:
        run, source, once, may_wait = applicant
        if not part.plan.name:  # deleted while its graph was being checked
            return Refusal(403, "no such tenant")
        if once and (
            earlier := keyed.get(once.key) or runs.started_with(changes.connection, once.key)
        ):
            return same_run(once, *earlier)
        if refusal := no_room(load, part.plan, len(source.pipeline) + len(source.vars), may_wait):
            return refusal
        run.worker, run.deadline, run.stretch = None, run.created, 0
        # A free place with a line still there is one that the line's own turn has yet to fill.
        if self._free_places(load, part) > load.queued:
            self._take(run, part.plan)
            self.result.claims.append(Claim(run, source, [], []))
        else:
            run.state.tenant_revision = part.revision
        changes.add(run, source, once)
        if once:
            keyed[once.key] = run.id, once.request_hash
        return run.id

    def _call_a_worker(self, connection: sa.Connection, load: Load, part: TenantPart) -> None:
        """Ask for any worker to come, if the tenant has a free place and a run to put in it."""
        if part.answers_call:
            load.called = None
            # Only if this one was of use, or it would be called back at once.
            if not any(claim.run.tenant == load.tenant for claim in self.result.claims):
                return
        is_wanted = part.may_run and load.queued and load.working < part.plan.max_running
        if is_wanted and part.plan.is_offered and not is_awaited(load.called):
            load.called = time.time()
            self.queue.call(connection, load.tenant, part.plan.name)
            self.result.called.add(part.plan.name)

    def _spent(
        self, connection: sa.Connection, load: Load, bid: Bid, posted: Counts
    ) -> Counts | None:
        if not bid.wants_spent:
            return None
        spent, ceilings = plus(sums.spent(connection, load.tenant), posted), bid.ceilings
        credit = scaled(load.credit)
        if any(ceilings.left(m, spent.get(m, 0), credit) <= 0 for m in ceilings.meters):
            self.result.unreserved = ledger.charged_unreserved(connection)
        return spent


def is_awaited(called: float | None) -> bool:
    return called is not None and abs(time.time() - called) < CALL_SECONDS


def same_run(once: Idempotency, run_id: str, request_hash: str) -> str | Refusal:
    if request_hash != once.request_hash:
        return Refusal(409, "this Idempotency-Key was used with another body")
    return run_id


def no_room(load: Load, plan: ServedPlan, size: int = 0, may_wait: bool = False) -> Refusal | None:
    """Why a tenant cannot have one more run at work, if it cannot."""
    if load.working + load.queued >= plan.max_running + plan.max_queued:
        full = Phrase(
            "refusal.queue", plan=plan.name, running=plan.max_running, queued=plan.max_queued
        )
        return Refusal(429, full, (), RETRY_SOON)
    if may_wait and load.waiting + load.working + load.queued >= plan.max_waiting:
        return Refusal(429, Phrase("refusal.waiting", most=plan.max_waiting), (), RETRY_SOON)
    return no_space(load, plan, size)


def no_space(load: Load, plan: ServedPlan, size: int) -> Refusal | None:
    if load.size + size > plan.max_stored_bytes:
        return Refusal(
            413, Phrase("refusal.stored_runs", size=load.size, most=plan.max_stored_bytes)
        )
    return None
