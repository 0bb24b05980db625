"""Slips that come from other languages, and documents too large to explain in full."""

import pytest

from stageflow import check
from stageflow.graph import reader


def setting(**arguments):
    node = {"id": "a", "type": "stage", "stage": "SetValueStage", "arguments": arguments}
    return {"entry": "a", "nodes": [node], "variables": {"x": "string"}}


@pytest.mark.parametrize(
    ("arguments", "code", "hint"),
    [
        ({"const": {"value.$": "len(vars.x)"}}, "unknown_function", "did you mean 'size'?"),
        (
            {"const": {"value.$": "vars.x.lower()"}},
            "unknown_function",
            "did you mean 'lowerAscii'?",
        ),
        ({"const": {"value.$": "max(1, 2)"}}, "unknown_function", "did you mean 'math.greatest'?"),
        ({"vars": {"value": "vars.x"}}, "invalid_name", "write 'x': only an expression needs"),
        ({"const": {"value": [{"n.$": "size(vars.x)"}]}}, "placeholder", "build the whole value"),
    ],
)
def test_the_hint_says_how_it_is_written_here(arguments, code, hint):
    (problem,) = check(setting(**arguments))
    assert problem.code == code and problem.hint.startswith(hint)


def test_types_past_the_ceiling_are_refused_before_they_are_read():
    document = {**setting(), "types": {"Wide": {"field": "int |" * 200_001}}}
    assert [problem.code for problem in check(document)] == ["too_large"]


def test_a_fault_past_what_is_explained_is_still_told(monkeypatch):
    monkeypatch.setattr(reader, "MAX_EXPLAINED", 50)
    node = {"id": "a", "type": "terminal", "artifacts": ["x"] * 100 + [1]}
    (problem,) = check({"entry": "a", "nodes": [node]})
    assert "nodes[0].artifacts[100]" in problem.message
