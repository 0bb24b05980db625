"""Starts `stageflow` commands as forks of one process that has imported the server already.

Importing takes a second, and the tests start some two hundred processes. Each is still a real
process, which reads its own configuration and can be killed.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "__main__",
        "pytest",
        "alembic.command",
        "psycopg",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
        "stageflow.cli",
        "stageflow.server.process",
    ]
)


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, words, cwd: Path, env: dict[str, str], stdout: Path, stderr: Path):
        stdout.touch()
        stderr.touch()
        self._process = _FORKS.Process(target=_main, args=(words, cwd, env, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("stageflow", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()


def _main(words, cwd, env, stdout, stderr):
    from stageflow.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, file in ((1, stdout), (2, stderr)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = ["stageflow", *words]
    main()
