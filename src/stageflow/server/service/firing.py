"""Firing triggers. A firing, its run and a schedule's next tick are stored in one transaction,
under the tenant's lock, so that each makes exactly one run whoever dies or races."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import sqlalchemy as sa

from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError
from stageflow.server.commits.batch import Applicant, no_room, same_run
from stageflow.server.db import loads, triggers
from stageflow.server.db.changes import Changes
from stageflow.server.db.runs import Idempotency
from stageflow.server.db.triggers import Firing, Trigger
from stageflow.server.errors import Refusal, describe, not_found
from stageflow.server.jsontext import utc_text
from stageflow.server.service import schedules, starting
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.coalesced import Coalesced
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.runs import ForTenant
from stageflow.server.service.starting import RunBody
from stageflow.server.service.triggers import VARIABLE

TICKS_AT_ONCE: Final = 100

_Outcomes = Sequence[str | Refusal]


class PendingFiring(NamedTuple):
    """A firing that is ready to be stored."""

    trigger: Trigger
    time: float
    outcome: Applicant | Refusal
    is_failure: bool = False
    """Whether the refusal is the trigger's own fault. Others cannot pause it with bad requests."""


async def attempt(
    call: ForTenant, trigger: Trigger, moment: float, data: Any = None
) -> PendingFiring:
    fired = {"name": trigger.name, "time": utc_text(moment), "data": data}
    variables = json.loads(trigger.vars) | {VARIABLE: fired}
    asked = RunBody(name=trigger.pipeline, version=trigger.version, vars=variables)
    try:
        applicant = await starting.applicant(call, asked)
    except (PipelineDefinitionError, PipelineValidationError) as error:
        cause = f"plan {call.tenant.plan.name!r} refuses the pipeline: {describe(error)}"
        return PendingFiring(trigger, moment, Refusal(409, cause), is_failure=True)
    except Refusal as refusal:
        if refusal.status == 429:
            raise
        return PendingFiring(trigger, moment, refusal, is_failure=trigger.due is not None)
    applicant.run.brief.trigger = trigger.name
    return PendingFiring(trigger, moment, applicant)


def earlier_runs(connection: sa.Connection, once: Idempotency | None) -> list[str]:
    """Those that were started under the key."""
    found = triggers.started_with(connection, once.key) if once else []
    if once and found and isinstance(conflict := same_run(once, *found[0]), Refusal):
        raise conflict
    return [run_id for run_id, _ in found]


async def fire(
    call: ForTenant, attempts: Sequence[PendingFiring], once: Idempotency | None
) -> _Outcomes:
    """Store what a request has caused. Returns each run's id, or why there is none.

    If the tenant has no room for them all, it starts none and raises, so that the sender retries.
    """
    line = _lines.get(call.account) or _lines.setdefault(call.account, _Line(call.account))
    line.waiting.append(request := _Request(call.tenant, attempts, once))
    outcomes = (await line.store())[request]
    if isinstance(outcomes, Refusal):
        raise outcomes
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


@dataclass(eq=False)
class _Request:
    tenant: TenantRecord
    attempts: Sequence[PendingFiring]
    once: Idempotency | None


class _Line:
    """A tenant's requests share a transaction, since each would wait for the same lock."""

    def __init__(self, account: TenantAccount) -> None:
        self.waiting: list[_Request] = []
        self.store = Coalesced(self._store)
        self._account = account

    async def _store(self) -> dict[_Request, _Outcomes | Refusal]:
        requests, self.waiting = self.waiting, []
        return await self._account.write(partial(_store_requests, requests))


_lines = WeakValueDictionary[TenantAccount, _Line]()


