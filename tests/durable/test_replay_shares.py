"""Walking again what is behind a run is not billed, so a host's share must hear of it."""

from stageflow.metering import slicer
from stageflow.metering.share import Share
from tests.durable.kit import end, fan, job, wait
from tests.support.graphs import graph


class Counting(Share):
    turns = 0

    async def give_way(self):
        self.turns += 1


def put(node_id, then, value):
    return job(node_id, then, stage="SetValueStage", value=value, out=node_id)


async def test_a_run_that_holds_a_failure_gives_way_as_it_walks_again(host, monkeypatch):
    monkeypatch.setattr(slicer, "SLICE", 0)
    behind = [put(f"p{n}", f"p{n + 1}", "1") for n in range(50)]
    block = fan("bad", "p0", cancel_on_error=False)
    await host.start(
        graph(block, put("bad", None, "1 / vars.n"), *behind, wait("p50"), end()),
        variables={"n": 0},
    )
    session = await host.restore(share=(share := Counting()))
    assert (await session.run()).status == "waiting"
    assert share.turns >= len(behind)
