"""Serves the editor's bundle, which its build puts in `static`."""

import html
import json
import secrets
from pathlib import Path
from typing import Final

from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from stageflow.config import Config
from stageflow.server.api.routing import own_path
from stageflow.server.errors import Refusal

STATIC = Path(__file__).parent.parent / "static"

# Windows takes these from its registry, where `.js` is often plain text, which browsers refuse.
_MEDIA_TYPES: Final = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY: Final = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}';"
    " img-src 'self' data:; font-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors {framers}"
)
_NOT_BUILT: Final = """<!doctype html>
<html lang="en">
<title>StageFlow</title>
<h1>The editor is not built</h1>
<p>StageFlow was installed where <code>npm</code> was missing or failed. Install Node.js 20 or
later, then install StageFlow again, or in a checkout run</p>
<pre>cd editor &amp;&amp; npm ci &amp;&amp; npm run build</pre>
<p>The API works without it: see <a href="openapi.json">openapi.json</a>.</p>
</html>
"""


async def serve(config: Config, scope: Scope, receive: Receive, send: Send) -> None:
    path = own_path(scope)
    if path == "/" and scope["method"] in ("GET", "HEAD"):
        response = _page(config)
    elif path.startswith("/assets/") or path == "/embed.js":
        # The folder may be missing, and appear while the server runs.
        folder = STATIC if path == "/embed.js" else STATIC / "assets"
        files = StaticFiles(directory=folder, check_dir=False)
        response = await files.get_response(path.removeprefix("/assets")[1:], scope)
        if media_type := _MEDIA_TYPES.get(Path(path).suffix):
            response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
    else:
        raise Refusal(404, "not found")
    await response(scope, receive, send)


def _page(config: Config) -> Response:
    try:
        page = (STATIC / "index.html").read_text("utf-8")
    except FileNotFoundError:
        page = _NOT_BUILT
    nonce, editor, origins = secrets.token_urlsafe(16), config.editor, config.allow_origins
    host = {"title": editor.title, "logo": editor.logo, "accent": editor.accent, "origins": origins}
    page = page.replace("__CSP_NONCE__", nonce).replace("__HOST__", html.escape(json.dumps(host)))
    headers = {
        "Content-Security-Policy": _POLICY.format(
            nonce=nonce, framers=" ".join(origins) or "'none'"
        ),
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
    }
    return HTMLResponse(page, headers=headers)
