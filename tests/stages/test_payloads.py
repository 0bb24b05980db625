from typing import Any, Literal, Optional

import pytest

from stageflow.stages.payloads import mismatch, schema_to_json

ORDER = {"id": str, "lines": [{"qty": int}], "note": str | None}


@pytest.mark.parametrize(
    ("schema", "payload", "problem"),
    [
        (None, object(), None),
        (ORDER, {"id": "a", "lines": [], "extra": 1}, None),
        (ORDER, None, "payload: expected dict, got null"),
        (ORDER, {"lines": []}, "payload: missing field 'id'"),
        (
            ORDER,
            {"id": "", "lines": [{"qty": True}]},
            "payload.lines[0].qty: expected int, got bool",
        ),
        (ORDER, {"id": "", "lines": [], "note": 1}, "payload.note: expected str | None, got int"),
        (float, 1, None),
        (int, 1.5, "payload: expected int, got float"),
        (list[str], "ab", "payload: expected list[str], got str"),
        (Optional[list[str]], [1], "payload[0]: expected str, got int"),  # noqa: UP045
        (list[str] | list[int], [1], None),
        (dict[str, int], {"a": "b"}, "payload.a: expected int, got str"),
        (dict[str, int], {1: 1}, "payload: the key 1: expected str, got int"),
        (Literal["yes", 1], True, "payload: expected one of 'yes', 1, got true"),
        ({"a": Any, "b": object}, {"a": None, "b": []}, None),
    ],
)
def test_a_payload_is_checked_against_its_schema(schema, payload, problem):
    assert mismatch(schema, payload) == problem


def test_a_schema_is_shown_as_json():
    assert schema_to_json({**ORDER, "by": dict[str, Any]}) == {
        "id": "str",
        "lines": [{"qty": "int"}],
        "note": "str | None",
        "by": {"key": "str", "value": "any"},
    }
