"""The `stageflow` command as a real process, in a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from tests.support.forking import PATIENCE, run_python
from tests.support.graphs import graph

COMMAND = [sys.executable, "-m", "stageflow"]


class Project:
    def __init__(self, folder: Path):
        self.folder = folder
        # Whatever the developer's shell says about colour, the tests read plain text.
        self.env = {k: v for k, v in os.environ.items() if "COLOR" not in k and "TTY_" not in k}

    def run(self, *words, stdin="", exits=0):
        done = run_python("-m", "stageflow", *words, cwd=self.folder, env=self.env, stdin=stdin)
        assert done.returncode == exits, done.stdout + done.stderr
        assert "--traceback" in words or "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def refusal(self, *words):
        done = self.run(*words, exits=2)
        assert done.stdout == ""
        return done.stderr

    @contextmanager
    def start(self, *words, **streams):
        """In a new interpreter, where `run` forks one that has imported much."""
        streams = streams or {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # A suite that runs in the background would pass on its deafness to Ctrl-C.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen([*COMMAND, *words], cwd=self.folder, env=self.env, **streams)
        signal.signal(signal.SIGINT, before)
        with process:
            try:
                yield process
            finally:
                process.kill()

    def write(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / name).write_text(text, "utf-8")
        return name

    def chain(self, *nodes, artifacts=(), **document):
        """Write a pipeline of `nodes` in a row, then a terminal."""
        nodes = [*nodes, {"id": "end", "type": "terminal", "artifacts": list(artifacts)}]
        for node, following in pairwise(nodes):
            node["next"] = following["id"]
        return self.write("graph.json", graph(*nodes, **document))

    def wait_for(self, name, process):
        deadline = time.monotonic() + PATIENCE
        while not (self.folder / name).exists():
            assert process.poll() is None and time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.02)


def stage(node_id, name, out=None, **const):
    outputs = {"value": out} if out else {}
    arguments = {"const": const}
    return {
        "id": node_id,
        "type": "stage",
        "stage": name,
        "arguments": arguments,
        "outputs": outputs,
    }
