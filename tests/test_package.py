"""What `import stageflow` offers, and what it leaves unloaded."""

import subprocess
import sys

import pytest

HEAVY = {"sqlalchemy", "fastapi", "dbos", "typer", "rich", "openai", "yaml", "re2", "asyncio"}


def loaded_by(statement):
    program = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_loads_no_heavy_library():
    assert loaded_by("import stageflow") & HEAVY == set()
    assert loaded_by("from stageflow import *") & HEAVY == {"asyncio"}


@pytest.mark.parametrize(
    "name",
    ["Context", "Event", "MemoryStore", "Session", "SessionResult", "SQLiteStore", "StepDebugger"],
)
def test_each_late_name_can_be_the_first_one_imported(name):
    assert "stageflow" in loaded_by(f"from stageflow import {name}")
