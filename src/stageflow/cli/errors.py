"""How a command ends."""

from enum import IntEnum

from stageflow.exceptions import StageFlowError


class ExitCode(IntEnum):
    COMPLETED = 0
    FAILED = 1
    MISUSED = 2
    BUDGET_EXCEEDED = 3
    WAITING = 4
    INTERRUPTED = 130


class Misuse(StageFlowError):
    """The user's mistake. Like any `StageFlowError` outside a run, it is one line and exit 2."""
