"""The model stages, with an HTTP transport of our own in place of a provider."""

import asyncio
import json
from pathlib import Path

import pytest

from stageflow import Context, Pipeline, Session
from stageflow.config import load_config
from stageflow.llm import LlmBadOutput, LlmUnavailable, Model
from stageflow.testing import run_stage

CONFIG = load_config(Path(__file__).parents[1] / "stageflow.toml")
TRIAGE = '{"topic": "billing", "urgency": "normal"}'


@pytest.fixture(scope="module", autouse=True)
def stages():
    CONFIG.load_stages()


def model(*replies):
    """Services whose model gives `replies` in turn, and counts tokens as dearly as it could."""
    openai, httpx2 = pytest.importorskip("openai"), pytest.importorskip("httpx2")
    waiting = list(replies)

    def respond(request):
        body = json.loads(request.content)
        read = "".join(m["content"] or "" for m in body["messages"])
        delta = waiting.pop(0)
        delta = {"content": delta} if isinstance(delta, str) else {"tool_calls": [delta]}
        chunks = [
            {"choices": [{"delta": delta, "finish_reason": "stop"}]},
            {
                "choices": [],
                "usage": {"total_tokens": len(read.encode()) + 512 + body["max_tokens"]},
            },
        ]
        lines = [*map(json.dumps, chunks), "[DONE]"]
        return httpx2.Response(200, text="".join(f"data: {line}\n\n" for line in lines))

    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    client = openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="k", http_client=transport)
    return {"model": Model(client, "test")}


def stage(name, arguments, **options):
    return asyncio.run(run_stage(name, arguments, **options))


@pytest.mark.parametrize("text", ["I was charged twice", "Списали деньги дважды" * 50])
def test_the_reservations_cover_the_dearest_call(text):
    triage = stage("LlmTriageStage", {"text": text}, services=model(TRIAGE))
    assert (triage.outputs, triage.events) == (json.loads(TRIAGE), [])
    for article in (None, text):
        reply = stage("LlmReplyStage", {"text": text, "article": article}, services=model("Hi "))
        assert reply.outputs == {"reply": "Hi"}
        assert reply.payloads("text") == [{"stream": True, "text": "Hi "}]
        assert 0 < reply.meters["tokens"] <= reply.reserved["tokens"]


@pytest.mark.parametrize(
    ("name", "reply"),
    [("LlmTriageStage", '{"topic": "cats", "urgency": "low"}'), ("LlmReplyStage", " ")],
)
def test_a_useless_answer_is_an_error_and_is_paid_for(name, reply):
    result = stage(name, {"text": "Help"}, services=model(reply), raises=LlmBadOutput)
    assert result.meters["tokens"] > 0


@pytest.mark.parametrize("name", ["LlmTriageStage", "LlmReplyStage"])
def test_with_no_model_they_cost_nothing(name):
    assert not any(stage(name, {"text": "Help"}, raises=LlmUnavailable).meters.values())


def test_the_bot_uses_the_model_when_there_is_one():
    session = Session(
        "test",
        Pipeline.from_file(CONFIG.pipelines / "support-bot.json"),
        Context(vars={"ticket_id": "T-1001"}),
        policy=CONFIG.plan("pro").policy,
        services=model(TRIAGE, "We have refunded it."),
    )
    result = asyncio.run(session.run())
    assert (result.artifacts["reply"], result.meters["llm_calls"]) == ("We have refunded it.", 2)


def test_the_assistant_sends_only_what_a_person_approves():
    def call(name, **arguments):
        return {"function": {"name": name, "arguments": json.dumps(arguments)}}

    async def review(session):
        running = asyncio.create_task(session.run())
        while not (session.pending or running.done()):
            await asyncio.sleep(0.001)
        assert session.pending[0]["shown"] == {"reply": "Refunded", "ticket_id": "T-1001"}
        await session.input("approval", {"approved": True})
        return await running

    turns = call("search", query="charged twice"), call("send_reply", reply="Refunded"), "Sent"
    pipeline = Pipeline.from_file(CONFIG.pipelines / "assistant.json")
    session = Session("test", pipeline, policy=CONFIG.plan("pro").policy, services=model(*turns))
    result = asyncio.run(review(session))
    assert (result.artifacts, result.meters["replies_sent"]) == ({"summary": "Sent"}, 1)
