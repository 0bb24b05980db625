import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import time
import traceback

import openai
import pytest

from stageflow import BaseStage, Limits, StageContractError
from stageflow.llm import (
    ChatStage,
    LlmAuthError,
    LlmError,
    LlmRateLimited,
    LlmUnavailable,
    Model,
    chat,
)
from stageflow.testing import SpecViolation, run_stage
from tests.support.model_server import (
    DONE,
    DROP,
    HANG,
    HELLO,
    KEY,
    RESERVED,
    answer,
    ask,
    chat_session,
    event,
    finish,
    model_at,
    model_server,
    text,
    usage,
)


def test_a_call_streams_its_text_and_costs_the_providers_count():
    result, requests = ask(answer("Hel", "lo"), {**HELLO, "system": "Be brief"})
    assert result.outputs == {
        "text": "Hello",
        "data": None,
        "finish_reason": "stop",
        "tool_calls": [],
        "message": {"role": "assistant", "content": "Hello"},
    }
    assert result.payloads("text") == [{"stream": True, "text": t} for t in ("Hel", "lo")]
    assert result.meters == {"tokens": 42, "llm_calls": 1}
    assert requests == [
        {
            "model": "small",
            "messages": [
                {"role": "system", "content": "Be brief"},
                {"role": "user", "content": "Say hello"},
            ],
            "max_tokens": 100,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
    ]


def test_max_tokens_is_sent_even_if_the_graph_names_none():
    result, [request] = ask(answer("a"), {"prompt": ""})
    assert (request["max_tokens"], result.reserved["tokens"]) == (1024, 1024 + 512)


@pytest.mark.parametrize("prose", ["plain words", "Привет", "日本語", "🧬🧬🧬"])
def test_the_reservation_has_a_token_for_each_byte_that_the_model_reads(prose):
    prose *= 50
    schema = {"type": "string", "description": prose, "examples": ["", "a"] * 200}
    arguments = {"prompt": prose, "system": prose, "schema": schema, "max_tokens": 7}
    result, _ = ask(answer('"a"'), arguments)
    sent = prose * 2 + json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    assert result.reserved["tokens"] >= len(sent.encode()) + 7


def test_a_call_that_does_not_fit_is_not_sent():
    result, requests = ask(answer("a"), limits=Limits(counters={"tokens": RESERVED - 1}))
    assert (result.status, result.meters, requests) == ("budget_exceeded", {}, [])


@pytest.mark.parametrize("max_tokens", [0, -1, -(10**6), 2.5])
def test_max_tokens_cannot_shrink_the_reservation(max_tokens):
    result, requests = ask_unchecked({"prompt": "a" * 100, "max_tokens": max_tokens})
    assert isinstance(result, StageContractError) and requests == []


def ask_unchecked(arguments):
    with model_server(answer("a")) as server:
        # Computed from the frame, since validation would refuse a literal before any run.
        computed = {
            f"{name}.$": f"vars.?unset.orValue({json.dumps(v)})" for name, v in arguments.items()
        }
        session = chat_session(server.services, arguments={"const": computed})
        try:
            return asyncio.run(session.run()), server.requests
        except StageContractError as error:
            assert not session.meters.get("tokens")
            return error, server.requests


def test_a_graph_cannot_choose_the_service_or_the_endpoint():
    for argument in ("service", "base_url"):
        with pytest.raises(SpecViolation, match="not in the spec"):
            ask(answer("a"), {**HELLO, argument: "x"})


@pytest.mark.parametrize("ending", [[finish(), DONE], [DONE], [finish(), usage(0, 0), DONE]])
def test_with_no_usage_four_characters_make_a_token(ending):
    result, _ = ask([text("twelve chars"), *ending])
    assert result.meters["tokens"] == 6  # 9 + 12 characters, rounded up


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_with_no_usage_what_the_model_wrote_beside_its_reply_counts_too(field):
    result, _ = ask([event({"choices": [{"delta": {field: "x" * 400}}]}), text("yes"), DONE])
    assert (result.outputs["text"], result.meters["tokens"]) == ("yes", (9 + 400 + 3) / 4)


def test_a_stream_reads_the_same_however_it_is_cut_up():
    whole = b": ping\n\n" + b"".join(answer("я\u2028", "ё")).replace(b"\n", b"\r\n").rstrip()
    result, _ = ask([whole[i : i + 3] for i in range(0, len(whole), 3)])
    assert (result.outputs["text"], result.meters["tokens"]) == ("я\u2028ё", 42)


@pytest.mark.parametrize(
    "script",
    [
        [text("Hel"), DROP],
        [text("Hel")],
        [text("Hel", usage={"total_tokens": 3}), DROP],
        [text("Hel"), finish(), DROP],
        [text("Hel"), event({"error": {"message": "overloaded"}}), DONE],
        [b"data: {not json\n\n", DONE],
        [event({"choices": [{"delta": {"content": 5}}]}), DONE],
        [event({"choices": [{"delta": {"content": ["a"]}}]}), DONE],
        [b"<html>a gateway's page</html>"],
        [DROP],
        504,
    ],
)
def test_a_cut_call_settles_at_its_reservation(script):
    result, requests = ask(script, raises=LlmUnavailable)
    assert result.meters == {"tokens": RESERVED, "llm_calls": 1} and len(requests) == 1


def test_a_whole_text_whose_usage_was_lost_is_given_at_the_reservation():
    result, _ = ask([text("Hello"), finish()])
    assert (result.outputs["text"], result.meters["tokens"]) == ("Hello", RESERVED)


def test_usage_that_came_before_the_cut_is_charged():
    result, _ = ask([text("Hello"), finish(), usage(5, 2), DROP], raises=LlmUnavailable)
    assert result.meters["tokens"] == 7


def test_a_call_that_times_out_settles_at_its_reservation():
    class Hasty(ChatStage):
        timeout = 0.5

    with model_server([text("Hel"), HANG]) as server:
        asyncio.run(server.services["model"].client())
        call = run_stage(Hasty, HELLO, services=server.services, raises=TimeoutError)
        assert asyncio.run(call).meters == {"tokens": RESERVED, "llm_calls": 1}


@pytest.mark.parametrize("script", [[HANG], [text("Hel"), HANG]])
def test_a_call_that_is_stopped_settles_at_its_reservation(script):
    async def scenario(server):
        session = chat_session(server.services)
        running = asyncio.create_task(session.run())
        assert await asyncio.to_thread(server.hanging.wait, 30)
        session.stop()
        return await running

    with model_server(script) as server:
        result = asyncio.run(scenario(server))
    assert (result.status, result.meters["tokens"]) == ("stopped", RESERVED)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, LlmAuthError),
        (403, LlmAuthError),
        (429, LlmRateLimited),
        (500, LlmUnavailable),
        (503, LlmUnavailable),
        (400, LlmError),
    ],
)
def test_a_refused_call_is_made_once_costs_no_tokens_and_shows_no_key(status, error):
    result, requests = ask(status, raises=error)
    assert type(result.error) is error and len(requests) == 1
    assert (result.meters.get("tokens", 0), result.meters["llm_calls"]) == (0, 1)
    assert KEY not in "".join(traceback.format_exception(result.error))


