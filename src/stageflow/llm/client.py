"""The clients of a configured model. Importing it imports `openai`, which takes about a second."""

from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import cache
from typing import Final
from urllib.parse import parse_qsl, urlsplit

from httpx2 import create_ssl_context
from openai import DEFAULT_CONNECTION_LIMITS, AsyncOpenAI, DefaultAsyncHttpxClient, Omit

# Many servers close a connection after 5 idle seconds, and a call that met that would be billed.
_LIMITS: Final = replace(DEFAULT_CONNECTION_LIMITS, keepalive_expiry=4)


def _client_class(headers: dict[str, str]) -> type[AsyncOpenAI]:
    class Client(AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, str | Omit]:
            # The library's own include whatever the environment holds for OpenAI.
            return {
                "Accept": "application/json",
                "Content-Type": "application/json",
                "User-Agent": self.user_agent,
                **headers,
            }

    return Client


class Endpoint:
    """A connection belongs to one event loop, so each loop has a client, which closes with it."""

    def __init__(self, base_url: str, key: str, headers: tuple[tuple[str, str], ...]) -> None:
        self._address = urlsplit(base_url)
        self._key = key
        self._class = _client_class(dict(headers))
        self._tls = create_ssl_context()
        self._clients: dict[AbstractEventLoop, tuple[AsyncOpenAI, AsyncGenerator[None, None]]] = {}

    async def client(self) -> AsyncOpenAI:
        loop = get_running_loop()
        if loop not in self._clients:
            for other in list(self._clients):
                if other.is_closed():
                    self._clients.pop(other, None)
            client = self._connect()
            self._clients[loop] = client, (closing := _close_with_loop(client))
            await anext(closing)
        return self._clients[loop][0]

    def _connect(self) -> AsyncOpenAI:
        return self._class(
            base_url=self._address._replace(query="", fragment="").geturl(),
            default_query=dict(parse_qsl(self._address.query, keep_blank_values=True)),
            api_key=self._key,
            admin_api_key="",
            http_client=DefaultAsyncHttpxClient(verify=self._tls, limits=_LIMITS),
        )


async def _close_with_loop(client: AsyncOpenAI) -> AsyncGenerator[None, None]:
    """A loop that shuts down closes the generators that it has begun. It has no other such hook."""
    async with client:
        yield


endpoint: Final = cache(Endpoint)
