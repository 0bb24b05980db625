"""From what a stream held to a reply that is whole, or the error that says why there is none."""

import asyncio
import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from stageflow.llm.errors import LlmBadOutput, LlmUnavailable
from stageflow.llm.stream import Stream
from stageflow.values import freeze

if TYPE_CHECKING:
    from stageflow.llm.schema import Schema

_FINISH_REASONS: Final = {
    reason: meaning
    for meaning, reasons in {
        "stop": "stop eos eos_token end_turn stop_sequence complete tool_calls function_call",
        "length": "length max_tokens model_length model_context_window_exceeded",
        "filtered": "content_filter refusal safety sensitive recitation prohibited_content",
    }.items()
    for reason in reasons.split()
}
"""Providers' words for how a reply ended. Any other is taken for an interruption."""


class Reply(NamedTuple):
    text: str
    data: Any
    """The text as a value, if the call had a schema; otherwise `None`."""
    finish_reason: str
    """`"stop"`, or `"length"` if `max_tokens` cut the text short."""


async def make_reply(stream: Stream, max_tokens: int, schema: "Schema | None") -> Reply:
    reason, text = _finish_reason(stream), str(stream.text)
    if declined := str(stream.declined):
        raise LlmBadOutput(f"the model refused: {declined:.300}")
    answer = _without_reasoning(text)
    if reason == "length" and not answer:
        raise LlmBadOutput(f"the model used up max_tokens ({max_tokens}) before it answered")
    if not answer:
        raise LlmBadOutput("the model's reply is empty")
    if schema is None:
        return Reply(text, None, reason)
    if reason == "length":
        raise LlmBadOutput(f"the JSON did not end within max_tokens ({max_tokens})")
    return Reply(text, await asyncio.to_thread(_data, answer, schema), reason)


def _finish_reason(stream: Stream) -> str:
    if stream.cut:
        return "length"
    if not (stream.done or stream.finish_reason):
        raise LlmUnavailable("the model's stream ended before its answer did")
    word = re.split(r"\W", (stream.finish_reason or "stop")[:40].lower())[0]
    if word not in _FINISH_REASONS:
        raise LlmUnavailable(f"the provider broke off the reply ({word!a})")
    if _FINISH_REASONS[word] == "filtered":
        raise LlmBadOutput("the provider's content filter stopped the reply")
    return _FINISH_REASONS[word]


def _without_reasoning(text: str) -> str:
    """Some servers leave a model's reasoning at the start of its text."""
    text = text.strip()
    return text.partition("</think>")[2].strip() if text.startswith("<think>") else text


def _data(answer: str, schema: "Schema") -> Any:
    data = _find_json(answer)
    if problem := schema.problem(data):
        raise LlmBadOutput(f"the reply does not fit the schema: {problem}")
    return data


def _find_json(answer: str) -> Any:
    """The whole answer, or its one fenced block: a model that is only asked may add a fence."""
    around = answer.split("```")
    fenced = ["```".join(around[1:-1]).removeprefix("json")] if len(around) > 2 else []
    for candidate in (answer, *fenced):
        with suppress(ValueError):
            return parse_json(candidate)
    raise LlmBadOutput("the reply is not JSON")


def parse_json(text: str) -> Any:
    """A value that a frame can hold, or `ValueError`."""
    try:
        value = json.loads(text)
        freeze(value)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value