class _Firings:
    """The firings of one transaction."""

    def __init__(
        self, connection: sa.Connection, tenant: TenantRecord, attempts: Iterable[PendingFiring]
    ) -> None:
        self._changes = Changes(connection, [tenant.id])
        triggers.require_active(connection, tenant.id)
        self.load = self._changes.loads[tenant.id]
        self._connection = connection
        self._tenant = tenant
        self._triggers = triggers.named(connection, tenant.id, {a.trigger.name for a in attempts})
        self._too_new = triggers.first_past(connection, tenant.id, tenant.plan.max_triggers)
        self._fired: set[str] = set()

    def current(self, attempts: Iterable[PendingFiring]) -> Iterator[PendingFiring]:
        """The attempts with their triggers as they are now, less those that have been deleted."""
        for each in attempts:
            if (trigger := self._triggers.get(each.trigger.name)) is None:
                continue
            if trigger.created < self._too_new:
                yield each._replace(trigger=trigger)
            else:
                bound = f"the plan's max_triggers is {self._tenant.plan.max_triggers:,}"
                surplus = Refusal(403, f"{bound}, and so many are older")
                yield PendingFiring(trigger, each.time, surplus, is_failure=True)

    def lacks_room(self, attempts: Sequence[PendingFiring]) -> Refusal | None:
        load = msgspec.structs.replace(self.load)
        for applicant in (a.outcome for a in attempts if isinstance(a.outcome, Applicant)):
            size = sum(map(len, applicant.source))
            if refusal := no_room(load, self._tenant.plan, size, applicant.may_wait):
                return refusal
            load.queued, load.size = load.queued + 1, load.size + size
        return None

    def start(self, attempt: PendingFiring, once: Idempotency | None = None) -> str | Refusal:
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
        self,
        attempt: PendingFiring,
        status: triggers.Status,
        run: str | None = None,
        reason: str = "",
    ) -> None:
        trigger = attempt.trigger
        number = triggers.next_firing(self._connection, trigger)
        stored = triggers.reason(reason) if reason else None
        firing = Firing(trigger.tenant, trigger.name, number, attempt.time, status, run, stored)
        self._changes.insert(triggers.ADD_FIRING, firing._asdict())
        self._fired.add(trigger.name)

    def write(self) -> int:
        """Returns how many triggers have fired."""
        fired, self._fired = self._fired, set()
        for name in fired:
            self._changes.insert(triggers.PUT, self._triggers[name].to_row())
        self._changes.write()
        return len(fired)


def _store_requests(
    requests: Sequence[_Request], connection: sa.Connection
) -> dict[_Request, _Outcomes | Refusal]:
    attempts = (each for request in requests for each in request.attempts)
    firings, keys = _Firings(connection, requests[-1].tenant, attempts), set[str]()
    results: dict[_Request, _Outcomes | Refusal] = {}
    for request in requests:
        if once := request.once:
            if once.key in keys:
                firings.write()  # so that the first one's runs are found
            keys.add(once.key)
        try:
            results[request] = earlier_runs(connection, once) or _start_all(firings, request)
        except Refusal as refusal:
            results[request] = refusal
    firings.write()
    return results


def _start_all(firings: _Firings, request: _Request) -> _Outcomes:
    attempts, load = list(firings.current(request.attempts)), firings.load
    full = firings.lacks_room(attempts)
    # With nothing in the line, waiting would bring no more room. Then those that fit start.
    if full and (load.working or load.queued or firings.lacks_room(attempts[:1])):
        for each in attempts:
            firings.note(each, "refused", reason=str(full))
        raise full
    return [firings.start(each, request.once) for each in attempts] or [not_found("trigger")]


def _ready(connection: sa.Connection, tenant: TenantRecord, now: float) -> list[Trigger]:
    due = triggers.due(connection, tenant.id, now, TICKS_AT_ONCE)
    if no_room(load := loads.read(connection, tenant.id), tenant.plan):
        return [trigger for trigger in due if not _can_wait(trigger, load, now)]
    return due


def _store_ticks(
    tenant: TenantRecord, attempts: Sequence[PendingFiring], now: float, connection: sa.Connection
) -> int:
    firings, least = _Firings(connection, tenant, attempts), tenant.plan.min_trigger_seconds
    seen = {each.trigger.name: (each.trigger.due, each.trigger.updated) for each in attempts}
    attempts = list(firings.current(attempts))
    last_runs = [each.trigger.last_run for each in attempts if each.trigger.last_run]
    working = triggers.working(connection, last_runs)
    for each in attempts:
        trigger = each.trigger
        if seen[trigger.name] != (trigger.due, trigger.updated):
            continue  # another worker has fired it, or it was put again
        is_skipped = trigger.last_run in working
        is_full = not is_skipped and firings.lacks_room([each])
        if is_full and _can_wait(trigger, firings.load, now):
            continue
        # A plan that has become stricter thins the ticks out.
        soonest = each.time + (least - 1 if (trigger.spacing or 0) < least else 0)
        trigger.due = _tick(trigger, max(now, soonest))
        if is_full and (firings.load.working or firings.load.queued):
            # It gives way to a later tick, which has had no chance yet.
            on = trigger.on
            trigger.due = schedules.latest(on["cron"], on["timezone"], soonest, now) or trigger.due
        if is_skipped:
            firings.note(each, "skipped", reason=f"its last run, {trigger.last_run}, still works")
        else:
            firings.start(each)
    return firings.write()


def _can_wait(trigger: Trigger, load: loads.Load, now: float) -> bool:
    """A tick with no room waits while runs at work may make some, until the next tick comes."""
    return bool(load.working or load.queued) and (_tick(trigger, trigger.due or now) or now) > now


def _tick(trigger: Trigger, after: float) -> float | None:
    on = trigger.on
    return next(schedules.ticks(on["cron"], on["timezone"], after), None)
