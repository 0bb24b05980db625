"""`sys.exit` in a stage's own task, on the event loop of a host that mounts the app."""

import asyncio
import sys

import pytest

from stageflow import BaseStage
from stageflow.config import Config
from stageflow.server import create_app
from stageflow.testing import isolated_stages
from tests.server.graphs import chain, stage


async def leave():
    sys.exit(3)


@pytest.mark.filterwarnings("error")
def test_only_that_stage_fails_and_the_hosts_own_tasks_are_as_they_were(tmp_path):
    class ExitInATask(BaseStage):
        async def run(self):
            asyncio.create_task(leave()).cancel()
            await asyncio.gather(leave())

    made, errors = [], []

    def hosts_factory(loop, work, **options):
        made.append(work)
        return asyncio.Task(work, loop=loop, **options)

    async def main():
        asyncio.get_running_loop().set_task_factory(hosts_factory)
        app = create_app(Config(root=tmp_path))
        async with app.lifespan():
            start = {"pipeline": chain(stage("ExitInATask")), "wait": 60}
            run = await app.client("(open)").post("/api/run", json=start)
            errors.append(run.json()["state"]["error"])
        task = asyncio.create_task(own := leave())
        assert made[-1] is own
        await task

    with isolated_stages(ExitInATask=ExitInATask), pytest.raises(SystemExit):
        asyncio.run(main())
    assert len(errors) == 1 and "sys.exit(3)" in errors[0]
