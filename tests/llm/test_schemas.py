"""Asking for JSON, and holding a reply to the whole of a tenant's schema."""

import json

import pytest

from stageflow import StageContractError
from stageflow.llm import LlmBadOutput
from tests.support.model_server import HELLO, answer, ask, model_server

TOPIC = {"type": "string", "enum": ["a", "b"]}
CLOSED = {
    "type": "object",
    "properties": {"topic": TOPIC},
    "required": ["topic"],
    "additionalProperties": False,
}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def ask_for(schema, reply, reason="stop", **options):
    arguments = {**HELLO, "max_tokens": 100_000, "schema": schema}
    return ask(answer(reply, reason=reason), arguments, **options)


def test_by_default_the_schema_is_in_the_prompt_where_any_provider_shows_it():
    result, [request] = ask(answer('{"topic": "a"}'), {**HELLO, "system": "Sort", "schema": CLOSED})
    assert result.outputs["data"] == {"topic": "a"} and "response_format" not in request
    system = request["messages"][0]["content"]
    assert system.startswith("Sort\n\n") and json.loads(system.splitlines()[-1]) == CLOSED


def test_json_mode_is_added_to_the_prompt_for_an_object():
    settings = {"schema_mode": "json_object"}
    _, [request] = ask_for(CLOSED, '{"topic": "a"}', settings=settings)
    assert request["response_format"] == {"type": "json_object"}
    assert "JSON" in request["messages"][0]["content"]
    assert "response_format" not in ask_for(TOPIC, '"a"', settings=settings)[1][0]


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (CLOSED, True),
        ({**CLOSED, "properties": {"topic": {"$ref": "#/$defs/t"}}, "$defs": {"t": TOPIC}}, True),
        ({**CLOSED, "required": []}, False),
        ({**CLOSED, "additionalProperties": True}, False),
        ({**CLOSED, "properties": {"topic": {"not": {"type": "null"}}}}, False),
    ],
)
def test_a_schema_sent_apart_is_strict_where_a_provider_would_take_that(schema, strict):
    _, [request] = ask_for(schema, '{"topic": "a"}', settings={"schema_mode": "json_schema"})
    named = {"name": "output", "schema": schema, "strict": strict}
    assert request["response_format"] == {"type": "json_schema", "json_schema": named}
    assert [message["role"] for message in request["messages"]] == ["user"]


@pytest.mark.parametrize(
    "reply", ["```json\n%s\n```", "Here it is:\n```\n%s\n```\nEnjoy", "<think>{}</think>\n%s"]
)
def test_json_in_a_fence_or_after_reasoning_is_read(reply):
    assert ask_for(CLOSED, reply % '{"topic": "a"}')[0].outputs["data"] == {"topic": "a"}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (CLOSED, {"topic": "a"}, {"topic": "a", "x": 1}),
        ({"items": {"$ref": "#/$defs/t"}, "$defs": {"t": TOPIC}}, ["a"], ["c"]),
        ({"items": {"$ref": "#/definitions/t"}, "definitions": {"t": TOPIC}}, ["a"], ["c"]),
        ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
        ({"anyOf": [{"type": "null"}, {"minimum": 3}]}, 3, 2),
        ({"pattern": r"^T-\d+\u00e9$"}, "T-1é", "T-é"),
        ({"patternProperties": {"^x": TOPIC}, "additionalProperties": False}, {"x": "a"}, {"y": 1}),
        ({"patternProperties": {"^x": TOPIC}}, {"y": "c"}, {"x": "c"}),
        ({"additionalProperties": TOPIC}, {"x": "a"}, {"x": "c"}),
        (
            {"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False},
            {"a": 1},
            {"b": 1},
        ),
        ({"uniqueItems": True}, [1, True, {"a": 1}], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"$schema": DRAFT_7, "items": [TOPIC], "additionalItems": False}, ["a"], ["a", "a"]),
    ],
)
def test_the_whole_schema_binds(schema, good, bad):
    assert ask_for(schema, json.dumps(good))[0].outputs["data"] == good
    result, _ = ask_for(schema, json.dumps(bad), raises=LlmBadOutput)
    assert "does not fit the schema" in str(result.error)


@pytest.mark.parametrize(
    ("reply", "reason", "message"),
    [
        ("Sure!", "stop", "not JSON"),
        ('{"topic": NaN}', "stop", "not JSON"),
        pytest.param("[" * 5000 + "]" * 5000, "stop", "not JSON", id="deep"),
        ("{}", "stop", "data: 'topic' is a required property"),
        ('{"topic": "c"}', "stop", "data.topic: 'c' is not one of ['a', 'b']"),
        ('{"topic"', "length", "within max_tokens"),
    ],
)
def test_a_reply_that_cannot_be_used_is_still_paid_for(reply, reason, message):
    result, _ = ask_for(CLOSED, reply, reason, raises=LlmBadOutput)
    assert message in str(result.error) and result.meters["tokens"] == 42


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
BACKTRACKING = "^(a+)+$"
ALMOST = "a" * 80 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"$ref": "#/$defs/d0", "$defs": {**DOUBLING, "d60": {}}}, 1),
        ({"$ref": "#"}, 1),
        ({"pattern": BACKTRACKING}, ALMOST),
        ({"items": {"$schema": DRAFT_7, "pattern": BACKTRACKING}}, [ALMOST]),
        ({"patternProperties": {BACKTRACKING: {}}, "additionalProperties": False}, {ALMOST: 1}),
        ({"uniqueItems": True}, [{"n": n % 30_000} for n in range(30_001)]),
        ({"anyOf": [False] * 500}, ["word"] * 50_000),
        ({"prefixItems": [{}], "unevaluatedItems": {}}, [0] * 90_000),
    ],
    ids=lambda value: "",
)
def test_no_schema_makes_a_check_run_on(schema, value):
    result, _ = ask_for(schema, json.dumps(value), raises=LlmBadOutput)
    assert len(str(result.error)) < 500


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": 3}, "schema.properties: 3 is not of type 'object'"),
        ({"$ref": "#/$defs/absent"}, "leads nowhere"),
        ({"$ref": "#/const", "const": {"pattern": BACKTRACKING}}, "other than a subschema"),
        ({"pattern": "(?=a)"}, "RE2"),
        ({"unevaluatedProperties": False, "patternProperties": {"a": {}}}, "both"),
        ({"description": "x" * 100_000}, "over 100000 characters"),
    ],
)
def test_a_schema_that_cannot_be_checked_is_refused_before_the_call(schema, message):
    result, requests = ask_for(schema, "1", raises=StageContractError)
    assert message in str(result.error) and not requests and not any(result.meters.values())


def test_no_reference_is_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with model_server(answer("a")) as elsewhere:
        for address in (elsewhere.url, file.as_uri()):
            result, _ = ask_for({"$ref": address}, "1", raises=StageContractError)
            assert "none is fetched" in str(result.error)
    assert elsewhere.connections == 0
