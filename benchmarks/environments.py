"""A virtual environment for each engine, made on first use and kept in the user's cache."""

import re
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
CACHE = Path.home() / ".cache" / "stageflow-benchmarks"


class Environment(NamedTuple):
    requirements: tuple[str, ...] = ()
    """With none, this is the interpreter that is running."""

    def run(self, module: str, *arguments: object, stdin: str = "") -> str:
        """What `python -m benchmarks.MODULE` prints here."""
        command = self.command(module, *arguments)
        return subprocess.check_output(command, cwd=ROOT, input=stdin, text=True)

    def command(self, module: str, *arguments: object) -> list[str]:
        return [self._python(), "-m", f"benchmarks.{module}", *map(str, arguments)]

    def _python(self) -> str:
        if not self.requirements:
            return sys.executable
        name = " ".join([sys.implementation.cache_tag, *self.requirements])
        folder = CACHE / re.sub(r"[^\w.]+", "-", name)
        python = str(folder / "bin" / "python")
        if not (folder / "ready").exists():
            venv.create(folder, clear=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *self.requirements], check=True)
            (folder / "ready").touch()
        return python


HERE = Environment()
FRAMEWORK = Environment(("stageflow-framework==0.13.1",))
LANGGRAPH = Environment(("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0"))
BURR = Environment(("apache-burr[tracking]==0.43.0",))
PYDANTIC_GRAPH = Environment(("pydantic-graph==2.85.0",))
PYDANTIC_AI = Environment(("pydantic-ai-slim[openai]==2.85.0",))
OPENAI_AGENTS = Environment(("openai-agents==0.30.0",))
RESTATE_SDK = Environment(("restate-sdk==1.5.5", "hypercorn>=0.17,<1"))
MATPLOTLIB = Environment(("matplotlib>=3.10,<4",))
