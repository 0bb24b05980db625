"""A Postgres server of a test's own, for tests that stop it."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class Cluster:
    def __init__(self):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
        if initdb is None:
            pytest.skip("needs the Postgres server programs: initdb is not on PATH")
        self._programs = Path(initdb).resolve().parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        # Only the server crashes here, not the machine, so what it has written is not lost.
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        """As in a crash: no connection is closed politely, and the next start must recover."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def _run(self, program, *words):
        line = [self._programs / program, "-D", self._folder, *words]
        subprocess.run(line, cwd=self._folder, user=self._user, check=True, capture_output=True)
