"""A provider's failure, however it arrives, as an error that a tenant may read."""

import logging
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Final, NamedTuple, Self

from stageflow.llm.errors import LlmAuthError, LlmError, LlmRateLimited, LlmUnavailable

_log: Final = logging.getLogger("stageflow.llm")

_TIMED_OUT: Final = frozenset({408, 504, 524})

# By name, because the client accepts transports from more than one HTTP library.
_NOT_SENT: Final = frozenset(
    {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"}
    | {"LocalProtocolError", "UnsupportedProtocol"}
)

_STATUS_OF_CODE: Final = {
    "context_length_exceeded": 400,
    "invalid_request_error": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "timeout_error": 504,
}
"""For an error inside a stream that has a name in place of a status."""

# Some providers answer 400 to an empty balance or an unverified organisation.
_ABOUT_THE_HOST: Final = re.compile(
    r"(?i)organi[sz]ation|\b(?:org|proj)[-_]|\b(?:account|balance|billing|credit|deployment"
    r"|fund|payment|project|quota|subscription|team|tier|workspace)s?\b"
)
_ADDRESS: Final = re.compile(r"\w+://\S+|\b\d+(?:\.\d+){3}\b|\S+@\S+")


class ProviderRefusal(NamedTuple):
    """What a provider said in place of an answer."""

    status: int
    reason: str = ""
    out_of_credit: bool = False
    retry_after: float | None = None

    @classmethod
    def read(
        cls, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> Self:
        """From an error's body. One that came inside a stream has to name its own `status`."""
        if isinstance(body, list) and body:
            body = body[0]
        if isinstance(body, dict) and body.get("error"):
            body = body["error"]
        details = body if isinstance(body, dict) else {"message": body}
        codes = [str(details.get(key)) for key in ("code", "status_code", "status", "type")]
        return cls(
            status or next(filter(None, map(_status, codes)), 500),
            str(details.get("message") or details.get("detail") or ""),
            "insufficient_quota" in codes,
            _retry_after(headers or {}),
        )

    @property
    def may_have_run(self) -> bool:
        return self.status in _TIMED_OUT

    def report(self, model: str, secrets: Iterable[str]) -> LlmError:
        """Give the host's log the provider's own words, and the tenant none that are the host's."""
        reason = self.reason
        for secret in secrets:
            reason = reason.replace(secret, "***")
        _log.warning("the provider of %r answered %d: %r", model, self.status, reason[:1000])
        kind, message = self._meaning()
        message += f" (HTTP {self.status})"
        if self.status in (400, 422) and not _ABOUT_THE_HOST.search(reason[:1000]):
            # The request's own fault, such as a prompt too long, so the reason is useful.
            message += f" {_ADDRESS.sub('***', reason[:1000]):.300}"
        error = kind(message.rstrip())
        error.retry_after = self.retry_after
        return error

    def _meaning(self) -> tuple[type[LlmError], str]:
        if self.out_of_credit or (self.status == 402 and self.retry_after is None):
            return LlmError, "the provider does not serve this host at present"
        if self.status in (401, 403):
            return LlmAuthError, "the provider refused the key"
        if self.status in (402, 429):
            return LlmRateLimited, "the provider asks for fewer calls"
        if self.status >= 500 or self.may_have_run:
            return LlmUnavailable, "the provider failed"
        if self.status == 413:
            return LlmError, "the request is too large for the provider"
        return LlmError, "the provider refused the request"


def _status(code: str) -> int | None:
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_OF_CODE.get(code)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) / per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None


def unanswered(error: Exception, has_key: bool) -> tuple[LlmError, bool]:
    """The error for a request that got no response, and whether the model may have run."""
    import openai

    if isinstance(error, openai.APIConnectionError):
        cause = type(error.__cause__ or error).__name__
        return LlmUnavailable(f"no answer from the model ({cause})"), cause not in _NOT_SENT
    if not has_key:
        return LlmAuthError("the model's client has no key"), False
    return LlmError(f"the request could not be made ({type(error).__name__})"), False