def test_no_connection_costs_no_tokens():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        services = {"model": model_at(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")}
        result = asyncio.run(run_stage(ChatStage, HELLO, services=services, raises=LlmUnavailable))
    assert not result.meters.get("tokens")


def test_with_no_key_or_no_model_nothing_is_sent_or_billed(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "someone-elses")
    with model_server(answer("a")) as server:
        keyless = Model.from_config({"base_url": server.url, "name": "m", "secret": "UNSET"}, {})
        for services, error in [({"model": keyless}, LlmAuthError), ({}, LlmUnavailable)]:
            result = asyncio.run(run_stage(ChatStage, HELLO, services=services, raises=error))
            assert not any(result.meters.values())
    assert server.requests == []


def test_an_endpoint_with_no_secret_is_not_sent_the_environments_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "someone-elses")
    with model_server(answer("a")) as server:
        model = Model.from_config({"base_url": server.url, "name": "m"}, {})
        asyncio.run(run_stage(ChatStage, HELLO, services={"model": model}))
    assert [sent["Authorization"] for sent in server.headers] == ["Bearer unused"]


def test_each_attempt_is_the_graphs_and_is_metered():
    async def scenario(server):
        async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY, max_retries=5) as client:
            retry = [{"error_equals": ["LlmRateLimited", "LlmUnavailable"], "interval_seconds": 0}]
            return await chat_session({"model": Model(client, "m")}, retry=retry).run()

    with model_server(429, [text("a"), DROP], answer("a")) as server:
        meters = asyncio.run(scenario(server)).meters
    assert (meters["llm_calls"], meters["tokens"], len(server.requests)) == (3, RESERVED + 42, 3)


def test_a_client_for_azure_finds_the_models_deployment():
    async def scenario(server):
        options = {"azure_endpoint": server.url, "api_key": KEY, "api_version": "1"}
        async with openai.AsyncAzureOpenAI(**options) as client:
            await run_stage(ChatStage, HELLO, services={"model": Model(client, "small")})

    with model_server(answer("a")) as server:
        asyncio.run(scenario(server))
    assert server.paths == ["/v1/openai/deployments/small/chat/completions?api-version=1"]
    assert server.requests == ask(answer("a"))[1]


