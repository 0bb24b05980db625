"""A host may hand `restore` the pipeline that it has already read."""

import asyncio

import pytest

from stageflow import CheckpointError, MemoryStore, Pipeline, Policy, Session


def waiting_for(kind):
    return Pipeline.from_dict({"entry": "w", "nodes": [{"id": "w", "type": "wait", "input": kind}]})


def test_the_pipeline_is_used_only_if_it_is_the_runs_own():
    async def main():
        store, own = MemoryStore(), waiting_for("approval")
        await Session("r", own, store=store).run()
        with pytest.raises(CheckpointError, match="another pipeline"):
            await Session.restore(store, "r", policy=Policy(), pipeline=waiting_for("other"))
        session = await Session.restore(store, "r", policy=Policy(), pipeline=own)
        await session.input("approval", {})
        assert session.pipeline is own and (await session.run()).status == "completed"

    asyncio.run(main())
