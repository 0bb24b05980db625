"""What the server tells a caller whom it will not serve."""

from collections.abc import Iterable
from math import ceil
from typing import Final

from stageflow.exceptions import Problem, StageFlowError

RETRY_SOON: Final = {"Retry-After": "1"}


class Refusal(StageFlowError):
    """A request that is answered with an error status. `more` has further keys for its body."""

    def __init__(
        self,
        status: int,
        message: str,
        problems: Iterable[Problem] = (),
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.problems = list(problems)
        self.headers = headers
        self.more: dict[str, object] = {}


def not_found(what: str) -> Refusal:
    """The one answer for what does not exist and for what is another tenant's."""
    return Refusal(404, f"no such {what}")


def unauthorized(message: str) -> Refusal:
    return Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


def too_busy(message: str, seconds: float = 1) -> Refusal:
    """For a tenant that is past its share, and may try again after `seconds`."""
    return Refusal(429, message, headers={"Retry-After": str(ceil(seconds))})


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
