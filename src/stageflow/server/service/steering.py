"""Commands to a run. One that has a worker gets a message; any other is changed where it lies."""

import json
import time
from functools import partial
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow import Session
from stageflow.exceptions import CheckpointConflict, CheckpointError, PayloadValidationError
from stageflow.phrases import Phrase
from stageflow.runtime.core.secrets import Secrets
from stageflow.server import graphs, lifecycle
from stageflow.server.commits.batch import no_room, no_space
from stageflow.server.db import answers, commands, events, pages, runs
from stageflow.server.db.changes import Changes
from stageflow.server.db.commands import CommandReply
from stageflow.server.db.database import is_outage
from stageflow.server.db.runs import NO_SUCH_REQUEST, RunRecord
from stageflow.server.errors import RETRY_SOON, Refusal, describe
from stageflow.server.jsontext import dump
from stageflow.server.service.runs import (
    ForTenant,
    check_graph,
    current_state,
    has_room,
    own_run,
    own_source,
)
from stageflow.server.service.starting import check_variables
from stageflow.server.watch import heard

MAX_EDITS: Final = 1000
"""The most variables that may change before one node: they are applied without a pause."""
_LONGEST_NAME: Final = 500
_MAX_EDIT_BYTES: Final = 10_000_000
_SETTINGS: Final = ("breakpoints", "delay")
"""An ended run that can go on keeps these for then."""
_PATIENCE_SECONDS: Final = 30
"""Long enough for a dead worker's run to be taken over."""


class _Sent(NamedTuple):
    command_id: str
    run: RunRecord


class _Unchecked(NamedTuple):
    """An answer to a run with no worker, whose payload must be checked before it is accepted."""

    run: RunRecord
    request_id: str


async def steer(call: ForTenant, run_id: str, command: dict[str, Any]) -> str:
    """Carry out a command, and return the run's state after it. Values in it are JSON."""
    if command["action"] in ("continue", "retry"):
        await check_graph(call, run_id)
    try:
        await _carry_out(call, run_id, command)
    except Refusal as refusal:
        if refusal.status == 409 and command["action"] == "input":
            await _name_the_winner(call, run_id, command, refusal)
        raise
    return await current_state(call, run_id)


async def give_answer(
    call: ForTenant, run_id: str, type: str, payload: Any, request_id: str | None, by: str
) -> str:
    def as_json() -> str:
        check_variables({"payload": [payload]})  # since its event holds it one level down
        return dump(payload)

    given = {"type": type, "payload": await call.compute(as_json), "request_id": request_id}
    said = {"at": time.time(), "by": by[:_LONGEST_NAME]}
    return await steer(call, run_id, {"action": "input", **given, **said})


async def _name_the_winner(
    call: ForTenant, run_id: str, loser: dict[str, Any], refusal: Refusal
) -> None:
    find = partial(
        answers.winner, run_id=run_id, kind=loser["type"], request_id=loser["request_id"]
    )
    if winner := await call.query(find):
        refusal.more["answered"] = winner


async def _carry_out(call: ForTenant, run_id: str, command: dict[str, Any]) -> None:
    host, checked = call.host, set[str]()
    while True:
        outcome = await call.write(partial(_in_transaction, call, run_id, command, checked))
        if isinstance(outcome, _Unchecked):
            if await _fits(call, *outcome, command):
                checked.add(outcome.request_id)
        elif isinstance(outcome, RunRecord):
            host.watch.ring(run_id)
            if outcome.status == "running":
                host.commits.visit(outcome.tenant)
            break
        elif await _is_carried_out(call, outcome):
            break


def _in_transaction(
    call: ForTenant,
    run_id: str,
    command: dict[str, Any],
    checked: set[str],
    connection: sa.Connection,
) -> RunRecord | _Sent | _Unchecked:
    changes = Changes(connection, [call.tenant.id])
    run, action = changes.track(own_run(connection, call.tenant.id, run_id)), command["action"]
    request_id = _open_request(run, command) if action == "input" else None
    if action == "vars":
        _check_edit(run, command["edits"])
    if action in ("continue", "retry"):
        _check_going_on(changes, call, run, action)
        lifecycle.requeue(run)
        run.plan, run.state.limits = call.tenant.plan.name, call.tenant.plan.flat_limits
    elif run.worker or (action == "stop" and run.state.crashes and run.state.journal_bytes):
        # Only a worker can bill the stages that a crash cut off.
        return _Sent(commands.send(connection, run, command), run)
    elif request_id:
        if request_id not in checked:
            return _Unchecked(run, request_id)
        _accept(changes, call, run, {**command, "request_id": request_id})
    elif run.has_ended and not (action in _SETTINGS and (run.state.stop or run.state.can_retry)):
        return run
    elif action == "stop":
        _stop(changes, run)
        return run
    else:
        _adjust(run.state, **command)
    run.state.tenant_revision = call.tenant.revision
    changes.save(run)
    changes.write()
    return run


def _accept(changes: Changes, call: ForTenant, run: RunRecord, answer: dict[str, Any]) -> None:
    """Record an answer to a run that has no worker, and leave it for the next."""
    state, request_id, size = run.state, answer["request_id"], len(answer["payload"])
    # A short one is always taken, so that a tenant who is full can still bring a run to its end.
    is_long = size > answers.LONGEST_PAYLOAD
    if is_long and (refusal := no_space(changes.loads[run.tenant], call.tenant.plan, size)):
        raise refusal
    state.requests = [request for request in state.requests if request.id != request_id]
    state.accepted_bytes += size
    commands.send(changes.connection, run, answer)
    mask = Secrets(call.host.secrets_of(call.tenant)).mask
    changes.insert(answers.ADD, answers.next_row(run, answers.of_command(answer, request_id, mask)))
    if run.status == "waiting":
        lifecycle.requeue(run)


