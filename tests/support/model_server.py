"""A loopback server that speaks the chat completions protocol, and fails on request."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from stageflow import Pipeline, Session
from stageflow.llm import ChatStage, Model, NamedModels
from stageflow.testing import run_stage

KEY = "sk-loopback-0123456789"
DONE = b"data: [DONE]\n\n"

HANG = object()
"""In a script: send nothing more until the test ends."""
DROP = object()
"""In a script: close the connection in the middle of the response."""


HELLO = {"prompt": "Say hello", "max_tokens": 100}
RESERVED = len("Say hello") + 512 + 100


class Plain(NamedTuple):
    """A script that answers with one JSON body."""

    status: int
    body: object
    headers: tuple = ()


def event(body):
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def delta(**fields):
    return event({"choices": [{"index": 0, "delta": fields}]})


def text(piece, **more):
    return event({"choices": [{"index": 0, "delta": {"content": piece}}], **more})


def finish(reason="stop"):
    return event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})


def usage(prompt, completion, **more):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    return event({"choices": [], "usage": {**counts, "total_tokens": prompt + completion, **more}})


def answer(*pieces, tokens=(30, 12), reason="stop"):
    return [*map(text, pieces), finish(reason), usage(*tokens), DONE]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.times.append(time.monotonic())
        server.clients.add(self.client_address)
        script = server.scripts.pop(0) if len(server.scripts) > 1 else server.scripts[0]
        if isinstance(script, int):
            script = Plain(script, {"error": {"message": f"not with the key {KEY}"}})
        if isinstance(script, Plain):
            return self._answer(*script)
        for index, step in enumerate(script):
            if step is HANG:
                server.hanging.set()
                server.closing.wait()
            if step is HANG or step is DROP:
                self.close_connection = True
                return None
            if index == 0:
                self._begin(200, "text/event-stream")
            last = b"0\r\n\r\n" if index == len(script) - 1 else b""
            try:
                self.wfile.write(b"%x\r\n%s\r\n%s" % (len(step), step, last))
            except OSError:  # the client has cut the stream
                self.close_connection = True
                break
        return None

    def _answer(self, status, body, headers):
        body = json.dumps(body, indent=1).encode()
        self._begin(status, "application/json", headers)
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

    def _begin(self, status, content_type, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Plays one script for each request, and the last again: a status, or the stream's steps."""

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = list(scripts)
        self.requests, self.headers, self.paths, self.clients = [], [], [], set()
        self.hanging, self.closing = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.services = {"model": model_at(self.url)}
        self.times, self.connections = [], 0

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


def model_at(url, **more):
    table = {"base_url": url, "name": "small", "secret": "KEY", **more}
    return Model.from_config(table, {"KEY": KEY})


@contextmanager
def model_server(*scripts):
    with ModelServer(scripts) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


def ask(script, arguments=HELLO, stage=ChatStage, settings=None, **options):
    """Run a stage against `script`, on a model with these `settings`. Also gives the requests."""
    with model_server(script) as server:
        model = model_at(server.url, **settings or {})
        services = {"model": model, "models": NamedModels({"fast": model})}
        result = asyncio.run(run_stage(stage, arguments, services=services, **options))
    return result, server.requests


def chat_session(services, limits=None, policy=None, **node):
    node = {"id": "a", "type": "stage", "stage": "ChatStage", "arguments": {"const": HELLO}, **node}
    pipeline = Pipeline.from_dict({"entry": "a", "nodes": [node]})
    return Session("run", pipeline, services=services, limits=limits, policy=policy)
