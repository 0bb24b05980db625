"""A host that has every feature switched on, with stand-ins for its model and its receiver."""

import json
import os
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from benchmarks.server_harness import database
from tests.server.deployment import Deployment
from tests.support.agents import asking, call
from tests.support.model_server import answer

ENVIRONMENT = {
    "NOTICE_KEY": "whsec_" + "a2V5" * 8,
    "LOGIN_KEY": "l" * 32,
    "STAGEFLOW_SECRET_KEY": "k" * 32,
}
PUBLIC_URL = "https://flows.example.com"
SECRETS = [f"KEY_{n}" for n in range(100)]
_CONFIG = """
database = {database}
stages = ["stages.py"]
default_plan = "shop"
public_url = "{public_url}"
tenant_secrets = {secrets}
auth = {{ secret = "LOGIN_KEY", issuer = "shop", audience = "stageflow" }}
notify = {{ url = "{stand_in}/notices", secret = "NOTICE_KEY", types = ["question.opened"] }}
models.fast = {{ base_url = "{stand_in}/v1", name = "small" }}

[prices]
pages = "0.015"
fast_input_tokens = "0.00000015"
fast_output_tokens = "0.0000006"

[plans.shop]
allow_cycles = true
prepaid = true
max_triggers = 10_000
limits.counters = {{ seconds = 600, steps = 1_000_000, iterations = 1_000_000, cost = "10000" }}
limits.gauges = {{ concurrency = 8, frame_bytes = 10_000_000 }}
"""


class _StandIn(BaseHTTPRequestHandler):
    """Notes each notice in a file. As a model, it does what a first message of JSON asks for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request, body = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), b""
        if messages := request.get("messages"):
            asked = {"turns": 1, "calls": 1, "words": 3} | json.loads(messages[0]["content"])
            turn = 1 + sum(message["role"] == "assistant" for message in messages)
            calls = [call("print_label", sku=f"A-{turn}-{n}") for n in range(asked["calls"])]
            is_last = turn >= asked["turns"]
            body = b"".join(answer(*["word "] * asked["words"]) if is_last else asking(*calls))
        else:
            with self.server.notices.open("a") as file:
                print(json.dumps({k: request["data"][k] for k in ("tenant", "link")}), file=file)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _stand_in(pipe, notices: Path) -> None:
    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), _StandIn) as server:
        server.notices = notices
        notices.touch()
        pipe.send(f"http://127.0.0.1:{server.server_port}")
        server.serve_forever()


@contextmanager
def project(kind: str):
    """A deployment with nothing started. The stand-ins have a process, so as not to be timed."""
    processes = get_context("forkserver")
    ours, theirs = processes.Pipe()
    with (
        patch.dict(os.environ, ENVIRONMENT),
        database(kind) as (folder, url),
        Deployment(folder, url) as deployment,
    ):
        given = theirs, folder / "notices"
        stand_in = processes.Process(target=_stand_in, args=given, daemon=True)
        stand_in.start()
        shutil.copy(Path(__file__).with_name("stages.py"), folder)
        (folder / "stageflow.toml").write_text(
            _CONFIG.format(
                database=json.dumps(url),
                secrets=json.dumps(["SHOP_KEY", *SECRETS]),
                public_url=PUBLIC_URL,
                stand_in=ours.recv(),
            )
        )
        yield deployment
    stand_in.kill()


def customer(deployment: Deployment):
    """The client of a new tenant, which has credit and a secret."""
    client = deployment.client("shop")
    path, once = f"/api/admin/tenants/{client.tenant}/credits", {"Idempotency-Key": "first"}
    deployment.operator().ok("POST", path, json={"amount": "1000000"}, headers=once)
    client.put("/api/secrets/SHOP_KEY", json={"value": "shop-key-0123456789"}).raise_for_status()
    return client


def call_tool(client, name: str, /, **arguments) -> str:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": name, "arguments": arguments}
    result = client.ok("POST", "/mcp", json=message)["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"]
