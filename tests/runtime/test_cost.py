"""Prices turn units into one more meter."""

import asyncio
import decimal
from decimal import Decimal

import pytest

from stageflow import Limits, Pipeline, Policy, check, register_stage
from stageflow.exceptions import StageContractError
from tests.runtime.kit import Script, each, end, guard, nap, payloads, put, run, script, stage
from tests.support.graphs import graph, node


@register_stage("RtMixed")
class Mixed(Script):
    """reserve: {pages: 2, cost: 0.1}"""


def priced(prices, **counters):
    return Policy(limits=Limits(counters, prices=prices))


def charge(**meters):
    return lambda stage: stage.charge(**meters)


def test_a_settlement_bills_the_price_of_its_units():
    policy = priced({"tokens": "0.000002", "pages": "0.015"})
    result = run(graph(script("a", hold=900)), policy, a=charge(tokens=700, pages=3, calls=1))
    assert (result.cost, result.meters["cost"]) == (Decimal("0.0464"), 0.0464)
    assert result.to_dict()["cost"] == "0.0464"
    assert payloads(result, "stage_charged")[0]["cost"] == 0.0464


def test_with_no_prices_there_is_no_cost():
    result = run(graph(script("a", hold=9)), a=charge(tokens=7))
    assert result.cost == 0
    assert "cost" not in {*result.meters, *result.to_dict(), *Limits().to_dict()}


def test_a_stage_whose_price_does_not_fit_never_starts():
    document = graph(script("a", "b", hold=3), script("b", hold=3))
    result = run(document, priced({"tokens": "0.1"}, cost="0.50"), a=nap(0), b=pytest.fail)
    stop = {"status": "budget_exceeded", "meter": "cost", "limit": 0.5, "spent": 0.6}
    assert (result.result, result.cost) == (stop, Decimal("0.3"))


def test_sums_are_exact_whatever_the_hosts_decimal_context():
    document = graph(each("each", "a"), script("a", hold=10**9 + 1))
    with decimal.localcontext(prec=3):
        policy = priced({"tokens": "1000.000000000000000001"})
        result = run(document, policy, xs=[0] * 3, a=nap(0))
    assert result.cost == Decimal("3000000003000.000000003000000003")


@pytest.mark.parametrize(
    ("charged", "cost"),
    [
        ({}, "1.1"),
        ({"pages": 1}, "0.6"),
        ({"cost": 0.07}, "1.07"),
        ({"cost": "0.000000000000000001", "pages": 0.1}, "0.050000000000000001"),
        ({"cost": Decimal(2), "pages": 0}, "2"),
    ],
)
def test_a_stages_own_cost_adds_to_that_of_its_units(charged, cost):
    result = run(graph(script("a", name="RtMixed")), priced({"pages": "0.5"}), a=charge(**charged))
    assert result.cost == Decimal(cost)


@pytest.mark.parametrize("amount", ["-1", "cheap", Decimal("NaN"), -0.5])
def test_a_bad_charge_of_cost_is_the_stages_error(amount):
    with pytest.raises(StageContractError, match="cost"):
        run(graph(script("a")), a=charge(cost=amount))


def test_what_remains_of_a_meter_is_what_can_be_paid_for():
    def ask(stage):
        return [stage.remaining(meter) for meter in ("pages", "cost", "tokens")]

    document = graph(script("a", "end", "left", name="RtMixed"), end("left"))
    result = run(document, priced({"pages": "0.5"}, cost="3"), a=ask)
    assert result.artifacts["left"] == [5, 2, None]


def test_a_block_budget_in_money_ends_only_its_block():
    document = graph(
        guard("try", "each", "caught", budget={"cost": "0.05"}),
        each("each", "a", mode="sequential"),
        script("a", hold=2),
        end(id="caught", caught=True),
    )
    policy = priced({"tokens": "0.01"})
    result = run(document, policy, xs=[0] * 9, a=nap(0))
    assert (result.result, result.cost) == ({"caught": True}, Decimal("0.04"))
    assert Pipeline.from_dict(document).estimate(policy).meters["cost"].at_most == 0.05


