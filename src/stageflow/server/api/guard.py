"""What holds for every request, whatever its route."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stageflow.config import Config
from stageflow.server.api.exchange import answer
from stageflow.server.loopback import is_loopback

_AUTHORITY = re.compile(r"(?:\[(.*)\]|([^:]*))(?::[0-9]+)?")


class Guard:
    """Keeps an open server to this machine, and browsers from guessing at content types.

    Any page in the user's browser can send requests to loopback. Its `Origin` gives it away, or
    its `Host` if it has pointed its own name there.
    """

    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app = app
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        app = self._app
        if scope["type"] == "http" and self._config.open_plan and (what := self._foreign(scope)):
            error = f"this server is open, so it refuses a request with a foreign {what}"
            app = answer({"error": error, "problems": []}, 403)
        await app(scope, receive, send_with_header)

    def _foreign(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        authority = headers.get("host", "")
        parts = _AUTHORITY.fullmatch(authority)
        if not parts or not is_loopback(parts[1] or parts[2] or ""):
            return "Host"
        own = f"{scope['scheme']}://{authority}"
        if headers.get("origin", own) not in (own, *self._config.allow_origins):
            return "Origin"
        # Another ASGI server, which `create_app` cannot stop from listening more widely.
        address, _ = scope.get("client") or ("", 0)
        return "address" if re.search("[.:]", address) and not is_loopback(address) else None
