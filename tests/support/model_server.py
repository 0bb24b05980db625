"""A loopback server that speaks the chat completions protocol, and fails on request."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stageflow.llm import Model

KEY = "sk-loopback-0123456789"
DONE = b"data: [DONE]\n\n"

HANG = object()
"""In a script: send nothing more until the test ends."""
DROP = object()
"""In a script: close the connection in the middle of the response."""


def event(body):
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode()


def text(piece, **more):
    return event({"choices": [{"index": 0, "delta": {"content": piece}}], **more})


def finish(reason="stop"):
    return event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})


def usage(prompt, completion):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    return event({"choices": [], "usage": {**counts, "total_tokens": prompt + completion}})


def answer(*pieces, tokens=(30, 12), reason="stop"):
    return [*map(text, pieces), finish(reason), usage(*tokens), DONE]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.keys.append(self.headers["Authorization"])
        server.clients.add(self.client_address)
        script = server.scripts.pop(0) if len(server.scripts) > 1 else server.scripts[0]
        if isinstance(script, int):
            return self._refuse(script)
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
            self.wfile.write(b"%x\r\n%s\r\n%s" % (len(step), step, last))
        return None

    def _refuse(self, status):
        body = json.dumps({"error": {"message": f"not with the key {KEY}"}}).encode()
        self._begin(status, "application/json")
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

    def _begin(self, status, content_type):
        self.send_response(status)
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
        self.requests, self.keys, self.clients = [], [], set()
        self.hanging, self.closing = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.services = {"model": model_at(self.url)}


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
