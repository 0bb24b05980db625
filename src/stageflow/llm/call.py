"""One metered call to a model, for `ChatStage` and for a host's own stages."""

import asyncio
import json
from contextlib import aclosing, nullcontext
from math import inf
from typing import TYPE_CHECKING, Any, Unpack

from stageflow.exceptions import StageFlowError
from stageflow.extras import require
from stageflow.llm.errors import LlmUnavailable
from stageflow.llm.offer import Offer, find_offer
from stageflow.llm.refusals import ProviderRefusal, unanswered
from stageflow.llm.reply import Reply, make_reply
from stageflow.llm.request import ChatOptions, ChatRequest
from stageflow.llm.stream import Stream
from stageflow.llm.usage import TokenCounts
from stageflow.runtime.observe import tracing
from stageflow.stages.base import BaseStage

if TYPE_CHECKING:
    from openai import AsyncOpenAI, AsyncStream

    from stageflow.llm.schema import ReplySchema


def chat_reservation(
    session: Any,
    prompt: str | None = None,
    *,
    model: str | None = None,
    service: str = "model",
    **options: Unpack[ChatOptions],
) -> dict[str, int]:
    """The most that `chat` can cost with these arguments, for a stage's `reservation`."""
    try:
        offer = find_offer(session, model, service)
    except StageFlowError:  # the call will raise it, and cost nothing
        return {"llm_calls": 0, "tokens": 0}
    request = ChatRequest(offer.model, session, prompt, **options)
    return {"llm_calls": 1, **offer.reservation(request.most)}


async def chat(
    stage: BaseStage,
    prompt: str | None = None,
    *,
    model: str | None = None,
    service: str = "model",
    stream: bool = True,
    **options: Unpack[ChatOptions],
) -> Reply:
    """Ask the named `model`, or else the one in `stage.services[service]`, and charge `stage`.

    With `stream`, the text also goes out piece by piece as `text` events.
    """
    nothing = {"tokens": 0}
    try:
        offer = find_offer(stage.session, model, service)
        nothing = offer.cost(TokenCounts())
        request = ChatRequest(offer.model, stage.session, prompt, **options)
        checker = await asyncio.to_thread(_read_schema, request.schema) if request.schema else None
        with stage._attempt.off_the_clock():  # the first in a process imports `openai`
            client = await offer.model.client()
        call = _Call(stage, offer, request, client)
    except BaseException:
        stage.charge(llm_calls=0, **nothing)
        raise

    stage.charge(llm_calls=1)
    tracer, title = tracing.current, f"chat {offer.model.name}"
    with tracer.start_call(title, call.attributes) if tracer else nullcontext():
        try:
            await call.exchange(stream)
        finally:
            call.settle()
        reply = await make_reply(call.received, request, checker)
        call.attributes["gen_ai.response.finish_reasons"] = [reply.finish_reason]
        return reply


def _read_schema(text: str) -> "ReplySchema":
    require("llm", "jsonschema")
    from stageflow.llm.schema import read_schema

    return read_schema(text)


class _Call:
    def __init__(
        self, stage: BaseStage, offer: Offer, request: ChatRequest, client: "AsyncOpenAI"
    ) -> None:
        self._stage = stage
        self._offer = offer
        self._request = request
        self._client = client
        self._may_have_run = True
        likely_input = TokenCounts.estimate(request.characters).input
        self._room = self._room_to_write(likely_input)
        self.received = Stream(self._room, likely_input)
        self.attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",  # the conventions' name for the protocol
            "gen_ai.request.model": request.model.name,
            "gen_ai.request.max_tokens": request.max_tokens,
            "server.address": client.base_url.host,
        }

    def _room_to_write(self, likely_input: int) -> int:
        """The tokens that the model may write before the call has used up a reservation."""
        most, remaining = self._request.most, self._stage.remaining("tokens")
        if self._offer.name is not None:  # its output has a meter to itself
            return most.output
        # What the input leaves of the reservation is a guess, which the plan must be able to bear.
        affordable = inf if remaining is None else remaining - most.input
        return int(max(most.output, min(most.total - likely_input, affordable)))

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

        try:
            text = self._request.body()
            # Azure's client looks in the body for the deployment, which is part of the address.
            reads_body = isinstance(self._client, openai.AsyncAzureOpenAI)
            # Not `chat.completions.create`: instrumentations patch it, and would read the stream.
            return await self._client.post(
                "/chat/completions",
                cast_to=object,
                body=json.loads(text) if reads_body else None,
                content=None if reads_body else text,
                options={"max_retries": 0},  # the graph's are the only ones
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.APIStatusError as error:
            refusal = ProviderRefusal.read(error.body, error.status_code, error.response.headers)
            raise self._refused(refusal) from None
        except Exception as error:
            failure, self._may_have_run = unanswered(error, bool(self._client.api_key))
            raise failure from None

    def _refused(self, refusal: ProviderRefusal) -> Exception:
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
            usage = TokenCounts()
        elif received.done:
            guess = TokenCounts.estimate(request.characters, received.characters)
            usage = TokenCounts(guess.input, min(guess.output, self._room))
        else:
            self._presume()
            return
        self._stage.charge(**self._offer.cost(usage))

    def _presume(self) -> None:
        """Nobody knows what the call cost, so it costs the most that it could, uncached."""
        for meter, most in self._offer.cost(self._request.most).items():
            if most:
                self._stage._attempt.presume(meter, most)
            else:
                self._stage.charge(**{meter: 0})
