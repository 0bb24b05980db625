from datetime import date, time
from decimal import Decimal
from ipaddress import ip_address, ip_interface, ip_network
from random import Random
from uuid import UUID

import msgspec
import pytest

from stageflow.values import (
    FrozenList,
    GrownList,
    Sizer,
    footprint,
    freeze,
    grow,
    json_size,
    thaw,
    to_json,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("1.50"), "1.50"),
        (date(2030, 1, 31), "2030-01-31"),
        (time(9, 30), "09:30:00"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (ip_address("::1"), "::1"),
        (ip_interface("10.0.0.1/8"), "10.0.0.1/8"),
        (ip_network("10.0.0.0/8"), "10.0.0.0/8"),
        (memoryview(b"abc"), "YWJj"),
        (object(), "<object>"),
    ],
)
def test_the_values_of_a_database_row_show_as_their_usual_text(value, text):
    row = freeze([value])
    assert to_json(row) == [text]
    assert json_size(row) == len(text) + 4


def test_a_footprint_counts_a_shared_value_each_time_without_expanding_it():
    value = freeze(["é" * 100, {"key": "a" * 100}])
    assert footprint(value) == (200 + 2 * 40) + 400 + (200 + 2 * 40 + 3 + 100)
    for _ in range(60):
        value = freeze([value, value])
    assert footprint(value) > 2**60 * 1000


def test_a_footprint_cut_short_is_not_remembered():
    value = freeze([["a" * 100] * 10] * 2)
    assert 1000 < footprint(value, 1000) < footprint(value) == 280 + 2 * 1600


def test_every_version_of_a_grown_list_stays_what_it_was():
    dice = Random(0)
    versions = [(freeze([]), [])]
    for turn in range(1500):
        held, plain = versions[-1] if dice.random() < 0.97 else dice.choice(versions)
        added = [[turn]] if turn % 97 == 0 else [f"é{turn}"] * dice.choice([0, 1, 1, 1, 70])
        versions.append((grow(held, freeze(added)), plain + added))
        if dice.random() < 0.05:
            dice.choice([freeze, json_size, footprint])(dice.choice(versions[-3:])[0])
    assert {type(held) for held, _ in versions} == {FrozenList, GrownList}
    for held, plain in dice.sample(versions, 100):
        if type(held) is GrownList:
            start = dice.randrange(len(plain) + 1)
            assert held.since(start) == plain[start:]
        fresh = freeze(plain)
        assert (len(held), held.depth) == (len(plain), fresh.depth)
        assert json_size(held) == len(msgspec.json.encode(plain))
        assert footprint(held) == footprint(fresh)
        assert type(freeze(held)) is FrozenList
        assert freeze(held) == thaw(held) == to_json(held) == plain


def test_a_text_that_begins_with_a_known_one_has_its_own_size():
    sizer, text = Sizer(None), "é\n" * 2000
    for added in ("", 'a "quote"', "\ud83d", "\ude00", "\0" * 3000):
        text += added
        assert json_size(text, sizer=sizer) == json_size(text)
        assert json_size("x" + text, sizer=sizer) == json_size(text) + 1
