"""Starts Python programs as forks of one process that has imported the server already.

Importing takes most of a second, and the tests start some five hundred processes. Each is still a
real process, which reads its own configuration and can be killed. A test of how a process starts
or ends, such as what it imports, needs `subprocess`.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock

PATIENCE = 120

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",  # each child imports its parent's `__main__`
        "alembic.command",
        "psycopg",
        "pydantic.root_model",  # and with it most of pydantic, which typer imports late
        "rich.live",
        "rich.table",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
        "stageflow.cel.compiler",
        "stageflow.cli",
        "stageflow.server.process",
        "stageflow.stages.functions.classes",
        "stageflow.stages.reading",
    ]
)
# A child's status can be read once, and a second thread that tries makes it 255.
_polling = Lock()


class Fork:
    """`python -m MODULE ...` or `python -c SOURCE ...`, with the part of `Popen` that tests use.

    Each stream is an open file. Input and output are otherwise pipes of text.
    """

    def __init__(self, *arguments, cwd=None, env=None, stdin=None, stdout=None, stderr=None):
        self.args = [*map(str, arguments)]
        streams = [_shared(file) for file in (stdin, stdout, stderr or sys.__stderr__)]
        self.stdin = self.stdout = None
        if stdin is None:
            theirs, ours = os.pipe()
            streams[0], self.stdin = Connection(theirs), _text(ours, "w")
        if stdout is None:
            ours, theirs = os.pipe()
            streams[1], self.stdout = Connection(theirs), _text(ours, "r")
        place = (cwd or Path.cwd(), dict(os.environ if env is None else env))
        self._process = _FORKS.Process(target=_main, args=(self.args, *place, streams))
        with _polling:  # a start polls every other child
            self._process.start()
        self.pid = self._process.pid
        for stream in streams:
            stream.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        for pipe in filter(None, (self.stdin, self.stdout)):
            pipe.close()

    def poll(self):
        with _polling:
            return self._process.exitcode

    def wait(self, timeout=PATIENCE):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # it has ended, and the news is on its way
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_python(*arguments, stdin="", **place):
    """As `subprocess.run` with its output captured."""
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(stdin.encode())
        given.seek(0)
        with Fork(*arguments, stdin=given, stdout=out, stderr=err, **place) as child:
            status = child.wait()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(
            child.args, status, out.read().decode(), err.read().decode()
        )


def _shared(file):
    """`multiprocessing` hands a descriptor to a child only inside a `Connection`."""
    return file and Connection(os.dup(file.fileno()))


def _text(descriptor, mode, **options):
    return os.fdopen(descriptor, mode, encoding="utf-8", **options)


def _main(arguments, cwd, env, streams):
    gc.freeze()  # or a collection would copy every page that the fork shares
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # A suite that runs in the background would pass on its deafness to Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream.fileno(), descriptor)
        stream.close()
    sys.stdin = _text(0, "r", closefd=False)
    sys.stdout = _text(1, "w", closefd=False)
    sys.stderr = _text(2, "w", closefd=False, buffering=1, errors="backslashreplace")
    option, program, *words = arguments
    sys.argv = [option, *words]
    if option == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})
