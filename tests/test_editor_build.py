"""The build hook, on a miniature of the project whose editor needs no packages."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE = "stageflow/server/static/index.html"
WRITE_PAGE = (
    "const fs = require('fs'), out = process.argv.at(-1);"
    "fs.mkdirSync(out, {recursive: true}); fs.writeFileSync(out + '/index.html', 'built')"
)


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    (root / "src/stageflow").mkdir(parents=True)
    (root / "editor").mkdir()
    for name in ("pyproject.toml", "hatch_build.py", ".gitignore", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    shutil.copy(ROOT / "src/stageflow/version.py", root / "src/stageflow")
    (root / "editor/build.js").write_text(WRITE_PAGE)
    (root / "editor/package.json").write_text(json.dumps({"scripts": {"build": "node build.js"}}))
    (root / "editor/package-lock.json").write_text('{"lockfileVersion": 3, "packages": {}}')
    return root


def build(root, target, *, npm=True):
    environment = {"PATH": os.environ["PATH"] if npm else "", "HOME": str(root.parent)}
    command = [sys.executable, "-m", "hatchling", "build", "--target", target]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return next((root / "dist").iterdir()), done.stdout + done.stderr


def names(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")


@needs_npm
def test_the_wheel_holds_the_bundle_that_git_ignores(project):
    assert PAGE in names(build(project, "wheel")[0])


@needs_npm
def test_an_sdist_brings_its_bundle_to_a_machine_without_npm(project, tmp_path):
    with tarfile.open(build(project, "sdist")[0]) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    wheel, output = build(next((tmp_path / "unpacked").iterdir()), "wheel", npm=False)
    assert PAGE in names(wheel)
    assert "not built" not in output


def test_without_npm_the_wheel_is_built_all_the_same(project):
    wheel, output = build(project, "wheel", npm=False)
    assert PAGE not in names(wheel)
    assert "npm is not on PATH" in output


@needs_npm
def test_a_failed_bundle_does_not_fail_the_install(project):
    (project / "editor/build.js").write_text("process.exit(1)")
    wheel, output = build(project, "wheel")
    assert PAGE not in names(wheel)
    assert "The editor was not built" in output
