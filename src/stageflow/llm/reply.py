"""From what a stream held to a reply that is whole, or the error that says why there is none."""

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from stageflow.llm.errors import LlmBadOutput, LlmUnavailable
from stageflow.llm.request import ChatRequest
from stageflow.llm.stream import Stream
from stageflow.llm.text import parse_json
from stageflow.llm.tool_calls import ToolCall

if TYPE_CHECKING:
    from stageflow.llm.schema import ReplySchema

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
    """`"stop"`, `"tool_calls"`, or `"length"` if `max_tokens` cut the reply short."""
    tool_calls: list[ToolCall]
    message: dict[str, Any]
    """The reply as one of the `messages` of a later call."""


async def make_reply(stream: Stream, request: ChatRequest, schema: "ReplySchema | None") -> Reply:
    reason, text = _finish_reason(stream), str(stream.text)
    if declined := str(stream.declined):
        raise LlmBadOutput(f"the model refused: {declined:.300}")
    message: dict[str, Any] = {"role": "assistant", "content": text or None}
    offered, cut_short = request.tool_names, reason == "length"
    if offered and (calls := list(stream.calls.finish(offered, request.call_ids(), cut_short))):
        message["tool_calls"] = [sent for _, sent in calls]
        if stream.returns_reasoning:
            message["reasoning_content"] = str(stream.reasoning)
        reason = "length" if cut_short else "tool_calls"
        return Reply(text, None, reason, [call for call, _ in calls], message)
    answer, limit = _without_reasoning(text), f"max_tokens ({request.max_tokens})"
    if cut_short and not answer:
        raise LlmBadOutput(f"the model used up {limit} before it answered")
    if request.tool_choice == "required":
        raise LlmBadOutput(f"the model called no tool{f' within {limit}' if cut_short else ''}")
    if not answer:
        raise LlmBadOutput("the model's reply is empty")
    if cut_short and schema is not None:
        raise LlmBadOutput(f"the JSON did not end within {limit}")
    data = None if schema is None else await asyncio.to_thread(_data, answer, schema)
    return Reply(text, data, reason, [], message)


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


def _data(answer: str, schema: "ReplySchema") -> Any:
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
