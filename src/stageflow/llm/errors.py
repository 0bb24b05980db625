"""How a model call fails, in classes that `retry` and `try` can match."""

from stageflow.exceptions import StageFlowError


class LlmError(StageFlowError):
    """Any failed call. Raised as itself where asking again would not help."""

    retry_after: float | None = None
    """The seconds that the provider asks to be left alone. A `retry` waits at least so long."""


class LlmAuthError(LlmError):
    """There is no key, or the provider refused it."""


class LlmRateLimited(LlmError):
    """The provider asks for fewer calls."""


class LlmUnavailable(LlmError):
    """There is no model, no connection or no whole answer."""


class LlmBadOutput(LlmError):
    """The model answered, and was paid, but the answer cannot be used."""