def _check_going_on(changes: Changes, call: ForTenant, run: RunRecord, action: str) -> None:
    plan, stop = call.tenant.plan, run.state.stop
    if action == "retry":
        if not run.state.can_retry:
            raise Refusal(409, Phrase("refusal.retry"))
    elif stop is None:
        raise Refusal(409, Phrase("refusal.continue"))
    elif not has_room(changes.connection, plan, run):
        meter = str(stop["meter"])[:100]
        raise Refusal(409, Phrase("refusal.no_room", meter=meter))
    if refusal := no_room(changes.loads[run.tenant], plan):
        raise refusal


def _open_request(run: RunRecord, answer: dict[str, Any]) -> str:
    request = runs.open_request(run.state.requests, answer["type"], answer["request_id"])
    if request is None:
        kinds = ", ".join(sorted({repr(r.input) for r in run.state.requests}))
        raise Refusal(409, f"{NO_SUCH_REQUEST}; the open types are: {kinds[:500] or 'none'}")
    return request.id


def _check_edit(run: RunRecord, edits: dict[str, str | None]) -> None:
    if run.has_ended:
        raise Refusal(409, Phrase("refusal.ended"))
    waiting = run.state.edits | edits
    if len(waiting) > MAX_EDITS:
        raise Refusal(400, f"at most {MAX_EDITS:,} variables can change before the next node")
    if sum(len(name) + len(text or "") for name, text in waiting.items()) > _MAX_EDIT_BYTES:
        raise Refusal(413, "the sum of the edits that wait for the next node is over 10 MB")


async def _fits(call: ForTenant, run: RunRecord, request_id: str, answer: dict[str, Any]) -> bool:
    """Try the answer on a copy of the run that is never stored. False if the run has moved on."""
    account, plan = call.account, call.tenant.plan
    source = await call.query(partial(own_source, tenant=run.tenant, run_id=run.id))
    if plan.name != run.plan:
        await check_graph(call, run.id)
    pipeline = await graphs.compiled(account, source.pipeline, plan)
    payload = await call.compute(partial(json.loads, answer["payload"]))
    try:
        await account.wait_to_stall(may_refuse=True)
        async with account.holding(run.state.journal_bytes):
            copy = await Session.restore(
                call.host.records, run.id, policy=plan.policy, pipeline=pipeline, share=account
            )
            if any(request["id"] == request_id for request in copy.pending):
                await copy.input(answer["type"], payload, request_id, at=answer["at"])
                return True
        # No journal keeps a stage's question.
        problem: Refusal | None
        problem = Refusal(503, Phrase("refusal.stage_queued"), (), RETRY_SOON)
    except CheckpointConflict:  # a worker has it, or died with it
        problem = Refusal(503, Phrase("refusal.run_queued"), (), RETRY_SOON)
    except PayloadValidationError as error:
        raise Refusal(400, describe(error)) from None
    except LookupError:
        raise Refusal(409, NO_SUCH_REQUEST) from None
    except CheckpointError as error:
        if is_outage(error):
            raise
        problem = None  # its journal is damaged: a worker will fail it, and say so
    now = await call.query(partial(runs.revisions, run_ids=[run.id]))
    is_unchanged = now.get(run.id) == run.revision
    if is_unchanged and problem:
        raise problem
    return is_unchanged


def _stop(changes: Changes, run: RunRecord) -> None:
    connection = changes.connection
    log = events.LogWriter(run, events.stored_hashes(connection, run))
    if run.state.frame is None:
        run.state.frame = log.slots(json.loads(own_source(connection, run.tenant, run.id).vars))
    stopped: dict[str, Any] = {
        "type": "session_stopped",
        "node": None,
        "session": run.id,
        "path": "",
        "payload": {},
    }
    if log.has_room():
        log.add_event(stopped)
    lifecycle.finish(run, log, "stopped", {"result": "stopped"}, {})
    run.state.accepted_bytes = 0
    changes.save(run, [pages.cut(run, log, [], [])]).withdraws_commands = True
    changes.write()


def _adjust(state: runs.State, action: str, **given: Any) -> None:
    """Set up the debugger that the run's next worker will make."""
    match action:
        case "step":
            state.mode, state.steps = "step", state.steps + given["count"]
        case "resume" | "pause":
            state.mode, state.steps = "run" if action == "resume" else "step", 0
        case "delay":
            state.delay = given["delay"]
        case "breakpoints":
            state.breakpoints = given["nodes"]
        case "vars":
            state.edits |= given["edits"]


async def _is_carried_out(call: ForTenant, sent: _Sent) -> bool:
    """Wait for the worker's reply. False if the worker let go of the run first."""
    host, run_id = call.host, sent.run.id
    give_up = time.monotonic() + _PATIENCE_SECONDS
    with host.watch.bell(run_id) as bell:
        host.commands_sent.set()
        while time.monotonic() < give_up and not host.is_closing:
            await heard(bell, 1)
            is_over, reply = await call.query(partial(_outcome, sent=sent))
            if is_over:
                await call.write(lambda c: commands.discard(c, run_id, sent.command_id))
                if reply and reply.error:
                    raise Refusal(reply.status, reply.error)
                return reply is not None
    raise Refusal(503, Phrase("refusal.no_reply"))


def _outcome(connection: sa.Connection, sent: _Sent) -> tuple[bool, CommandReply | None]:
    # In this order, so that a worker seen to have left has its reply there to read.
    now, then = runs.read(connection, sent.run.id), sent.run
    exists, reply = commands.outcome(connection, then.id, sent.command_id)
    has_left = now is None or (
        then.worker and (now.worker, now.stretch) != (then.worker, then.stretch)
    )
    return bool(reply or has_left or not exists), reply
