"""Which streams make a reply, and what it is."""

import pytest

from stageflow.llm import LlmBadOutput, LlmUnavailable
from tests.support.model_server import (
    DONE,
    Plain,
    answer,
    ask,
    delta,
    event,
    finish,
    text,
    usage,
)

END = [finish(), usage(30, 12), DONE]


@pytest.mark.parametrize(
    ("script", "kind", "message"),
    [
        *[
            (answer("Your refund of", reason=reason), LlmUnavailable, reason)
            for reason in ("abort", "error", "insufficient_system_resource", "unheard_of")
        ],
        (answer("Well", reason="content_filter"), LlmBadOutput, "content filter"),
        (answer("Well", reason="SAFETY"), LlmBadOutput, "content filter"),
        ([delta(refusal="I cannot"), *END], LlmBadOutput, "refused: I cannot"),
        ([delta(content=[{"type": "refusal", "refusal": "No"}]), *END], LlmBadOutput, "refused"),
        ([delta(reasoning="hm"), *answer(reason="length")], LlmBadOutput, "max_tokens (100)"),
        (answer("<think>", "hm", reason="length"), LlmBadOutput, "max_tokens (100)"),
        (answer(), LlmBadOutput, "empty"),
        (answer("\n", " "), LlmBadOutput, "empty"),
    ],
)
def test_what_is_no_whole_reply_is_an_error_and_is_paid_for(script, kind, message):
    result, _ = ask(script, raises=kind)
    assert message in str(result.error) and result.meters["tokens"] == 42


@pytest.mark.parametrize(
    ("said", "given"),
    [("stop", "stop"), ("eos", "stop"), ("length", "length"), ("model_length", "length")],
)
def test_how_a_reply_ended_is_an_output(said, given):
    assert ask(answer("a", reason=said))[0].outputs["finish_reason"] == given


def test_content_in_parts_is_text_and_its_thinking_is_not():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    parts = [thinking, {"type": "text", "text": "Pl"}, {"type": "reference", "ids": [1]}]
    result, _ = ask([delta(content=parts), text("um"), *END])
    assert [piece["text"] for piece in result.payloads("text")] == ["Pl", "um"]
    assert result.outputs["text"] == "Plum"


def raw(piece):
    return b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % piece


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        ([rb"a\ud83d", rb"\udca9b"], "a💩b"),
        ([b"a\xf0\x9f", b"\x92", b"\xa9b"], "a💩b"),
        ([rb"a\ud83d", b"b", rb"\ude00"], "a\ufffdb\ufffd"),
        ([b"a\xff", b"b"], "a\ufffdb"),
    ],
)
def test_a_character_split_between_chunks_arrives_whole(pieces, whole):
    result, _ = ask([*map(raw, pieces), *END])
    assert result.outputs["text"] == whole
    assert "".join(piece["text"] for piece in result.payloads("text")) == whole


def test_a_provider_that_does_not_stream_is_understood():
    choice = {"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    result, _ = ask(Plain(200, {"choices": [choice], "usage": {"total_tokens": 9}}))
    assert (result.outputs["text"], result.meters["tokens"]) == ("Hi", 9)


@pytest.mark.parametrize(
    "last",
    [
        {"choices": [{"finish_reason": "stop"}], "x_groq": {"usage": {"total_tokens": 77}}},
        {"choices": [{"finish_reason": "stop", "usage": {"total_tokens": 77}}]},
        {"usage": {"prompt_tokens": 7, "completion_tokens": 1, "total_tokens": 77}},
    ],
)
def test_the_count_is_found_where_a_provider_puts_it(last):
    assert ask([text("a"), event(last), DONE])[0].meters["tokens"] == 77


def test_an_event_that_never_ends_is_not_kept():
    result, _ = ask([b"data: ", *[b"x" * 2**20] * 12], raises=LlmUnavailable)
    assert "an event of over" in str(result.error)
