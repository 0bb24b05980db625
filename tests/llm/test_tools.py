"""Conversations and tools: what a graph may send, and whatever a model may send back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter

from stageflow import Limits, StageContractError
from stageflow.llm import LlmBadOutput, LlmError
from tests.support.model_server import DONE, HANG, answer, ask, delta, event, finish, text, usage

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "Now", "parameters": CITY}},
    {"type": "function", "function": {"name": "time"}},
]
ASK = {"prompt": "Go", "tools": TOOLS, "max_tokens": 2000}
USER = {"role": "user", "content": "Hi"}


def fragment(index=None, id=None, name=None, arguments=None, **more):
    function = {k: v for k, v in {"name": name, "arguments": arguments}.items() if v is not None}
    fields = {"index": index, "id": id, "function": function, **more}
    return delta(tool_calls=[{k: v for k, v in fields.items() if v is not None}])


def turn(*chunks, reason="tool_calls", arguments=ASK, **options):
    return ask([*chunks, finish(reason), usage(30, 12), DONE], arguments, **options)[0]


def calls(result):
    return [(call["name"], call["arguments"]) for call in result.outputs["tool_calls"]]


def follow_up(result):
    """The request of the next turn, held to the types that OpenAI publishes."""
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "ok"}
        for call in result.outputs["tool_calls"]
    ]
    messages = [USER, result.outputs["message"], *results]
    _, [request] = ask(answer("Done"), {"messages": messages, "tools": TOOLS})
    assert request["messages"] == messages
    return request


def test_a_turn_goes_out_and_comes_back_in_the_shapes_that_openai_publishes():
    def chunk(**piece):
        choice = {"index": 0, "delta": {"tool_calls": [{"index": 0, **piece}]}}
        body = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
        return event(ChatCompletionChunk(**body, choices=[choice]).model_dump())

    result = turn(
        text("Looking"),
        chunk(id="call_a", type="function", function={"name": "weather", "arguments": ""}),
        chunk(function={"arguments": '{"city": '}),
        chunk(function={"arguments": '"Oslo"}'}),
    )
    assert (result.outputs["finish_reason"], result.meters["tokens"]) == ("tool_calls", 42)
    assert result.outputs["tool_calls"] == [
        {"id": "call_a", "name": "weather", "arguments": {"city": "Oslo"}, "error": None}
    ]
    assert result.payloads("text") == [{"stream": True, "text": "Looking"}]
    request = follow_up(result)
    published = TypeAdapter(CompletionCreateParamsStreaming)
    # Its lists are checked as they are read, and unknown keys are dropped.
    assert json.loads(json.dumps(published.validate_python(request), default=list)) == request
    assert request["tools"] == TOOLS


A, B = '{"city": "A"}', '{"city": "B"}'
SPLITS = {
    "interleaved": [
        (0, "a", "weather", A[:4]),
        (1, "b", "weather", B[:6]),
        (0, None, None, A[4:]),
        (1, None, None, B[6:]),
    ],
    "no index": [
        (None, "a", "weather", A[:4]),
        (None, None, None, A[4:]),
        (None, "b", "weather", B),
    ],
    "no index, interleaved": [
        (None, "a", "weather", A[:4]),
        (None, "b", "weather", B),
        (None, "a", None, A[4:]),
    ],
    "one index for all": [(0, "a", "weather", A), (0, "b", "weather", B)],
    "no ids": [(0, None, "weather", A), (1, "", "weather", B)],
    "neither": [(None, None, "weather", A), (None, None, "weather", ""), (None, None, None, B)],
    "one id for all": [(0, "a", "weather", A), (1, "a", "weather", B)],
    "one id and one index": [(0, "a", "weather", A), (0, "a", "weather", B)],
    "repeated header": [
        (0, "a", "weather", A[:4]),
        (0, "a", "weather", A[4:]),
        (0, "a", "weather", ""),
        (1, "b", "weather", B),
    ],
    "split name": [(0, "a", "wea", ""), (0, None, "ther", A), (10**30, "b", "weather", B)],
    "parsed": [(0, 7, "weather", {"city": "A"}), (1, "\n" * 9, "weather", {"city": "B"})],
}


@pytest.mark.parametrize("split", SPLITS)
def test_calls_are_put_together_however_they_are_split(split):
    result = turn(*(fragment(*piece) for piece in SPLITS[split]), reason="stop")
    assert calls(result) == [("weather", {"city": "A"}), ("weather", {"city": "B"})]
    assert len({call["id"] for call in result.outputs["tool_calls"]}) == 2
    assert result.outputs["finish_reason"] == "tool_calls"
    follow_up(result)


def test_an_id_from_an_earlier_turn_is_replaced():
    messages = [USER]
    for _ in range(3):
        result = turn(fragment(0, "call_0", "time"), arguments={**ASK, "messages": messages})
        messages.append(result.outputs["message"])
    assert len({message["tool_calls"][0]["id"] for message in messages[1:]}) == 3


@pytest.mark.parametrize(
    ("name", "arguments", "reason", "error"),
    [
        ("weather", '{"city": ', "tool_calls", "not JSON"),
        ("weather", '{"n": NaN}', "tool_calls", "not JSON"),
        pytest.param("weather", '{"n":' * 300 + "1" + "}" * 300, "stop", "not JSON", id="deep"),
        ("weather", '["Oslo"]', "tool_calls", "not an object"),
        ("weather", "", "length", "cut short"),
        ("erase", "{}", "tool_calls", "no tool 'erase'"),
        ("a b\n" * 200, "{}", "tool_calls", "no tool"),
        (None, "{}", "tool_calls", "no tool"),
    ],
)
def test_a_call_that_cannot_be_made_says_why_and_spoils_no_other(name, arguments, reason, error):
    result = turn(fragment(0, "a", "time", "{}"), fragment(1, "b", name, arguments), reason=reason)
    good, bad = result.outputs["tool_calls"]
    assert (good["arguments"], good["error"], bad["arguments"]) == ({}, None, None)
    assert error in bad["error"]
    assert follow_up(result)["messages"][1]["tool_calls"][1]["function"]["arguments"] == "{}"


def test_arguments_without_end_are_cut_at_the_reservation():
    script = [fragment(0, "a", "weather", '{"city": "'), *[fragment(0, arguments="x" * 999)] * 99]
    result, _ = ask([*script, HANG], ASK)
    assert (calls(result), result.outputs["finish_reason"]) == ([("weather", None)], "length")
    assert result.meters["tokens"] == result.reserved["tokens"]


def test_a_hundred_calls_are_given_and_a_thousand_are_an_error():
    many = [fragment(n, "same", "time", "{}") for n in range(1000)]
    assert len({call["id"] for call in turn(*many[:100]).outputs["tool_calls"]}) == 100
    result = turn(*many, raises=LlmBadOutput)
    assert "more than 128" in str(result.error) and result.meters["tokens"] == 42


@pytest.mark.parametrize("arguments", [{"prompt": "Go"}, {**ASK, "tool_choice": "none"}])
def test_no_call_is_given_where_none_was_allowed(arguments):
    result = turn(text("Hi"), fragment(0, "a", "time", "{}"), arguments=arguments)
    assert (calls(result), result.outputs["finish_reason"]) == ([], "stop")


def test_text_in_place_of_a_required_call_is_an_error():
    result = turn(text("Hi"), arguments={**ASK, "tool_choice": "required"}, raises=LlmBadOutput)
    assert "called no tool" in str(result.error)


def test_a_schema_binds_the_answer_and_not_the_turns_before_it():
    result = turn(fragment(0, "a", "time"), arguments={**ASK, "schema": CITY})
    assert (calls(result), result.outputs["data"]) == ([("time", {})], None)


def test_what_a_provider_needs_back_stays_in_the_message():
    signature = {"google": {"thought_signature": "c2ln"}}
    extra = fragment(extra_content={"google": {**signature["google"], "other": 1}})
    result = turn(delta(reasoning_content="hm"), fragment(None, "a", "time", "{}"), extra)
    message = follow_up(result)["messages"][1]
    assert message["reasoning_content"] == "hm"
    assert message["tool_calls"][0]["extra_content"] == signature


JUNK = st.sampled_from(
    [None, "", 0, 1, -1, True, "a", "time", "{", "}", "{}", "\ud83d", [], {"a": 1}]
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(JUNK, JUNK, st.sampled_from(["time", None]) | JUNK, JUNK), max_size=6))
def test_any_fragments_give_a_model_error_or_a_message_that_can_be_sent_back(pieces):
    chunks = [text("Hm"), *(fragment(*piece) for piece in pieces)]
    try:
        result = turn(*chunks)
    except LlmError:
        return
    given = result.outputs["tool_calls"]
    assert len({call["id"] for call in given}) == len(given)
    assert all(call["error"] or call["name"] == "time" for call in given)
    follow_up(result)


def test_a_conversation_goes_between_the_instructions_and_the_prompt():
    said = [USER, {"role": "assistant", "content": "Yes?"}]
    messages = [{"role": "system", "content": "Be kind"}, *said]
    _, [request] = ask(answer("a"), {"system": "Be brief", "messages": messages, "prompt": "Go"})
    assert request["messages"] == [
        {"role": "system", "content": "Be brief\n\nBe kind"},
        *said,
        {"role": "user", "content": "Go"},
    ]


def test_messages_and_tools_are_reserved_for():
    messages = [
        {"role": "user", "content": "日本語" * 20},
        *[{"role": "user", "content": ""}] * 500,
    ]
    arguments = {"messages": messages, "tools": TOOLS, "max_tokens": 1, "tool_choice": "required"}
    script = [fragment(0, "a", "time"), *answer(tokens=(9, 1))]
    result, [request] = ask(script, arguments, settings={"template_tokens": 0})
    sent = json.dumps([messages, TOOLS], ensure_ascii=False, separators=(",", ":")).encode()
    assert result.reserved["tokens"] == len(sent) - len("[,]") + 1
    assert request["tool_choice"] == "required"
    result, requests = ask(answer("a"), arguments, limits=Limits({"tokens": len(sent)}))
    assert (result.status, requests) == ("budget_exceeded", [])


IMAGE = {"type": "image_url", "image_url": {"url": "http://127.0.0.1/a.png"}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a 'prompt' or 'messages'"),
        ({"messages": []}, "needs a 'prompt' or 'messages'"),
        ({"messages": ["Hi"]}, "at `messages[0]`"),
        ({"messages": [{"role": "root", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content"),
        ({"messages": [{**USER, "audio": {"id": "a"}}]}, "unknown field `audio`"),
        ({"messages": [{"role": "tool", "content": "ok"}]}, "`tool_call_id`"),
        ({"messages": [{**USER, "content": "\ud83d"}]}, "surrogates not allowed"),
        ({**ASK, "tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({**ASK, "tools": [{"type": "function", "function": {"name": "a b"}}]}, "function.name"),
        ({**ASK, "tools": TOOLS * 2}, "same name"),
        ({**ASK, "tools": TOOLS * 65}, "<= 128"),
        ({"prompt": "Go", "tool_choice": "required"}, "no 'tools'"),
    ],
)
def test_what_the_reservation_could_not_cover_is_not_sent(arguments, message):
    result, requests = ask(answer("a"), arguments, raises=StageContractError)
    assert message in str(result.error) and not requests and not any(result.meters.values())


def test_a_subclass_of_str_is_sent_as_its_text():
    class Markup(str):
        pass

    arguments = {"messages": [{**USER, "content": Markup("Où")}], "prompt": Markup("Go")}
    _, [request] = ask(answer("a"), arguments)
    assert [said["content"] for said in request["messages"]] == ["Où", "Go"]
