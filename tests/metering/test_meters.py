from decimal import Decimal
from math import inf, nan

import pytest

from stageflow import StageContractError, cel
from stageflow.metering.clock import BusyClock
from stageflow.metering.meters import check_amount


@pytest.mark.parametrize(
    ("given", "kept"), [(0, 0), (3.0, 3), (-0.0, 0), (0.25, 0.25), (cel.UInt(7), 7)]
)
def test_an_amount_is_a_plain_number_and_an_int_if_whole(given, kept):
    amount = check_amount("tokens", given)
    assert (amount, type(amount)) == (kept, type(kept))


@pytest.mark.parametrize(
    "amount",
    [
        -1,
        -0.5,
        nan,
        inf,
        1e308,
        True,
        "12",
        None,
        [1],
        Decimal(1),
        pytest.param(10**5000, id="big"),
    ],
)
def test_anything_else_is_refused(amount):
    with pytest.raises(StageContractError, match="an amount of 'tokens'"):
        check_amount("tokens", amount)


@pytest.mark.parametrize("meter", ["steps", "seconds", "frame_bytes", "peak_depth", "stage"])
def test_the_engines_names_cannot_be_spent(meter):
    with pytest.raises(StageContractError, match="belongs to the engine"):
        check_amount(meter, 1)


def test_billed_seconds_never_go_back():
    clock = BusyClock(inf, print, lambda: 0)
    for restored in (n / 1e6 for n in range(2_000)):
        clock.banked = restored
        assert clock.whole_microseconds == restored
    clock.banked -= 0.00002  # as when a neighbour's stall is noted a moment after a reading
    assert clock.whole_microseconds == restored
