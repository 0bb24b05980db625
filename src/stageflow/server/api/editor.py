"""Serves the editor's bundle, which its build puts in `static`."""

import secrets
from pathlib import Path
from typing import Final

from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from stageflow.server.api.routing import own_path
from stageflow.server.errors import Refusal

STATIC = Path(__file__).parent.parent / "static"

# Windows takes these from its registry, where `.js` is often plain text, which browsers refuse.
_MEDIA_TYPES: Final = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY: Final = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}';"
    " img-src 'self' data:; font-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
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


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    path = own_path(scope)
    if path == "/" and scope["method"] in ("GET", "HEAD"):
        response = _page()
    elif path.startswith("/assets/"):
        # The folder may be missing, and appear while the server runs.
        assets = StaticFiles(directory=STATIC / "assets", check_dir=False)
        response = await assets.get_response(path.removeprefix("/assets/"), scope)
        if media_type := _MEDIA_TYPES.get(Path(path).suffix):
            response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
    else:
        raise Refusal(404, "not found")
    await response(scope, receive, send)


def _page() -> Response:
    try:
        html = (STATIC / "index.html").read_text("utf-8")
    except FileNotFoundError:
        html = _NOT_BUILT
    nonce = secrets.token_urlsafe(16)
    headers = {
        "Content-Security-Policy": _POLICY.format(nonce=nonce),
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
    }
    return HTMLResponse(html.replace("__CSP_NONCE__", nonce), headers=headers)
