"""A host's stage that reserves the same amount of a model's input and of its cached input."""

import asyncio

import pytest

from stageflow import BaseStage, Limits
from stageflow.testing import run_stage

PRICES = {"my_input_tokens": "1"}


class Both(BaseStage):
    """
    arguments: {charges: any}
    outputs: {remaining: any}
    reserve: {my_input_tokens: 100, my_cached_tokens: 100}
    """

    async def run(self):
        self.charge(**self.arguments["charges"])
        self.set_outputs({"remaining": self.remaining("cost")})


class Either(Both):
    """
    arguments: {charges: any}
    outputs: {remaining: any}
    reserve: {tokens: 100, my_input_tokens: 100, my_cached_tokens: 100}
    """


def run(stage, ceiling, **charges):
    limits = Limits({"cost": ceiling}, prices=PRICES)
    return asyncio.run(run_stage(stage, {"charges": charges}, limits=limits))


@pytest.mark.parametrize("charges", [{}, {"my_input_tokens": 100, "my_cached_tokens": 100}])
def test_one_that_may_spend_both_holds_and_pays_for_both(charges):
    refused = run(Both, 199, **charges)
    assert (refused.status, refused.meters.get("cost", 0)) == ("budget_exceeded", 0)
    assert run(Both, 200, **charges).meters["cost"] == 200


@pytest.mark.parametrize("charges", [{}, {"my_cached_tokens": 30}, {"my_cached_tokens": 100}])
def test_one_whose_tokens_allow_for_only_one_pays_no_more_than_it_held(charges):
    result = run(Either, 100, **charges)
    assert (result.status, result.meters["cost"]) == ("completed", 100)


def test_a_charge_that_it_had_held_leaves_the_rest_of_the_money_alone():
    assert run(Either, 150, my_input_tokens=30).outputs["remaining"] == 50
