import shutil
from pathlib import Path

import pytest

from tests.support.command import Project

HERE = Path(__file__).parent


@pytest.fixture
def bot(tmp_path):
    """A copy of the support bot."""
    leftovers = shutil.ignore_patterns("*.db*")
    shutil.copytree(HERE.parents[1] / "examples/support_bot", tmp_path / "bot", ignore=leftovers)
    return Project(tmp_path / "bot")


@pytest.fixture
def host(tmp_path):
    """A host with the stages of host_stages.py, two plans, and no default plan."""
    shutil.copy(HERE / "host_stages.py", tmp_path)
    project = Project(tmp_path)
    project.write(
        "stageflow.toml",
        """
        stages = ["host_stages.py"]
        secrets = ["CLI_TEST_KEY"]
        plans.small.limits.counters.tokens = 100
        plans.large.limits.counters.tokens = 1000
        """,
    )
    return project
