"""A price is fixed when the unit is spent."""

from decimal import Decimal

import pytest

from stageflow import Limits, Policy, register_stage
from tests.durable.kit import Free, each, end, job, wait
from tests.support.graphs import graph


@register_stage("DurableModel")
class Model(Free):
    """reserve: {tokens: 10, fast_input_tokens: 10, fast_cached_tokens: 10}"""


def priced(**prices):
    return Policy(limits=Limits(prices=prices))


@pytest.mark.parametrize("passes", [1, 60], ids=["walked again", "from a checkpoint"])
async def test_a_change_of_price_leaves_what_a_waiting_run_has_spent(host, passes):
    document = graph(
        each(str([0] * passes), "a", "a", "ask", "sequential"),
        job("a"),
        wait("ask", "b"),
        job("b", "end"),
        end(),
    )
    old = priced(tokens="0.100000000000000001", steps="0.01", seconds="0.003")
    waiting = await host.start(document, old)
    seconds = Decimal(str(waiting.meters["seconds"]))
    spent = passes * Decimal("0.700000000000000007") + (passes + 2 + seconds * 3 / 10) / 100
    assert waiting.cost == spent
    assert (await host.restore()).cost == spent
    result = await host.reply(policy=priced(tokens="2", steps="1"))
    assert result.cost == spent + 14 + 2


async def test_an_attempt_that_a_crash_cut_off_costs_what_was_held_for_it(host):
    await host.crash(graph(job("a")), ["a"], priced(tokens="0.1"))
    result = await host.resume(priced(tokens="5"), takeover=True)
    assert result.cost == 1 + 35
    assert [event.payload["cost"] for event in host.seen("stage_charged")][-2:] == [1, 35]


async def test_a_call_to_a_model_that_a_crash_cut_off_pays_for_its_input_once(host):
    await host.crash(graph(job("a", stage="DurableModel")), ["a"], priced(fast_input_tokens="1"))
    session = await host.restore(takeover=True)
    session.stop()
    result = await session.run()
    assert (result.cost, "fast_cached_tokens" in result.meters) == (10, False)
