"""How a model call fails, in classes that `retry` and `try` can match."""

from typing import Final

from stageflow.exceptions import StageFlowError


class LlmError(StageFlowError):
    """Any failed call. Raised as itself for a request that the provider will never accept."""


class LlmAuthError(LlmError):
    """There is no key, or the provider refused it."""


class LlmRateLimited(LlmError):
    """The provider asks for fewer calls."""


class LlmUnavailable(LlmError):
    """There is no model, no connection or no whole answer."""


class LlmBadOutput(LlmError):
    """The model answered, and was paid, but the answer cannot be used."""


_TIMED_OUT: Final = frozenset({408, 504, 524})

# By name, because the client accepts transports from more than one HTTP library.
_NOT_SENT: Final = frozenset(
    {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"}
    | {"LocalProtocolError", "UnsupportedProtocol"}
)


def may_have_run(error: Exception) -> bool:
    """Whether the model may have worked on a request that got no stream in reply."""
    import openai

    if isinstance(error, openai.APIConnectionError):
        return type(error.__cause__).__name__ not in _NOT_SENT
    return isinstance(error, openai.APIStatusError) and error.status_code in _TIMED_OUT


def translate(error: Exception, key: str) -> LlmError:
    """The client's error in words that a tenant may read: no key, account or address."""
    import openai

    if isinstance(error, openai.APIConnectionError):
        cause = type(error.__cause__ or error).__name__
        return LlmUnavailable(f"no answer from the model ({cause})")
    if not isinstance(error, openai.APIStatusError):
        if not key:
            return LlmAuthError("the model's client has no key")
        return LlmError(f"the request could not be made ({type(error).__name__})")
    status = error.status_code
    if status in (401, 403):
        return LlmAuthError(f"the provider refused the key (HTTP {status})")
    if status == 429:
        return LlmRateLimited("the provider asks for fewer calls (HTTP 429)")
    if status >= 500 or status in _TIMED_OUT:
        return LlmUnavailable(f"the provider failed (HTTP {status})")
    # What is left is the request's own fault, such as a prompt too long, so the reason is useful.
    reason = str(error.body.get("message", "")) if isinstance(error.body, dict) else ""
    reason = reason.replace(key, "***") if key else reason
    return LlmError(f"the provider refused the request (HTTP {status}) {reason:.300}".rstrip())
