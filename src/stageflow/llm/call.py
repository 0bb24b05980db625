"""One metered call to a model, for `ChatStage` and for a host's own stages."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, nullcontext
from typing import TYPE_CHECKING, Any

from stageflow.extras import require
from stageflow.llm.errors import LlmUnavailable
from stageflow.llm.model import Model
from stageflow.llm.refusals import Refusal, unanswered
from stageflow.llm.reply import Reply, make_reply
from stageflow.llm.request import Request, expect
from stageflow.llm.stream import Stream
from stageflow.llm.usage import Usage
from stageflow.runtime.observe import tracing
from stageflow.stages.base import BaseStage

if TYPE_CHECKING:
    from openai import AsyncOpenAI, AsyncStream

    from stageflow.llm.schema import Schema


def chat_reservation(
    session: Any,
    prompt: str,
    *,
    system: str | None = None,
    max_tokens: int = 1024,
    schema: Mapping[str, Any] | None = None,
    service: str = "model",
) -> dict[str, int]:
    """The most that `chat` can cost with these arguments, for a stage's `reservation`."""
    model = session.services.get(service)
    if not isinstance(model, Model):  # the call will say so, and cost nothing
        return {"llm_calls": 0, "tokens": 0}
    request = Request(model, session, prompt, system, max_tokens, schema)
    return {"llm_calls": 1, "tokens": request.most.total}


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
        model = stage.services.get(service)
        if model is None:
            raise LlmUnavailable("no model is configured")
        expect(f"services[{service}]", model, Model, "a stageflow.llm.Model")
        request = Request(model, stage.session, prompt, system, max_tokens, schema)
        checker = await asyncio.to_thread(_read_schema, request.schema) if request.schema else None
        call = _Call(stage, request, await model.client())
    except BaseException:
        stage.charge(tokens=0, llm_calls=0)
        raise

    stage.charge(llm_calls=1)
    tracer = tracing.current
    with tracer.start_call(f"chat {model.name}", call.attributes) if tracer else nullcontext():
        try:
            await call.exchange(stream)
        finally:
            call.settle()
        reply = await make_reply(call.received, request.max_tokens, checker)
        call.attributes["gen_ai.response.finish_reasons"] = [reply.finish_reason]
        return reply


def _read_schema(text: str) -> "Schema":
    require("llm", "jsonschema")
    from stageflow.llm.schema import read_schema

    return read_schema(text)


class _Call:
    def __init__(self, stage: BaseStage, request: Request, client: "AsyncOpenAI") -> None:
        self._stage = stage
        self._request = request
        self._client = client
        self._may_have_run = True
        likely_input = Usage.estimate(request.characters).input
        self.received = Stream(self._room(likely_input), likely_input)
        self.attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",  # the conventions' name for the protocol
            "gen_ai.request.model": request.model.name,
            "gen_ai.request.max_tokens": request.max_tokens,
            "server.address": client.base_url.host,
        }

    def _room(self, likely_input: int) -> int:
        """The tokens that the model may write before the call has used up its reservation."""
        most, remaining = self._request.most, self._stage.remaining("tokens")
        total = most.total if remaining is None else min(most.total, int(remaining))
        return max(most.output, total - likely_input)

    async def exchange(self, emit: bool) -> None:
        received = self.received
        async with await self._send() as opened:
            body: Any = opened.response.aiter_bytes()
            async with aclosing(body):
                while (pieces := await received.read(body)) is not None:
                    for piece in pieces if emit else ():
                        self._stage.emit("text", {"stream": True, "text": piece})
        if (refusal := received.refusal) is None:
            return
        error = self._refused(refusal)
        if received.characters:
            self._may_have_run = True
            error = LlmUnavailable("the provider failed in the middle of its answer")
        raise error

    async def _send(self) -> "AsyncStream[object]":
        import openai

        # Not `chat.completions.create`: instrumentations patch it, and expect to read the stream.
        try:
            return await self._client.post(
                "/chat/completions",
                cast_to=object,
                body=self._request.body(),
                options={"max_retries": 0},  # the graph's are the only ones
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.APIStatusError as error:
            refusal = Refusal.read(error.body, error.status_code, error.response.headers)
            raise self._refused(refusal) from None
        except Exception as error:
            failure, self._may_have_run = unanswered(error, bool(self._client.api_key))
            raise failure from None

    def _refused(self, refusal: Refusal) -> Exception:
        self._may_have_run = refusal.may_have_run
        return refusal.report(self._request.model.name, filter(None, [self._client.api_key]))

    def settle(self) -> None:
        request, received = self._request, self.received
        if (usage := received.usage) is not None:
            request.learn(usage)
            self.attributes["gen_ai.usage.input_tokens"] = usage.input
            self.attributes["gen_ai.usage.output_tokens"] = usage.output
            self.attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached
        elif not self._may_have_run:
            usage = Usage()
        elif received.done:
            guess = Usage.estimate(request.characters, received.characters)
            usage = Usage(guess.input, min(guess.output, request.most.total - guess.input))
        else:
            self._stage._attempt.presume("tokens", request.most.total)
            return
        self._stage.charge(tokens=usage.total)
