"""Firing triggers. A firing, its run and a schedule's next tick are stored in one transaction,
under the tenant's lock, so that each makes exactly one run whoever dies or races."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError
from stageflow.server.commits.batch import Applicant, no_room, same_run
from stageflow.server.db import loads, triggers
from stageflow.server.db.changes import Changes
from stageflow.server.db.runs import Idempotency
from stageflow.server.db.triggers import Firing, Trigger
from stageflow.server.errors import Refusal, describe, not_found
from stageflow.server.service import schedules, starting
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.runs import ForTenant
from stageflow.server.service.starting import RunBody
from stageflow.server.service.triggers import VARIABLE

TICKS_AT_ONCE: Final = 100


class Attempt(NamedTuple):
    """A firing that is ready to be stored."""

    trigger: Trigger
    time: float
    outcome: Applicant | Refusal
    is_failure: bool = False
    """Whether the refusal is the trigger's own fault. Others cannot pause it with bad requests."""


async def attempt(call: ForTenant, trigger: Trigger, moment: float, data: Any = None) -> Attempt:
    when = datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
    fired = {"name": trigger.name, "time": when, "data": data}
    variables = json.loads(trigger.vars) | {VARIABLE: fired}
    asked = RunBody(name=trigger.pipeline, version=trigger.version, vars=variables)
    try:
        applicant = await starting.applicant(call, asked)
    except (PipelineDefinitionError, PipelineValidationError) as error:
        cause = f"plan {call.tenant.plan.name!r} refuses the pipeline: {describe(error)}"
        return Attempt(trigger, moment, Refusal(409, cause), is_failure=True)
    except Refusal as refusal:
        if refusal.status == 429:
            raise
        return Attempt(trigger, moment, refusal, is_failure=trigger.due is not None)
    applicant.run.brief.trigger = trigger.name
    return Attempt(trigger, moment, applicant)


def earlier_runs(connection: sa.Connection, once: Idempotency | None) -> list[str]:
    """Those that were started under the key."""
    found = triggers.started_with(connection, once.key) if once else []
    if once and found and isinstance(conflict := same_run(once, *found[0]), Refusal):
        raise conflict
    return [run_id for run_id, _ in found]


async def fire(
    call: ForTenant, attempts: Sequence[Attempt], once: Idempotency | None
) -> Sequence[str | Refusal]:
    """Store what a request has caused. Returns each run's id, or why there is none.

    If the tenant has no room for them all, it starts none and raises, so that the sender retries.
    """
    outcomes, full = await call.write(partial(_store_request, call.tenant, attempts, once))
    if full:
        raise full
    call.host.commits.visit(call.tenant.id)
    return outcomes


async def fire_schedules(call: ForTenant, now: float) -> int:
    """Fire some of a tenant's schedules that are due. Returns how many."""
    due = await call.query(partial(_ready, tenant=call.tenant, now=now))
    attempts = [await attempt(call, trigger, trigger.due or now) for trigger in due]
    count = await call.write(partial(_store_ticks, call.tenant, attempts, now)) if due else 0
    if count:
        call.host.commits.visit(call.tenant.id)
    return count


