"""The model that a host offers to its graphs."""

import asyncio
import re
from collections.abc import Callable, Mapping
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Final, NoReturn, Self
from urllib.parse import urlsplit

from stageflow.extras import require
from stageflow.llm.errors import LlmAuthError
from stageflow.llm.margin import TEMPLATE_TOKENS, Margins

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from stageflow.llm.client import Endpoint

_CHOICES: Final = {
    "max_tokens_field": ("max_tokens", "max_completion_tokens"),
    "schema_mode": ("prompt", "json_object", "json_schema"),
}
_OPTIONS: Final = (*_CHOICES, "template_tokens")
"""The keys of a table that are also keywords of `Model`."""
_KEYS: Final = ("base_url", "name", "secret", "headers", *_OPTIONS)


class Model:
    """An endpoint, a key and a model's name, none of which a graph can choose.

    `client` is an `openai.AsyncOpenAI`, or a function that makes one when the first call needs it.
    """

    def __init__(
        self,
        client: "AsyncOpenAI | Callable[[], AsyncOpenAI | Endpoint]",
        name: str,
        *,
        max_tokens_field: str = "max_tokens",
        schema_mode: str = "prompt",
        template_tokens: int = TEMPLATE_TOKENS,
    ) -> None:
        if not callable(client) and not iscoroutinefunction(getattr(client, "close", None)):
            raise TypeError(f"a Model needs an openai.AsyncOpenAI, not {type(client).__name__}")
        options = max_tokens_field, schema_mode, template_tokens
        for key, value in zip(_OPTIONS, options, strict=True):
            if wanted := _unmet(key, value):
                raise ValueError(f"{key} must be {wanted}")
        self.name = name
        self.max_tokens_field = max_tokens_field
        """What the provider calls its bound on the reply."""
        self.schema_mode = schema_mode
        """How a reply in a schema is asked for."""
        self.margins = Margins(template_tokens)
        self._source = client
        self._client: AsyncOpenAI | Endpoint | None = None

    def __repr__(self) -> str:
        return f"<Model {self.name!r}>"

    @classmethod
    def from_config(cls, table: Mapping[str, Any], secrets: Mapping[str, str]) -> Self:
        """The model of a table in the file. If its secret is not set, each call fails unsent."""
        check_table(table)
        secret = table.get("secret")
        key = "unused" if secret is None else secrets.get(secret, "").strip()
        if key:
            require("llm", "openai")
        client = partial(_connect, table, key) if key else partial(_no_key, secret)
        return cls(client, table["name"], **{key: table[key] for key in _OPTIONS if key in table})

    async def client(self) -> "AsyncOpenAI":
        if self._client is None:
            source = self._source
            self._client = await asyncio.to_thread(source) if callable(source) else source
        from stageflow.llm.client import Endpoint

        return await self._client.client() if isinstance(self._client, Endpoint) else self._client


def check_table(table: Mapping[str, Any], place: str = "model") -> None:
    """Raise `ValueError` for a model's table that could not work."""
    for key, value in table.items():
        if key not in _KEYS:
            raise ValueError(f"{place}: unknown key '{key}'; the keys are {', '.join(_KEYS)}")
        if wanted := _unmet(key, value):
            raise ValueError(f"{place}.{key} must be {wanted}")
    for key in ("base_url", "name"):
        if key not in table:
            raise ValueError(f"{place}.{key} is missing")


def _unmet(key: str, value: Any) -> str | None:
    """What the setting must be, if `value` is not that."""
    if key in _CHOICES:
        return None if value in _CHOICES[key] else " or ".join(_CHOICES[key])
    if key == "template_tokens":
        return None if type(value) is int and value >= 0 else "a whole number of 0 or more"
    if key == "headers":
        fits = isinstance(value, Mapping) and all(_is_header(*entry) for entry in value.items())
        return None if fits else "a table of header names and their ASCII text"
    if not isinstance(value, str) or not value:
        return "a string that is not empty"
    if key == "base_url":
        address = urlsplit(value)
        if address.scheme not in ("http", "https") or not address.hostname:
            return "an http:// or https:// address"
    return None


def _is_header(name: str, value: Any) -> bool:
    line = f"{name}\n{value}"
    return isinstance(value, str) and bool(re.fullmatch(r"(?a)[\w-]+\n[!-~]+( +[!-~]+)*", line))


def _connect(table: Mapping[str, Any], key: str) -> "Endpoint":
    from stageflow.llm.client import endpoint

    return endpoint(table["base_url"], key, tuple(table.get("headers", {}).items()))


def _no_key(secret: str | None) -> NoReturn:
    raise LlmAuthError(f"the model has no key: the secret '{secret}' is not set, or not listed")
