"""The properties can fail: each way of breaking the engine here is caught by the law named."""

import re

import pytest

from stageflow.graph.cost import estimate
from stageflow.metering.budget import Budget, Hold, Ledger
from stageflow.metering.clock import BusyClock
from stageflow.metering.usage import Usage
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.run import Run
from stageflow.runtime.replay.journal import StoredJournal
from stageflow.runtime.replay.records import StoredRun
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.stages.fields import Signature
from stageflow.typesystem import ANY
from tests.properties import laws, proofs, recovery
from tests.properties.search import search
from tests.support.virtual_time import Deadlock

SABOTAGES = []


def sabotage(owner, method, caught_by, experiment=proofs.limits_hold):
    """Register a function that stands in for `owner.method`, and is given the real one first."""

    def register(broken):
        SABOTAGES.append(
            pytest.param(owner, method, broken, caught_by, experiment, id=broken.__name__)
        )

    return register


@sabotage(Hold, "_hold_reservation", laws.ceilings_are_hard)
def reservations_ignore_each_other(hold_reservation, hold):
    hold_reservation(hold)
    accounts = [(each[meter], most) for each in hold.ledgers for meter, most in hold.held.items()]
    return all(account.spent + most <= account.limit for account, most in accounts if most)


@sabotage(Ledger, "__init__", laws.block_budgets_are_hard)
def a_block_has_twice_its_budget(init, ledger, limits, block=None):
    init(ledger, {meter: limit * (2 if block else 1) for meter, limit in limits.items()}, block)


@sabotage(Hold, "take", laws.gauges_are_hard)
def a_stage_takes_no_slot(take, hold):
    obstacle = take(hold)
    hold.budget.running -= obstacle is None
    return obstacle


@sabotage(Budget, "__init__", laws.ceilings_are_hard)
def one_step_too_many(init, budget, *arguments):
    init(budget, *arguments)
    budget.max_steps += 1


@sabotage(Hold, "charge", laws.overshoot_is_what_was_in_flight)
def a_charge_past_the_ceiling_goes_unnoticed(charge, hold, amounts):
    charge(hold, amounts)


@sabotage(Hold, "release_slot", laws.gauges_are_hard)
def a_slot_is_given_back_twice(release_slot, hold):
    hold.budget.running -= hold.has_slot
    release_slot(hold)


@sabotage(Hold, "settle", laws.every_attempt_settles_once)
def a_cancelled_stage_is_free(settle, hold, started):
    return settle(hold, False)


@sabotage(Run, "billed", laws.every_attempt_settles_once)
def an_attempt_is_billed_twice(billed, *arguments):
    billed(*arguments)
    billed(*arguments)


@sabotage(Run, "end", laws.nothing_starts_after_a_stop)
def a_stop_takes_effect_late(end, run, reason, *place):
    if reason == "stopped":
        run.loop.call_later(0.1, end, run, reason)
    else:
        end(run, reason, *place)


@sabotage(Hold, "settle", laws.nothing_outlives_the_run)
def an_unused_hold_is_kept(settle, hold, started):
    return settle(hold, started) if started else None


@sabotage(BusyClock, "wake_at", laws.the_clock_counts_work_alone)
def the_deadline_has_no_timer(wake_at, clock, due):
    if due != clock.deadline:
        wake_at(clock, due)


@sabotage(Frame, "measure", laws.frames_are_sized_exactly, proofs.limits_change_nothing)
def an_inherited_variable_weighs_nothing(measure, frame, name):
    return 0


@sabotage(Fanout, "_fail", laws.same_result, proofs.limits_change_nothing)
def the_last_failure_in_time_wins(fail, fanout, lane, failure):
    fanout._failed_index = 2**62
    fail(fanout, lane, failure)


@sabotage(estimate._Tally, "attempts", laws.the_estimate_contains_the_run)
def the_estimate_forgets_retries(attempts, tally, node):
    return 1


@sabotage(
    StoredRun, "_on_result", recovery.nothing_finished_runs_twice, proofs.a_top_up_finishes_the_run
)
def outcomes_are_forgotten(on_outcome, *arguments):
    pass


@sabotage(
    StoredJournal,
    "settle_lost",
    recovery.only_lost_attempts_cost_more,
    proofs.a_crash_loses_only_what_was_in_flight,
)
async def a_lost_attempt_is_free(settle_lost, journal):
    pass


@sabotage(Usage, "restore", laws.same_bill_and_events, proofs.waiting_changes_nothing)
def resuming_gives_a_fresh_allowance(restore, usage, meters, cost):
    restore(usage, {**meters, "steps": 0}, cost)


@sabotage(Signature, "type_of", laws.stages_keep_to_their_specs)
def some_arguments_go_unchecked(type_of, signature, name):
    return ANY if name in ("label", "rows") else type_of(signature, name)


@sabotage(Signature, "type_of", laws.stages_keep_to_their_specs)
def an_undeclared_output_passes(type_of, signature, name):
    return type_of(signature, name) or ANY


MISTAKES = (TypeError, AttributeError, NameError, LookupError)
"""What a sabotage raises when the engine has changed under it. The run would hide that."""


def install(monkeypatch, owner, method, broken):
    """Gives a list of how each call of `broken` went: `None`, or its mistake."""
    real, calls = getattr(owner, method), []

    def stand_in(*arguments):
        try:
            result = broken(real, *arguments)
        except MISTAKES as mistake:
            calls.append(mistake)
            raise
        calls.append(None)
        return result

    monkeypatch.setattr(owner, method, stand_in)
    return calls


def hunt(monkeypatch, owner, method, broken, law, experiment):
    """Fails unless `law` is broken by what the sabotage means to do, and by nothing else."""
    calls, trials = install(monkeypatch, owner, method, broken), []
    for module, name in ((laws, "ONE_RUN"), (laws, "FORECASTS"), (proofs, "AFTER_A_CUT")):
        monkeypatch.setattr(module, name, [law] if law in getattr(module, name) else [])
    for rival in {laws.same_result, laws.same_bill_and_events} - {law}:
        monkeypatch.setattr(laws, rival.__name__, lambda plain, other: None)

    def recorded(trial):
        trials[:] = [trial]
        experiment(trial)

    with pytest.raises(AssertionError) as caught:
        search(recorded, 3_000, shrink=False, number=0)
    assert set(calls) == {None}, "the sabotage never ran, or it does not fit the engine"
    told = str([(run.ending, [event.payload for event in run.events]) for run in trials[0].runs])
    assert not re.search("TypeError|AttributeError|NameError", told), "the sabotage crashed a run"
    assert law.__name__ in [entry.name for entry in caught.traceback], "another law caught it"


@pytest.mark.parametrize(("owner", "method", "broken", "law", "experiment"), SABOTAGES)
def test_a_broken_engine_is_caught(monkeypatch, owner, method, broken, law, experiment):
    hunt(monkeypatch, owner, method, broken, law, experiment)


def test_a_sabotage_that_only_crashes_proves_nothing(monkeypatch):
    def outdated(fail):
        pass

    with pytest.raises(AssertionError, match="does not fit the engine"):
        hunt(monkeypatch, Fanout, "_fail", outdated, laws.same_result, proofs.limits_change_nothing)


def test_a_deadlock_is_caught(monkeypatch):
    install(monkeypatch, Budget, "serve", lambda serve, budget: None)
    with pytest.raises(Deadlock):
        search(proofs.limits_hold, 3_000, shrink=False, number=0)
