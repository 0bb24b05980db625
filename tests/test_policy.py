from math import inf, nan

import pytest

from stageflow import Limits, Policy, capabilities, get_stages


def test_none_allows_everything_and_an_empty_set_nothing():
    assert Policy().refusal("map") is None and Policy().refusal("stage", "Any") is None
    assert Policy(node_types=[]).refusal("map") == "node type 'map' is not allowed by the policy"
    assert Policy(stages=set()).refusal("stage", "A") == "stage 'A' is not allowed by the policy"


def test_a_policy_keeps_its_own_read_only_copy():
    stages, counters = {"A"}, {"tokens": 5}
    policy = Policy(stages=stages, limits=Limits(counters=counters))
    stages.add("B")
    counters["tokens"] = 500
    assert not policy.allows_stage("B") and policy.limits.counters == {"tokens": 5}
    with pytest.raises(TypeError):
        policy.limits.counters["tokens"] = 500
    with pytest.raises(AttributeError):
        policy.allow_cycles = True


def test_a_policy_survives_its_dict():
    limits = Limits({"seconds": 1.5, "tokens": 10}, {"depth": 0}, 2, 0.5)
    for policy in (Policy(), Policy({"B", "A"}, {"stage"}, True, limits)):
        copy = Policy.from_dict(policy.to_dict())
        assert copy == policy and hash(copy) == hash(policy)


def test_whole_limits_are_ints_and_an_infinite_one_is_none():
    limits = Limits(counters={"a": 2.0, "b": inf}, max_delay_seconds=inf)
    assert repr(limits.to_dict()["counters"]) == "{'a': 2}" and limits.max_delay_seconds is None


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"counters": {"tokens": -1}}, "counters.tokens must be at least 0"),
        ({"counters": {"tokens": nan}}, "counters.tokens must be at least 0"),
        ({"counters": {"tokens": "5"}}, "counters.tokens must be a number"),
        ({"counters": {"tokens": True}}, "counters.tokens must be a number"),
        ({"counters": {"tokens": None}}, "counters.tokens must be a number"),
        ({"counters": {"depth": 1}}, "'depth' is a gauge"),
        ({"counters": {"peak_depth": 1}}, "belongs to the engine"),
        ({"counters": {1: 1}}, "must be a string"),
        ({"counters": ["tokens"]}, "counters must be a mapping"),
        ({"gauges": {"steps": 1}}, "'steps' is a counter"),
        ({"gauges": {"concurency": 1}}, "unknown gauge 'concurency'"),
        ({"gauges": {"concurrency": 0}}, "at least 1"),
        ({"gauges": {"concurrency": 1.5}}, "whole number"),
        ({"max_retries": -1}, "max_retries must be at least 0"),
        ({"max_delay_seconds": nan}, "max_delay_seconds must be at least 0"),
        ({"counter": {}}, "unknown key 'counter'"),
    ],
)
def test_a_limit_that_would_limit_nothing_is_refused(limits, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Limits.from_dict(limits)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"stages": "LogStage"}, "stages must be a set or a list"),
        ({"stages": [1]}, "stages must hold names"),
        ({"node_types": ["mapp"]}, "unknown node type 'mapp'"),
        ({"allow_cycles": "false"}, "allow_cycles must be true or false"),
        ({"limits": 5}, "limits must be a mapping"),
        ({"stage": []}, "unknown key 'stage'"),
    ],
)
def test_a_malformed_plan_is_refused(policy, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Policy.from_dict(policy)


def test_capabilities_are_narrowed_by_the_policy():
    everything = capabilities()
    assert (len(everything["node_types"]), everything["stages"]) == (12, len(get_stages()))
    assert (everything["locales"], everything["cycles"]) == (["en", "ru"], False)
    narrowed = capabilities(Policy({"LogStage", "NoSuchStage"}, {"stage", "entry"}, True))
    assert narrowed == {**everything, "node_types": ["entry", "stage"], "stages": 1, "cycles": True}
