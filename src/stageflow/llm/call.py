"""One metered call to a model, for `ChatStage` and for a host's own stages."""

import json
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing
from math import ceil
from typing import Any, Final, NamedTuple

from stageflow.exceptions import StageContractError
from stageflow.llm import output
from stageflow.llm.errors import LlmBadOutput, LlmUnavailable, may_have_run, translate
from stageflow.llm.model import Model
from stageflow.llm.stream import Stream
from stageflow.metering.meters import is_number
from stageflow.stages.base import BaseStage
from stageflow.values import to_json, type_name

CHARACTERS_PER_TOKEN: Final = 4
"""The rate for a provider that reports no usage."""

TEMPLATE_TOKENS: Final = 64
"""Room for what a provider's chat template puts around the messages."""


class Reply(NamedTuple):
    text: str
    data: Any
    """The text as a value, if the call had a schema; otherwise `None`."""
    finish_reason: str | None
    """`"length"` if `max_tokens` cut the text short."""


async def chat(
    stage: BaseStage,
    prompt: str,
    *,
    system: str | None = None,
    max_tokens: int = 1024,
    schema: Mapping[str, Any] | None = None,
    stream: bool = True,
    service: str = "model",
) -> Reply:
    """Ask the `Model` in `stage.services[service]`, and charge `tokens` and `llm_calls` to `stage`.

    With `stream`, the text also goes out piece by piece as `text` events.
    """
    try:
        request = _Request(prompt, system, max_tokens, schema)
        model = stage.services.get(service)
        if model is None:
            raise LlmUnavailable("no model is configured")
        _expect(f"services[{service}]", model, Model, "a stageflow.llm.Model")
        client = await model.client()
    except BaseException:
        stage.charge(tokens=0, llm_calls=0)
        raise

    stage.charge(llm_calls=1)
    received = Stream()
    refused = False
    try:
        async with AsyncExitStack() as stack:
            try:
                call = client.chat.completions.with_streaming_response.create(**request.body(model))
                response = await stack.enter_async_context(call)
            except Exception as error:
                refused = not may_have_run(error)
                raise translate(error, client.api_key) from None
            body: Any = response.iter_bytes()
            await stack.enter_async_context(aclosing(body))
            while (pieces := await received.read(body)) is not None:
                for piece in pieces if stream else ():
                    stage.emit("text", {"stream": True, "text": piece})
    finally:
        _charge_tokens(stage, request, received, refused)
    return _reply(request, received)


class _Request:
    def __init__(self, prompt: Any, system: Any, max_tokens: Any, schema: Any) -> None:
        _expect("prompt", prompt, str, "a string")
        _expect("system", system, str | None, "a string")
        _expect("schema", schema, Mapping | None, "an object")
        if not (is_number(max_tokens) and 1 <= max_tokens < 2**63 and max_tokens % 1 == 0):
            raise StageContractError("'max_tokens' must be a whole number, at least 1")
        self.prompt, self.system, self.max_tokens = prompt, system or "", int(max_tokens)
        self.schema = to_json(schema)

    def body(self, model: Model) -> dict[str, Any]:
        messages = [{"role": "system", "content": self.system}] if self.system else []
        body = {
            "model": model.name,
            "messages": [*messages, {"role": "user", "content": self.prompt}],
            model.max_tokens_field: self.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self.schema is not None:
            named = {"name": "output", "schema": self.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body

    def text(self) -> str:
        """All that the model reads."""
        schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return f"{self.system}{self.prompt}{'' if self.schema is None else schema}"

    def most_tokens(self) -> int:
        # No tokenizer makes more than one token of a byte.
        return len(self.text().encode(errors="replace")) + TEMPLATE_TOKENS + self.max_tokens


def _expect(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise StageContractError(f"'{name}' must be {wanted}, got {type_name(value)}")


def _charge_tokens(stage: BaseStage, request: _Request, received: Stream, refused: bool) -> None:
    if refused:
        stage.charge(tokens=0)
    elif received.tokens:
        stage.charge(tokens=received.tokens)
    elif received.done:
        characters = len(request.text()) + received.characters
        stage.charge(tokens=ceil(characters / CHARACTERS_PER_TOKEN))
    else:
        stage._attempt.presume("tokens", request.most_tokens())


def _reply(request: _Request, received: Stream) -> Reply:
    if not (received.done or received.finish_reason):
        raise LlmUnavailable("the model's stream ended before its answer did")
    if received.finish_reason == "content_filter":
        raise LlmBadOutput("the provider's content filter stopped the reply")
    if received.finish_reason == "length" and request.schema is not None:
        raise LlmBadOutput(f"the JSON did not end within max_tokens ({request.max_tokens})")
    text = "".join(received.pieces)
    data = None if request.schema is None else output.parse(text, request.schema)
    return Reply(text, data, received.finish_reason)
