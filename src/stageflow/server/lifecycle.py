"""How a run's record changes when a segment closes, and when the run goes back into the queue."""

import time
from collections.abc import Mapping
from typing import Any, Final

from stageflow.server.db import ledger, runs
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import OpenRequest, RunRecord
from stageflow.wording import shorten

_LONGEST_ERROR: Final = 10_000
_WEEK: Final = 7 * 86_400


def finish(
    run: RunRecord, log: LogWriter, outcome: str, result: Any, artifacts: Mapping[str, Any]
) -> None:
    """Close a run that completed, was stopped or met a limit."""
    state, met_limit = run.state, outcome == "budget_exceeded"
    _close(run, "stopped" if outcome == "stopped" else "finished", outcome, may_go_on=met_limit)
    state.result, state.artifacts = log.slot(result), log.slot(artifacts)
    if met_limit:
        state.stop = dict(result)
        if result.get("scope") == "month":
            run.deadline = ledger.month_ends(ledger.month_of()) + _WEEK
    event = {**_event("finished", run), "outcome": outcome, "status": run.status}
    more = {"result": state.result, "artifacts": state.artifacts}
    log.add_event(event, state.frame or {}, None, more)


def fail(run: RunRecord, log: LogWriter, error: str, *, can_retry: bool = False) -> None:
    _close(run, "failed", "failed", may_go_on=can_retry)
    run.state.can_retry = can_retry
    run.brief.error = shorten(error, _LONGEST_ERROR)
    log.add_event({**_event("failed", run), "error": run.brief.error})


def suspend(run: RunRecord, log: LogWriter, requests: list[OpenRequest], due: float | None) -> None:
    """Close a segment at the run's open questions and sleeps."""
    _close(run, "waiting", "waiting", may_go_on=True)
    run.state.requests, run.deadline = requests, due
    asked: dict[str, Any] = {"input": None, "deadline": due}
    if requests:
        oldest = requests[0]
        run.state.path, run.brief.node = oldest.path, oldest.node
        asked = {"input": oldest.input, "deadline": oldest.deadline}
    log.add_event({**_event("waiting", run), **asked})


def requeue(run: RunRecord, delay: float = 0) -> None:
    """Put a run at the end of its tenant's line."""
    run.status, run.outcome, run.worker, run.deadline = "running", None, None, time.time() + delay
    state = run.state
    state.result, state.stop, run.brief.error = "null", None, None
    state.held = state.can_retry = state.is_on_trial = False


def _close(run: RunRecord, status: runs.Status, outcome: str, may_go_on: bool) -> None:
    run.status, run.outcome = status, outcome
    run.worker = run.deadline = None
    state = run.state
    state.requests, state.holds, state.stuck_since, state.damage = [], {}, None, None
    state.held = state.is_on_trial = False
    state.crashes = state.strikes = 0
    if not may_go_on:
        state.edits, state.journal_bytes, state.spared_bytes = {}, 0, 0


def _event(kind: str, run: RunRecord) -> dict[str, Any]:
    return {"type": kind, "node": run.brief.node, "meters": run.brief.meters}
