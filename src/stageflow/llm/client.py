"""The client of a configured model. Importing it imports `openai`, which takes about a second."""

from functools import cache
from urllib.parse import parse_qsl, urlsplit

from openai import AsyncOpenAI, Omit


@cache
def connect(base_url: str, key: str, headers: tuple[tuple[str, str], ...]) -> AsyncOpenAI:
    class Client(AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, str | Omit]:
            # The library's own include whatever the environment holds for OpenAI.
            return {
                "Accept": "application/json",
                "Content-Type": "application/json",
                "User-Agent": self.user_agent,
                # Nobody owns this client, so it keeps no connection: there is none to close,
                # and it can serve one event loop after another.
                "Connection": "close",
                **dict(headers),
            }

    address = urlsplit(base_url)
    return Client(
        base_url=address._replace(query="", fragment="").geturl(),
        default_query=dict(parse_qsl(address.query, keep_blank_values=True)),
        api_key=key,
        admin_api_key="",
    )
