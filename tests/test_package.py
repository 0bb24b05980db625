"""What `import stageflow` offers, and what it leaves unloaded."""

import subprocess
import sys

import grimp
import pytest

from stageflow.graph.walks import components

HEAVY = {"sqlalchemy", "starlette", "dbos", "typer", "rich", "openai", "yaml", "re2", "asyncio"}


def loaded_by(statement):
    program = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_loads_no_heavy_library():
    assert loaded_by("import stageflow") & {*HEAVY, "msgspec", "pydantic", "inspect"} == set()
    assert loaded_by("from stageflow import *") & HEAVY == {"asyncio"}


@pytest.mark.parametrize(
    "name",
    ["Context", "Event", "MemoryStore", "Session", "SessionResult", "SQLiteStore", "StepDebugger"],
)
def test_each_late_name_can_be_the_first_one_imported(name):
    assert "stageflow" in loaded_by(f"from stageflow import {name}")


@pytest.mark.parametrize(
    ("module", "statement", "extra"),
    [
        ("sqlalchemy", "stageflow.SQLiteStore", "sql"),
        ("psycopg", "stageflow.SQLStore('postgresql:///unused')", "postgres"),
        ("opentelemetry", "import stageflow.otel", "otel"),
    ],
)
def test_a_missing_extra_is_named_with_the_way_to_install_it(module, statement, extra):
    program = f"import sys, stageflow; sys.modules[{module!r}] = None; {statement}"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install '.[{extra}]'" in ended.stderr.splitlines()[-1]


def test_no_import_cycle_has_more_than_five_modules():
    imports = grimp.build_graph("stageflow", cache_dir=None)  # those for typing too
    modules = {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    assert [cycle for cycle in components(modules, modules) if len(cycle) > 5] == []
