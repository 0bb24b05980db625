"""Builds the editor into the package. Without npm the package is built without it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLE = "src/stageflow/server/static"
TIMEOUT_SECONDS = 600


class EditorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # Git ignores the bundle, and so would hatch.
        build_data["artifacts"].append(f"/{BUNDLE}")
        came_in_sdist = (root / "PKG-INFO").exists() and (root / BUNDLE / "index.html").exists()
        if came_in_sdist or os.environ.get("STAGEFLOW_SKIP_EDITOR"):
            return
        npm = shutil.which("npm")
        if npm is None:
            self.app.display_warning("The editor was not built: npm is not on PATH.")
            return
        try:
            build_editor(npm, root)
        except (subprocess.SubprocessError, OSError) as error:
            self.app.display_warning(f"The editor was not built: {error}")


def build_editor(npm: str, root: Path) -> None:
    # In a copy, because `npm ci` would replace a developer's node_modules.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "editor"
        shutil.copytree(root / "editor", copy, ignore=shutil.ignore_patterns("node_modules"))
        for arguments in (
            ["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"],
            ["run", "build", "--", "--outDir", str(root / BUNDLE)],
        ):
            subprocess.run([npm, *arguments], cwd=copy, check=True, timeout=TIMEOUT_SECONDS)
