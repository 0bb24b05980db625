"""How a worker takes a run off its session, at whatever moment that comes."""

import asyncio

import pytest

from stageflow import MemoryStore, Pipeline, Session
from tests.server.graphs import chain, put


@pytest.mark.parametrize(
    ("moment", "stored"), [("stage_completed", "interrupted"), ("session_completed", "completed")]
)
def test_the_caller_gets_a_result_exactly_when_the_store_says_that_there_is_one(moment, stored):
    async def main():
        store, pipeline = MemoryStore(), Pipeline.from_dict(chain(put("a", "1")))
        handler = lambda event: event.type == moment and session.interrupt()  # noqa: E731
        session = Session("run", pipeline, store=store, event_handler=handler)
        walk = asyncio.create_task(session.run())
        await asyncio.wait([walk])
        (summary,) = await store.runs()
        return summary.status, "interrupted" if walk.cancelled() else walk.result().status

    assert asyncio.run(main()) == (stored, stored)