class _Firings:
    """The firings of one transaction."""

    def __init__(self, connection: sa.Connection, tenant: TenantRecord) -> None:
        self._changes = Changes(connection, [tenant.id])
        triggers.require_active(connection, tenant.id)
        self.load = self._changes.loads[tenant.id]
        self._connection = connection
        self._tenant = tenant
        self._fired: list[Trigger] = []

    def current(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """The attempts with their triggers as they are now, less those that have been deleted."""
        tenant, most = self._tenant.id, self._tenant.plan.max_triggers
        found = triggers.named(self._connection, tenant, [each.trigger.name for each in attempts])
        kept = [a._replace(trigger=t) for a in attempts if (t := found.get(a.trigger.name))]
        too_new = triggers.first_past(self._connection, tenant, most)
        surplus = Refusal(403, f"the plan's max_triggers is {most:,}, and so many are older")
        return [
            each if each.trigger.created < too_new else Attempt(*each[:2], surplus, True)
            for each in kept
        ]

    def lacks_room(self, attempts: Sequence[Attempt]) -> Refusal | None:
        load = msgspec.structs.replace(self.load)
        for applicant in (a.outcome for a in attempts if isinstance(a.outcome, Applicant)):
            size = sum(map(len, applicant.source))
            if refusal := no_room(load, self._tenant.plan, size, applicant.may_wait):
                return refusal
            load.queued, load.size = load.queued + 1, load.size + size
        return None

    def start(self, attempt: Attempt, once: Idempotency | None = None) -> str | Refusal:
        outcome = self.lacks_room([attempt]) or attempt.outcome
        if isinstance(outcome, Refusal):
            self.note(attempt, "refused", reason=str(outcome))
            if attempt.is_failure:
                triggers.count_failure(self._connection, attempt.trigger, str(outcome))
            return outcome
        run = outcome.run
        run.deadline, run.state.tenant_revision = run.created, self._tenant.revision
        self._changes.add(run, outcome.source, None)
        if once:
            self._changes.insert(triggers.ADD_KEY, {"run_id": run.id, **once._asdict()})
        attempt.trigger.last_run = run.id
        self.note(attempt, "started", run.id)
        return run.id

    def note(
        self, attempt: Attempt, status: triggers.Status, run: str | None = None, reason: str = ""
    ) -> None:
        trigger = attempt.trigger
        number = triggers.next_firing(self._connection, trigger)
        stored = triggers.reason(reason) if reason else None
        firing = Firing(trigger.tenant, trigger.name, number, attempt.time, status, run, stored)
        self._changes.insert(triggers.ADD_FIRING, firing._asdict())
        self._fired.append(trigger)

    def write(self) -> int:
        for trigger in self._fired:
            self._changes.insert(triggers.PUT, trigger.to_row())
        self._changes.write()
        return len(self._fired)


def _store_request(
    tenant: TenantRecord,
    attempts: Sequence[Attempt],
    once: Idempotency | None,
    connection: sa.Connection,
) -> tuple[Sequence[str | Refusal], Refusal | None]:
    firings = _Firings(connection, tenant)
    if earlier := earlier_runs(connection, once):
        return earlier, None
    attempts, load = firings.current(attempts), firings.load
    full = firings.lacks_room(attempts)
    # With nothing in the line, waiting would bring no more room. Then those that fit start.
    if full and (load.working or load.queued or firings.lacks_room(attempts[:1])):
        attempts = [Attempt(each.trigger, each.time, full) for each in attempts]
    else:
        full = None
    outcomes = [firings.start(each, once) for each in attempts]
    firings.write()
    return outcomes or [not_found("trigger")], full


def _ready(connection: sa.Connection, tenant: TenantRecord, now: float) -> list[Trigger]:
    due = triggers.due(connection, tenant.id, now, TICKS_AT_ONCE)
    if due and no_room(loads.read(connection, tenant.id), tenant.plan):
        return [trigger for trigger in due if not _can_wait(trigger, now)]
    return due


def _store_ticks(
    tenant: TenantRecord, attempts: Sequence[Attempt], now: float, connection: sa.Connection
) -> int:
    firings, least = _Firings(connection, tenant), tenant.plan.min_trigger_seconds
    seen = {each.trigger.name: (each.trigger.due, each.trigger.updated) for each in attempts}
    attempts = firings.current(attempts)
    last_runs = [each.trigger.last_run for each in attempts if each.trigger.last_run]
    working = triggers.working(connection, last_runs)
    for each in attempts:
        trigger = each.trigger
        if seen[trigger.name] != (trigger.due, trigger.updated):
            continue  # another worker has fired it, or it was put again
        is_skipped = trigger.last_run in working
        if not is_skipped and firings.lacks_room([each]) and _can_wait(trigger, now):
            continue
        # A plan that has become stricter thins the ticks out.
        is_too_frequent = (trigger.spacing or 0) < least
        trigger.due = _tick(trigger, max(now, each.time + least - 1) if is_too_frequent else now)
        if is_skipped:
            firings.note(each, "skipped", reason=f"its last run, {trigger.last_run}, still works")
        else:
            firings.start(each)
    return firings.write()


def _can_wait(trigger: Trigger, now: float) -> bool:
    """A tick for which the tenant has no room waits for some, until the next tick comes."""
    return (_tick(trigger, trigger.due or now) or now) > now


def _tick(trigger: Trigger, after: float) -> float | None:
    on = trigger.on
    return next(schedules.ticks(on["cron"], on["timezone"], after), None)
