"""How a run's record changes when it closes, and when it goes back into the queue."""

from collections.abc import Mapping
from typing import Any, Final

import sqlalchemy as sa

from stageflow.server.db import runs
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import Run
from stageflow.server.plans import ServedPlan
from stageflow.server.queue import Queue

_LONGEST_ERROR: Final = 10_000


def finish(
    run: Run, log: LogWriter, outcome: str, result: Any, artifacts: Mapping[str, Any]
) -> None:
    """Close a run that completed, was stopped or met a limit."""
    state = run.state
    _close(run, "stopped" if outcome == "stopped" else "finished", outcome)
    state.result, state.artifacts = result, dict(artifacts)
    ending = {"status": run.status, "result": state.result, "artifacts": state.artifacts}
    log.close_with({**_event("finished", run), "outcome": outcome, **ending}, state.frame or {})


def fail(run: Run, log: LogWriter, error: str) -> None:
    _close(run, "failed", "failed")
    run.brief.error = error if len(error) <= _LONGEST_ERROR else error[:_LONGEST_ERROR] + "…"
    log.close_with({**_event("failed", run), "error": run.brief.error})


def suspend(run: Run, log: LogWriter, requests: list[dict[str, Any]]) -> None:
    """Close a stretch at the run's open questions."""
    _close(run, "waiting", "waiting")
    oldest = requests[0]
    run.state.requests, run.state.path, run.brief.node = requests, oldest["path"], oldest["node"]
    run.deadline = min((r["deadline"] for r in requests if r["deadline"]), default=None)
    asked = {"input": oldest["input"], "deadline": oldest["deadline"]}
    log.close_with({**_event("waiting", run), **asked})


def requeue(connection: sa.Connection, queue: Queue, run: Run, plan: ServedPlan) -> None:
    """Start the next stretch of a run that is waiting or met a limit. Its row is locked."""
    run.status, run.deadline, run.plan = "running", None, plan.name
    run.stretch += 1
    run.brief.outcome = run.state.result = None
    run.state.limits = plan.flat_limits
    runs.store(connection, runs.next_revision(run))
    queue.put(connection, run)


def _close(run: Run, status: runs.Status, outcome: str) -> None:
    run.status, run.brief.outcome = status, outcome
    run.worker = run.deadline = None
    state = run.state
    state.held, state.crashes, state.requests = False, 0, []
    if outcome not in ("waiting", "budget_exceeded"):  # it can never go on
        state.edits, state.drops, state.has_journal = {}, {}, False


def _event(kind: str, run: Run) -> dict[str, Any]:
    return {"type": kind, "node": run.brief.node, "meters": run.brief.meters}
