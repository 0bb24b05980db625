"""Commands to a run. One that has a worker gets a message; any other is changed where it lies."""

import time
from functools import partial
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow import Session
from stageflow.exceptions import CheckpointError, PayloadValidationError
from stageflow.server import graphs, lifecycle
from stageflow.server.api import admission, views
from stageflow.server.api.bodies import MAX_BODY_BYTES, too_large
from stageflow.server.api.exchange import Call
from stageflow.server.api.shapes import MAX_EDITS
from stageflow.server.db import commands, events, runs
from stageflow.server.db.runs import NO_SUCH_REQUEST, Run
from stageflow.server.errors import RETRY_SOON, Refusal, describe
from stageflow.server.jsontext import dump
from stageflow.server.plans import ServedPlan
from stageflow.server.watch import heard
from stageflow.storage import log as journal
from stageflow.storage.statements import insert

_PATIENCE_SECONDS: Final = 30
"""Long enough for a dead worker's run to be taken over."""


class _Sent(NamedTuple):
    command_id: str


class _Unchecked(NamedTuple):
    """An answer to a run with no worker, whose payload must be checked before it is accepted."""

    run: Run
    request_id: str


async def steer(call: Call, run_id: str, command: dict[str, Any]) -> dict[str, Any]:
    """Carry out a command, and return the run's state after it."""
    host, checked = call.host, set[str]()
    if command["action"] == "continue":
        await views.check_graph(call, run_id)
    while True:
        outcome = await call.write(partial(_dispatch, call, run_id, command, checked))
        if isinstance(outcome, _Unchecked):
            if await _fits(call, *outcome, command):
                checked.add(outcome.request_id)
        elif isinstance(outcome, Run):
            host.watch.ring(run_id)
            if outcome.status == "running":
                host.queue.wake(outcome.plan)
            break
        elif await _is_carried_out(call, run_id, outcome.command_id):
            break
    return await views.current_state(call, run_id)


def _dispatch(
    call: Call, run_id: str, command: dict[str, Any], checked: set[str], connection: sa.Connection
) -> Run | _Sent | _Unchecked:
    run, action = views.own_run(connection, call.tenant, run_id, lock=True), command["action"]
    if action == "continue":
        if run.brief.outcome != "budget_exceeded":
            raise Refusal(409, "only a run that met a limit can be continued")
        if admission.lock_room(connection, call.tenant) <= 0:
            raise admission.queue_full(call.tenant.plan)
        lifecycle.requeue(connection, call.host.queue, run, call.tenant.plan)
        return run
    request_id = _open_request(run, command) if action == "input" else None
    if action == "vars":
        _check_edit(run, command)
    if run.worker:
        return _Sent(commands.send(connection, run, command))
    if request_id:
        if request_id not in checked:
            return _Unchecked(run, request_id)
        _accept_answer(connection, call, run, {**command, "request_id": request_id})
    elif not run.has_ended:
        _stop(connection, run) if action == "stop" else _adjust(run.state, **command)
        runs.store(connection, runs.next_revision(run))
    return run


def _open_request(run: Run, answer: dict[str, Any]) -> str:
    request = runs.open_request(run.state.requests, answer["type"], answer["request_id"])
    if request is None:
        kinds = ", ".join(sorted({repr(r["input"]) for r in run.state.requests}))
        raise Refusal(409, f"{NO_SUCH_REQUEST}; the open types are: {kinds[:500] or 'none'}")
    request_id: str = request["id"]
    return request_id


def _check_edit(run: Run, edit: dict[str, Any]) -> None:
    if run.has_ended:
        raise Refusal(409, "the run has ended, and its variables cannot change")
    if len({*run.state.edits, *run.state.drops, *edit["set"], *edit["drop"]}) > MAX_EDITS:
        raise Refusal(400, f"at most {MAX_EDITS:,} variables can change before the next node")
    if len(dump([{**run.state.edits, **edit["set"]}, run.state.drops])) > MAX_BODY_BYTES:
        raise too_large("the sum of the edits that wait for the next node")


async def _fits(call: Call, run: Run, request_id: str, answer: dict[str, Any]) -> bool:
    """Try the answer on a copy of the run that is never stored. False if the run has moved on."""
    host, plan = call.host, _plan_of(call, run)
    document = (await call.query(lambda c: runs.read_source(c, run.id))).pipeline
    if plan.name != run.plan:
        await graphs.valid(call.account, document, plan)
    pipeline = await graphs.compiled(call.account, document, plan)
    try:
        async with call.account.holding(2 * run.state.journal_bytes):
            copy = await Session.restore(
                host.records, run.id, policy=plan.policy, pipeline=pipeline
            )
            if any(request["id"] == request_id for request in copy.pending):
                await copy.input(answer["type"], answer["payload"], request_id, at=answer["at"])
                return True
        # No journal keeps a stage's question.
        problem: Exception = Refusal(503, "the stage that asked waits for a worker", (), RETRY_SOON)
    except PayloadValidationError as error:
        raise Refusal(400, describe(error)) from None
    except LookupError:
        raise Refusal(409, NO_SUCH_REQUEST) from None
    except CheckpointError as error:
        problem = error
    now = await call.query(partial(runs.revisions, run_ids=[run.id]))
    if now.get(run.id) == run.revision:
        raise problem
    return False


def _plan_of(call: Call, run: Run) -> ServedPlan:
    """An answer starts a stretch on the caller's plan, unless one is queued already."""
    return call.tenant.plan if run.status == "waiting" else call.host.plan_of(run)


def _accept_answer(connection: sa.Connection, call: Call, run: Run, answer: dict[str, Any]) -> None:
    run.state.requests = [r for r in run.state.requests if r["id"] != answer["request_id"]]
    commands.send(connection, run, answer)
    if run.status == "waiting":
        lifecycle.requeue(connection, call.host.queue, run, call.tenant.plan)
    else:
        runs.store(connection, runs.next_revision(run))


def _stop(connection: sa.Connection, run: Run) -> None:
    log = events.LogWriter(run, events.stored_hashes(connection, run))
    run.state.frame, run.state.frame_base = log.slots(views.frame_of(connection, run)), None
    log.add({"type": "session_stopped", "node": None, "session": run.id, "path": "", "payload": {}})
    lifecycle.finish(run, log, "stopped", {"result": "stopped"}, {})
    insert(connection, events.additions([log.cut()]))
    commands.withdraw_open(connection, [run.id])
    journal.delete(connection, run.id)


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
            state.edit(given["set"], given["drop"])


async def _is_carried_out(call: Call, run_id: str, command_id: str) -> bool:
    """Wait for the worker's reply. False if the worker let go of the run first."""
    host = call.host
    give_up = time.monotonic() + _PATIENCE_SECONDS
    with host.watch.bell(run_id) as bell:
        host.commands_sent.set()
        while time.monotonic() < give_up and not host.is_closing:
            await heard(bell, 1)
            exists, reply = await call.query(lambda c: commands.outcome(c, run_id, command_id))
            if not exists:
                return False
            if reply:
                await call.write(lambda c: commands.discard(c, run_id, command_id))
                if reply.error:
                    raise Refusal(reply.status, reply.error)
                return True
    raise Refusal(503, "the run's worker has not replied; the command may still be carried out")
