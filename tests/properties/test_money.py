"""Prices and ceilings in money, on generated graphs."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from math import inf

from stageflow import Limits
from tests.properties import laws, proofs
from tests.properties.search import GRAPHS, search
from tests.properties.trace import HOST_METERS

PRICES = ("0", "1", "0.015", "0.000002", "12.5", "0.333333333333333333", "0.000000000000000007")
OWN_METERS = ("steps", "iterations", "seconds")


def draw_prices(tape):
    odds = {"tokens": 85, "calls": 50, "pages": 50, "steps": 35, "iterations": 35, "seconds": 20}
    return {meter: tape.pick(*PRICES) for meter, percent in odds.items() if tape.chance(percent)}


def price_of(units, prices):
    return sum(Fraction(str(units.get(meter, 0))) * Fraction(prices[meter]) for meter in prices)


def draw_limits(trial):
    """A ceiling around what the plain run would have cost, so that it bites at any point."""
    tape, prices = trial.tape, draw_prices(trial.tape)
    share = tape.pick(1, 0.9, 0.7, 0.5, 0.3, 1.2)
    ceiling = float(f"{float(price_of(trial.plain.meters, prices)) * share:.6g}")
    gauges = tape.pick({}, {}, {"concurrency": 3})
    return Limits({"steps": proofs.BACKSTOP, "cost": ceiling}, gauges, prices=prices)


def cost_is_units_times_prices(trace):
    prices = trace.policy.limits.prices
    own = {meter: trace.meters.get(meter, 0) for meter in OWN_METERS}
    by_stages = [attempt.cost for attempt in trace.attempts]
    assert Fraction(trace.cost) == sum(price_of(units, prices) for units in (own, *by_stages))
    assert trace.meters.get("cost", 0) == float(trace.cost)


def cost_keeps_to_its_ceiling(trace):
    limits = trace.policy.limits
    ceiling = Decimal(str(limits.counters["cost"]))
    # A stage that ignores its cancellation goes on using seconds after the stop.
    lingered = any(attempt.lingered for attempt in trace.attempts)
    assert trace.cost <= ceiling + limits.prices.get("seconds", 0) * (2 if lingered else 1)


def the_estimate_contains_the_cost(trace):
    prices = trace.policy.limits.prices
    own = {meter: trace.meters.get(meter, 0) for meter in OWN_METERS}
    reserved = sum(price_of(n, prices) for n in (own, *(a.reserved for a in trace.attempts)))
    least, most, *_ = trace.pipeline.estimate(trace.policy).meters.get("cost", (0, 0))
    assert least <= float(reserved) <= (inf if most is None else most)


def test_cost_is_exact_and_keeps_to_its_ceiling():
    def experiment(trial):
        tape = trial.tape
        meddling = [trial.meddling(*proofs.STOPS)] if tape.chance(15) else []
        setting = trial.setting(draw_limits(trial), stored=tape.chance(30), meddling=meddling)
        trace = trial.play(setting)
        proofs.obey(trace, cost_is_units_times_prices, *laws.ONE_RUN)
        if trace.honest:
            cost_keeps_to_its_ceiling(trace)
        if trace.ending.status == "completed":
            the_estimate_contains_the_cost(trace)

    assert search(experiment, GRAPHS or 250)["ran out of cost"] > 0.2


def test_crashes_lift_no_ceiling_and_the_settlements_add_up_to_the_cost():
    def experiment(trial):
        limits = draw_limits(trial)
        limits = replace(limits, prices={m: p for m, p in limits.prices.items() if m != "seconds"})
        trace = trial.play(trial.setting(limits, stored=True))
        honest = trace.honest
        if len(trace.writes) > 1:
            trace = trial.take_over(trace, 1 + trial.tape.below(len(trace.writes) - 1))
        if honest and trace.honest:
            cost_keeps_to_its_ceiling(trace)
        settled = [entry for write in trace.writes for entry in write.commit.settlements]
        assert all((e.cost is None) == (e.meter not in limits.prices) for e in settled)
        own = {m: n for m, n in trace.meters.items() if m not in HOST_METERS}
        billed = sum(Fraction(entry.cost or 0) for entry in settled)
        assert Fraction(trace.cost) == billed + price_of(own, limits.prices)

    assert search(experiment, GRAPHS or 100)["taken over"] > 0.8
