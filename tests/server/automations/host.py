"""The host's side of automations: a receiver of notices, and a deployment that tells it."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

from standardwebhooks import Webhook

from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain

KEY = "whsec_" + "a2V5" * 8
PUBLIC_URL = "https://flows.example.com/base"
_SETTINGS = f'public_url = "{PUBLIC_URL}/"\ntenant_secrets = ["HOOK_KEY"]'
_TABLES = """
[events."ticket.created"]
description = "A customer wrote"
example = {{ priority = "high", on = 2027-01-04 }}

[notify]
url = "http://127.0.0.1:{port}/notices"
secret = "NOTICE_KEY"
"""


class Receiver:
    """Verifies each notice with the library. It answers with `status`, or hangs while that is 0."""

    def __init__(self):
        self.status, self.port = 204, 0
        self.tries, self.taken = [], {}
        self.released = threading.Event()
        self.start()

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                notice, status = Webhook(KEY).verify(body, dict(self.headers)), receiver.status
                receiver.tries.append((self.headers["webhook-id"], body))
                if not status:
                    receiver.released.wait()
                    return
                if status < 300:
                    receiver.taken[self.headers["webhook-id"]] = notice
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def of(self, client, type):
        """The `data` of each notice of a type about the client's tenant."""
        found = (notice["data"] for notice in [*self.taken.values()] if notice["type"] == type)
        return [data for data in found if data["tenant"] == client.tenant]

    def awaited(self, client, type, count=1):
        eventually(lambda: len(self.of(client, type)) >= count)
        return self.of(client, type)


@contextmanager
def automated(folder, database, types=None, more="", **tuning):
    """A deployment with nothing started, and with its `receiver`."""
    receiver = Receiver()
    tables = _TABLES.format(port=receiver.port) + (f"types = {json.dumps(types)}" if types else "")
    with (
        patch.dict(os.environ, NOTICE_KEY=KEY, STAGEFLOW_SECRET_KEY="k" * 32),
        Deployment(folder, database, _SETTINGS, more + tables, **tuning) as deployment,
    ):
        deployment.receiver = receiver
        try:
            yield deployment
        finally:
            receiver.stop()


def save(client, name="job", graph=None):
    response = client.put(f"/api/pipelines/{name}", json={"pipeline": graph or chain()})
    assert response.is_success, response.text


def put(client, on, name="it", status=201, **body):
    body = {"pipeline": "job", "on": on, **body}
    return client.ok("PUT", f"/api/triggers/{name}", status, json=body)


def hook(client, graph=None, name="it", **body):
    """Save a pipeline, give it a webhook, and return that one's path."""
    save(client, graph=graph)
    return local(put(client, {"webhook": body.pop("webhook", {})}, name, **body)["url"])


def local(url):
    assert url.startswith(f"{PUBLIC_URL}/")
    return url.removeprefix(PUBLIC_URL)


def firings(client, name="it"):
    """Oldest first."""
    return client.ok("GET", f"/api/triggers/{name}/firings?limit=200")["firings"][::-1]


def run_ids(client):
    return [run["id"] for run in client.ok("GET", "/api/runs?limit=200")["runs"]]
