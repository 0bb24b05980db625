"""What the server tells a caller whom it will not serve."""

from collections.abc import Iterable
from math import ceil
from typing import Final

from stageflow.exceptions import Problem, StageFlowError
from stageflow.phrases import Phrase

RETRY_SOON: Final = {"Retry-After": "1"}
_MISSING: Final = {
    "run": Phrase("refusal.no_run"),
    "pipeline": Phrase("refusal.no_pipeline"),
    "pipeline or version": Phrase("refusal.no_version"),
    "trigger": Phrase("refusal.no_trigger"),
    "secret": Phrase("refusal.no_secret"),
    "tenant": Phrase("refusal.no_tenant"),
}


class Refusal(StageFlowError):
    """A request that is answered with an error status. `more` has further keys for its body.

    What a user of the editor can meet is a `Phrase`. What only a programmer can is English text.
    """

    def __init__(
        self,
        status: int,
        message: str | Phrase,
        problems: Iterable[Problem] = (),
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(str(message))
        self._message = message
        self.status = status
        self.problems = list(problems)
        self.headers = headers
        self.more: dict[str, object] = {}

    def worded(self, locale: str) -> str:
        return self._message.worded(locale) if isinstance(self._message, Phrase) else self._message


def about(field: str, cause: Phrase) -> Phrase:
    return Phrase("refusal.about", field=field, cause=cause)


def not_found(what: str) -> Refusal:
    """The one answer for what does not exist and for what is another tenant's."""
    return Refusal(404, _MISSING.get(what, f"no such {what}"))


def unauthorized(message: str) -> Refusal:
    return Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


def too_busy(message: str | Phrase, seconds: float = 1) -> Refusal:
    """For a tenant that is past its share, and may try again after `seconds`."""
    return Refusal(429, message, headers={"Retry-After": str(ceil(seconds))})


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
