"""A pause that comes while a stage waits for the store."""

import asyncio

import pytest

from tests.durable.kit import Link, bill, end, job, until
from tests.support.graphs import graph


class PausingLink(Link):
    """Pauses its session as the first reservation is stored."""

    session = None
    has_taken_it_back = False

    async def append(self, commit):
        if '"begun"' in commit.data and not self.has_taken_it_back:
            self.session.pause()
        await super().append(commit)
        self.has_taken_it_back |= '"unstarted"' in commit.data


@pytest.mark.parametrize("crashes", [False, True])
async def test_the_stage_starts_and_is_billed_only_once_the_run_goes_on(host, crashes):
    link = PausingLink(host.store)
    link.session = host.session(graph(job("a", "end", stage="DurableOnce"), end()), store=link)
    running = asyncio.create_task(link.session.run())
    await until(lambda: link.has_taken_it_back or host.world.started)
    assert not host.world.started
    if crashes:
        link.is_cut = True
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        result = await host.resume(takeover=True)
    else:
        link.session.resume()
        result = await running
    assert (result.status, host.world.started) == ("completed", ["a"])
    assert bill(result.meters)["tokens"] == 7
