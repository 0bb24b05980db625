"""Durable runs, on the same generated graphs."""

from tests.properties import proofs
from tests.properties.search import GRAPHS, search


def test_a_run_restored_at_every_wait_equals_the_run_in_memory():
    shares = search(proofs.waiting_changes_nothing, GRAPHS or 250)
    assert shares["suspended at a wait"] > 0.15


def test_a_run_that_is_topped_up_finishes_like_the_unlimited_one():
    shares = search(proofs.a_top_up_finishes_the_run, GRAPHS or 250)
    assert shares["topped up"] > 0.3


def test_a_failed_run_that_is_retried_does_only_what_is_left():
    shares = search(proofs.a_retry_does_only_what_is_left, GRAPHS or 250)
    assert shares["completed after a retry"] > 0.05


def test_a_crash_at_any_write_loses_only_what_was_in_flight():
    shares = search(proofs.a_crash_loses_only_what_was_in_flight, GRAPHS or 60)
    assert shares["taken over"] > 0.8
    assert shares["a stage was not repeatable"] > 0.05


def test_crashes_in_a_row_do_not_lift_the_ceiling():
    shares = search(proofs.crashes_do_not_lift_the_ceiling, GRAPHS or 120)
    assert shares["ran out of tokens"] > 0.1
