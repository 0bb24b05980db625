"""The model that a host offers to its graphs."""

import asyncio
from collections.abc import Callable, Mapping
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Final, NoReturn, Self
from urllib.parse import urlsplit

from stageflow.extras import require
from stageflow.llm.errors import LlmAuthError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_KEYS: Final = ("base_url", "name", "secret", "max_tokens_field")
_LIMIT_FIELDS: Final = ("max_tokens", "max_completion_tokens")


class Model:
    """An endpoint, a key and a model's name, none of which a graph can choose.

    `client` is an `openai.AsyncOpenAI`, or a function that makes one when the first call needs it.
    """

    def __init__(
        self,
        client: "AsyncOpenAI | Callable[[], AsyncOpenAI]",
        name: str,
        *,
        max_tokens_field: str = "max_tokens",
    ) -> None:
        if not callable(client) and not iscoroutinefunction(getattr(client, "close", None)):
            raise TypeError(f"a Model needs an openai.AsyncOpenAI, not {type(client).__name__}")
        _check_limit_field(max_tokens_field)
        self.name = name
        self.max_tokens_field = max_tokens_field
        """What the provider calls its bound on the reply."""
        self._source = client
        self._client: AsyncOpenAI | None = None

    def __repr__(self) -> str:
        return f"<Model {self.name!r}>"

    @classmethod
    def from_config(cls, table: Mapping[str, Any], secrets: Mapping[str, str]) -> Self:
        """The model of a `[model]` table. If its secret is not set, each call fails unsent."""
        check_table(table)
        secret = table.get("secret")
        key = "unused" if secret is None else secrets.get(secret, "").strip()
        if key:
            require("llm", "openai")
        client = partial(_connect, table["base_url"], key) if key else partial(_no_key, secret)
        limit_field = table.get("max_tokens_field", "max_tokens")
        return cls(client, table["name"], max_tokens_field=limit_field)

    async def client(self) -> "AsyncOpenAI":
        """The client, with its own retries off so that the graph's are the only ones."""
        if self._client is None:
            # In a thread: the client imports its parts on first use, for about a second.
            self._client = await asyncio.to_thread(self._prepare)
        return self._client

    def _prepare(self) -> "AsyncOpenAI":
        given = self._source() if callable(self._source) else self._source
        client = given.with_options(max_retries=0)
        _ = client.chat.completions.with_streaming_response
        return client


def check_table(table: Mapping[str, Any]) -> None:
    """Raise `ValueError` for a `[model]` table that could not work."""
    for key, value in table.items():
        if key not in _KEYS:
            raise ValueError(f"model: unknown key '{key}'; the keys are {', '.join(_KEYS)}")
        if not isinstance(value, str) or not value:
            raise ValueError(f"model.{key} must be a string that is not empty")
    for key in ("base_url", "name"):
        if key not in table:
            raise ValueError(f"model.{key} is missing")
    address = urlsplit(table["base_url"])
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError("model.base_url must be an http:// or https:// address")
    _check_limit_field(table.get("max_tokens_field", "max_tokens"))


def _check_limit_field(name: str) -> None:
    if name not in _LIMIT_FIELDS:
        raise ValueError(f"model.max_tokens_field must be {' or '.join(_LIMIT_FIELDS)}")


@cache
def _connect(base_url: str, key: str) -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    # Nobody owns this client, so it keeps no connection: there is none to close, and it can
    # serve one event loop after another.
    return AsyncOpenAI(base_url=base_url, api_key=key, default_headers={"Connection": "close"})


def _no_key(secret: str | None) -> NoReturn:
    raise LlmAuthError(f"the model has no key: the secret '{secret}' is not set, or not listed")