def test_steps_and_iterations_are_paid_as_they_are_taken():
    document = graph(each("each", "a"), put("a", "x", "1"))
    prices = {"steps": "0.01", "iterations": "0.1"}
    assert run(document, priced(prices), xs=[0] * 5).cost == Decimal("0.56")
    assert run(document, priced(prices, cost="0.50"), xs=[0] * 5).cost == Decimal("0.01")
    stopped = run(document, priced(prices, cost="0.535"), xs=[0] * 5)
    assert (stopped.cost, stopped.result["spent"]) == (Decimal("0.53"), 0.54)


def test_a_step_waits_for_money_that_is_only_held():
    async def thrifty(stage):
        await asyncio.sleep(1)
        stage.charge(tokens=1)

    document = graph(
        node("fan", "parallel", branches=["a", "b"]),
        script("a", hold=7),
        script("b", "c"),
        script("c"),
    )
    policy = priced({"steps": "1", "tokens": "1"}, cost="10")
    result = run(document, policy, a=thrifty, b=nap(0.1), c=nap(0))
    assert (result.status, result.cost) == ("completed", 5)


def test_seconds_pass_a_ceiling_by_less_than_a_second():
    policy = priced({"seconds": "0.01", "tokens": "0.01"}, cost="0.10")
    result = run(graph(script("a", hold=4)), policy, a=nap(25))
    assert result.result["meter"] == "cost"
    assert Decimal("0.10") < result.cost <= Decimal("0.11")
    assert result.cost == (Decimal(str(result.meters["seconds"])) + 4) / 100


def test_cached_tokens_cost_as_input_unless_priced():
    spend, prices = charge(fast_cached_tokens=10), {"fast_input_tokens": "0.2"}
    assert run(graph(script("a")), priced(prices), a=spend).cost == 2
    assert run(graph(script("a")), priced(prices | {"fast_cached_tokens": "0"}), a=spend).cost == 0


def test_the_estimate_is_in_money_too():
    document = graph(
        each("each", "a", "b", items="[1, 2, 3]"),
        script("a", hold=100),
        script("b", name="RtMixed"),
    )
    prices = {"tokens": "0.001", "pages": "0.5", "steps": "0.01", "seconds": "0.1"}
    estimate = Pipeline.from_dict(document).estimate(priced(prices, seconds=10))
    assert estimate.meters["cost"][:2] == (1.45, 2.45)
    assert [each.reserve["cost"] for each in estimate.nodes] == [0.1, 1.1]
    warnings = [problem.message for problem in check(document, priced(prices, cost="1.20"))]
    assert any("needs 1.45 cost" in warning for warning in warnings)


def test_the_estimate_has_no_bound_where_the_data_decides_a_priced_meter():
    pipeline = Pipeline.from_dict(graph(stage("a", "RtIdle", vars={"hold": "n"})))
    assert pipeline.estimate(priced({"tokens": "1"})).meters["cost"].at_most is None
    assert pipeline.estimate(priced({"tokens": "0"})).meters["cost"].at_most == 0


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"prices": {"pages": 0.1}}, "prices.pages: expected a decimal in quotes"),
        ({"prices": {"pages": True}}, "expected a decimal"),
        ({"prices": {"pages": "NaN"}}, "expected a decimal"),
        ({"prices": {"pages": Decimal("Infinity")}}, "expected a decimal"),
        ({"prices": {"pages": "1e999999999"}}, "expected a decimal"),
        ({"prices": {"pages": "-0.1"}}, "must not be negative"),
        ({"prices": {"pages": "0." + "0" * 18 + "1"}}, "at most 18 decimal places"),
        ({"prices": {"pages": Decimal("1e-999999")}}, "at most 18 decimal places"),
        ({"prices": {"pages": "9" * 5000}}, "at most 15 digits"),
        ({"prices": {"cost": "1"}}, "money already"),
        ({"prices": {"depth": "1"}}, "only a counter"),
        ({"counters": {"cost": "-1"}}, "counters.cost: must not be negative"),
        ({"counters": {"cost": "1.000000000000000001"}}, "15 significant digits"),
    ],
)
def test_bad_money_is_refused(limits, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Limits(**limits)


def test_priced_limits_survive_json():
    limits = Limits({"cost": "0.50"}, prices={"tokens": Decimal("2e-9"), "pages": "10.0"})
    assert limits.to_dict()["prices"] == {"tokens": "0.000000002", "pages": "10"}
    assert Limits.from_dict(limits.to_dict()) == limits