def test_a_hosts_client_keeps_its_connection():
    async def scenario(server):
        async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            services = {"model": Model(client, "m", max_tokens_field="max_completion_tokens")}
            for _ in range(5):
                await run_stage(ChatStage, HELLO, services=services)

    with model_server(answer("a")) as server:
        asyncio.run(scenario(server))
    assert len(server.clients) < 5
    assert "max_tokens" not in server.requests[0]
    assert server.requests[0]["max_completion_tokens"] == 100


def test_a_configured_model_keeps_a_connection_for_as_long_as_its_loop_runs():
    async def scenario(server):
        for _ in range(5):
            await run_stage(ChatStage, HELLO, services=server.services)
        return await server.services["model"].client()

    with model_server(answer("a")) as server:
        clients = [asyncio.run(scenario(server)) for _ in range(2)]
    assert (len(server.requests), server.connections) == (10, 2)
    assert all(client.is_closed() for client in clients)


class Twice(BaseStage):
    """reserve: {tokens: 1000}"""

    async def run(self):
        for _ in range(2):
            try:
                await chat(self, "Say hello", max_tokens=100)
            except LlmUnavailable:
                continue


@pytest.mark.parametrize("scripts", [(answer("a"), [DROP]), ([DROP], answer("a"))])
def test_a_cut_call_is_not_free_beside_another_in_the_same_stage(scripts):
    with model_server(*scripts) as server:
        result = asyncio.run(run_stage(Twice, services=server.services))
    assert result.meters == {"tokens": 42 + RESERVED, "llm_calls": 2}


@pytest.mark.parametrize(("before", "after"), [({"tokens": 5}, {}), ({}, {"tokens": 5})])
def test_a_cut_call_is_not_free_beside_the_stages_own_charge(before, after):
    class Embedding(BaseStage):
        """reserve: {tokens: 1000}"""

        async def run(self):
            self.charge(**before)
            with contextlib.suppress(LlmUnavailable):
                await chat(self, **HELLO)
            self.charge(**after)

    result, _ = ask([text("Hel"), DROP], {}, Embedding)
    assert result.meters["tokens"] == RESERVED + 5


def test_a_cut_call_is_not_free_in_a_stage_that_reserves_nothing():
    class Careless(BaseStage):
        async def run(self):
            await chat(self, "Say hello", max_tokens=100)

    result, _ = ask([DROP], {}, Careless, raises=LlmUnavailable)
    assert result.meters["tokens"] == RESERVED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": "m"}, "model.base_url is missing"),
        ({"base_url": "http://127.0.0.1"}, "model.name is missing"),
        ({"base_url": "localhost:80", "name": "m"}, "must be an http"),
        ({"base_url": "http://127.0.0.1", "name": 5}, "model.name must be a string"),
        ({"api_key": "sk"}, "unknown key 'api_key'"),
        ({"base_url": "http://127.0.0.1", "name": "m", "max_tokens_field": "n"}, "must be max_"),
        ({"schema_mode": "tools"}, "model.schema_mode must be prompt or"),
        ({"template_tokens": -1}, "model.template_tokens must be a whole"),
        ({"template_tokens": True}, "model.template_tokens must be a whole"),
        ({"headers": {"X-Team": "a\r\nHost: b"}}, "model.headers must be"),
        ({"headers": "X-Team: a"}, "model.headers must be"),
    ],
)
def test_a_bad_model_table_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        Model.from_config(table, {})


def test_a_service_that_is_no_model_is_the_hosts_mistake_and_not_an_outage():
    call = run_stage(ChatStage, HELLO, services={"model": "small"}, raises=StageContractError)
    result = asyncio.run(call)
    assert "must be a stageflow.llm.Model" in str(result.error) and not any(result.meters.values())


def test_a_blocking_client_is_refused():
    with (
        openai.OpenAI(base_url="http://127.0.0.1", api_key=KEY) as client,
        pytest.raises(TypeError, match="AsyncOpenAI"),
    ):
        Model(client, "m")


def test_the_module_registers_its_stage_without_the_openai_package():
    program = """
import sys; sys.modules["openai"] = None
import stageflow.llm
assert stageflow.get_stage("ChatStage")
stageflow.llm.Model.from_config({"base_url": "http://127.0.0.1", "name": "m"}, {})
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "this needs stageflow[llm]" in done.stderr.splitlines()[-1]


def test_making_the_client_is_not_billed_as_the_runs_seconds():
    async def scenario(server):
        client, seconds = await server.services["model"].client(), []

        def make_client():
            for _ in range(2):
                time.sleep(0.01)
                seconds.append(session.meters["seconds"])
            return client

        session = chat_session({"model": Model(make_client, "small")})
        await session.run()
        return seconds

    with model_server(answer("Hi")) as server:
        first, second = asyncio.run(scenario(server))
    assert first == second
