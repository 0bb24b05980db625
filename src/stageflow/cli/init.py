"""`stageflow init`: the support bot, written out as a starting project."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from stageflow.cli.errors import Misuse
from stageflow.cli.terminal import say

_PACKAGE = Path(__file__).resolve().parents[1]
_LEFTOVERS = shutil.ignore_patterns("__pycache__", ".*", "*.db", "*.db-*")


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the project.")],
) -> None:
    """Start a project from the support-bot example."""
    example = _example()
    names = sorted(path.name for path in example.iterdir())
    names = [name for name in names if name not in _LEFTOVERS(str(example), names)]
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise Misuse(f"{folder} already has {', '.join(taken)}; nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (example / name).is_dir():
            shutil.copytree(example / name, folder / name, ignore=_LEFTOVERS)
        else:
            shutil.copyfile(example / name, folder / name)

    say(("✓ ", "green"), ("Wrote the support bot to ", "bold"), (str(folder), "bold"))
    say()
    say(("  cd " + shlex.quote(str(folder)), "cyan"))
    say(("  stageflow run pipelines/answer-inbox.json --plan trial", "cyan"))
    say(("  stageflow check pipelines/batch-triage.json --plan basic", "cyan"))


def _example() -> Path:
    """A wheel carries the example inside the package; an editable install, beside `src`."""
    packaged = _PACKAGE / "example"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "examples" / "support_bot"
