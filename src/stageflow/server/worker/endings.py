"""What becomes of a run when its segment ends, or cannot begin."""

import time
from typing import Final

from stageflow import Pipeline, Policy, Session, SessionResult
from stageflow.config import ConfigError
from stageflow.exceptions import (
    CheckpointError,
    PipelineValidationError,
    PolicyViolationError,
    Problem,
    RegistryError,
)
from stageflow.server import lifecycle
from stageflow.server.db.events import LogWriter
from stageflow.server.db.runs import RunRecord, State
from stageflow.server.errors import describe
from stageflow.server.plans import ServedPlan

MISSING_STAGE_SECONDS = 3600.0
"""How long a run waits for a worker that has its stages."""
LOOK_AGAIN_SECONDS = 3.0
MAX_STRIKES = 3
_MAX_CRASHES: Final = 8


def fatal_error(state: State, plan: ServedPlan) -> Exception | None:
    """Why a run cannot go on, if it cannot."""
    if state.damage:
        return CheckpointError(f"the run's stored state is damaged: {state.damage}")
    if not plan.is_offered:
        return PolicyViolationError(f"the run's plan {plan.name!r} is no longer offered")
    if state.strikes >= MAX_STRIKES or state.crashes >= _MAX_CRASHES:
        return CheckpointError(f"{state.crashes} workers in a row died while running this")
    return None


def is_worth_restoring(state: State) -> bool:
    """Of a run that cannot go on: only to bill what a crash cut off, unless that crashed too."""
    return 0 < state.crashes <= _MAX_CRASHES and state.strikes <= MAX_STRIKES


def missing_stages(pipeline: Pipeline, policy: Policy) -> list[Problem]:
    try:
        pipeline.require_runnable(policy)
    except PipelineValidationError as error:
        return [problem for problem in error.problems if problem.code == "unknown_stage"]
    return []


def _lacks_stage(error: BaseException, session: Session | None) -> bool:
    """The graph was valid when it was admitted, so another worker may well have the stage."""
    if session is not None:  # a stage's own code may raise any of these
        is_unknown = isinstance(error, RegistryError)
        return is_unknown and bool(missing_stages(session.pipeline, session.policy))
    if isinstance(error, PipelineValidationError):
        return any(problem.code == "unknown_stage" for problem in error.problems)
    return isinstance(error, RegistryError)


def is_stuck_for_good(state: State) -> bool:
    since = state.stuck_since
    return since is not None and time.time() - since >= MISSING_STAGE_SECONDS


def look_again(run: RunRecord) -> None:
    lifecycle.requeue(run, LOOK_AGAIN_SECONDS)


def finish(run: RunRecord, log: LogWriter, ending: SessionResult, was_idle: bool) -> None:
    result = ending.result
    if was_idle and ending.status == "stopped":
        result = {"result": "stopped", "reason": "idle"}
    lifecycle.finish(run, log, ending.status, result, ending.artifacts)


def fail(
    run: RunRecord, log: LogWriter, error: BaseException, session: Session | None, is_fatal: bool
) -> None:
    state = run.state
    if is_missing := _lacks_stage(error, session):
        state.stuck_since = state.stuck_since or time.time()
        if not is_stuck_for_good(state):
            return look_again(run)
    text = session.mask(describe(error)) if session else describe(error)
    has_failed = session is not None and state.journal_status == "failed"
    lacks_key = session is None and isinstance(error, ConfigError)  # to the tenant's secrets
    can_retry = is_missing or lacks_key or (has_failed and not is_fatal)
    return lifecycle.fail(run, log, text, can_retry=can_retry)
