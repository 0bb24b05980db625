"""Getting started, followed to the letter in an empty folder: its files, commands and output."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import Project

PAGE = Path(__file__).parent.parent / "docs/start.md"
FILE = re.compile(r'^```\w+ title="(.+?)"\n(.*?)^```', re.MULTILINE | re.DOTALL)
CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
BETWEEN = "--- next command ---"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def transcript(page):
    """Each command, and the lines that the page shows under it."""
    steps = re.split(r"(?m)^\$ ", "".join(CONSOLE.findall(page)))[1:]
    return [(step.splitlines()[0], step.splitlines()[1:]) for step in steps]


def shows(output, line):
    """Columns may be of any width, and `...` stands for any text."""
    pattern = re.escape(" ".join(line.split())).replace(r"\.\.\.", ".*")
    return any(re.fullmatch(pattern, " ".join(seen.split())) for seen in output.splitlines())


def follow(commands, project):
    path = os.pathsep.join([str(Path(sys.executable).parent), project.env["PATH"]])
    shell = subprocess.Popen(
        ["bash", "-c", f"\necho '{BETWEEN}'\n".join(commands) + "\nwait"],
        cwd=project.folder,
        env={**project.env, "PATH": path, "no_proxy": "127.0.0.1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    )
    with shell:
        try:
            return shell.communicate(timeout=400)[0].split(BETWEEN)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_getting_started_does_what_it_shows(tmp_path):
    pytest.importorskip("dbos")
    project, port = Project(tmp_path), free_port()
    page = PAGE.read_text("utf-8").replace(":8765", f":{port}")
    page = page.replace("stageflow serve", f"stageflow serve --port {port}")
    for name, text in FILE.findall(page):
        project.write(name, text)
    steps = transcript(page)
    outputs = follow([command for command, _ in steps], project)
    for (command, lines), output in zip(steps, outputs, strict=True):
        assert "Traceback" not in output and "error:" not in output, f"{command}\n{output}"
        assert [line for line in lines if not shows(output, line)] == [], f"{command}\n{output}"
