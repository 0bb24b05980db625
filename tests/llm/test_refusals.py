"""A provider's errors: their class, their cost, and who may read them."""

import asyncio
import time
from email.utils import formatdate

import pytest

from stageflow import Limits
from stageflow.llm import ChatStage, LlmAuthError, LlmError, LlmRateLimited, LlmUnavailable
from stageflow.testing import run_stage
from tests.support.model_server import (
    DONE,
    HELLO,
    KEY,
    RESERVED,
    Plain,
    answer,
    ask,
    chat_session,
    delta,
    event,
    finish,
    model_at,
    model_server,
    text,
)

CARRIERS = {
    "status": lambda error: Plain(error["code"], {"error": error}),
    "list": lambda error: Plain(error["code"], [{"error": error}]),
    "body of a 200": lambda error: Plain(200, {"error": error}),
    "list in a 200": lambda error: Plain(200, [{"error": error}]),
    "chunk": lambda error: [b": wait\n\n", delta(role="assistant"), event({"error": error}), DONE],
    "choice": lambda error: [event({"choices": [{"delta": {"content": ""}, "error": error}]})],
    "bare chunk": lambda error: [event({"object": "error", **error})],
    "field": lambda error: [event(error).replace(b"data", b"error", 1), DONE],
    "event": lambda error: [b"event: error\n" + event(error)],
}


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize(
    ("code", "kind", "tokens"),
    [
        (400, LlmError, 0),
        (401, LlmAuthError, 0),
        (429, LlmRateLimited, 0),
        (502, LlmUnavailable, 0),
        (504, LlmUnavailable, RESERVED),
    ],
)
def test_an_error_means_and_costs_the_same_however_it_arrives(carrier, code, kind, tokens):
    result, _ = ask(CARRIERS[carrier]({"code": code, "message": "too long"}), raises=kind)
    assert (type(result.error), result.meters.get("tokens", 0)) == (kind, tokens)
    assert ("too long" in str(result.error)) == (code == 400)


@pytest.mark.parametrize(
    ("chunk", "kind"),
    [
        (event({"error": {"code": "429"}}), LlmRateLimited),
        (event({"error": {"code": "rate_limit_exceeded"}}), LlmRateLimited),
        (event({"error": {"code": None, "type": "invalid_request_error"}}), LlmError),
        (event({"error": {"code": [200]}}), LlmUnavailable),
        (event({"error": "overloaded"}), LlmUnavailable),
        (finish("error"), LlmUnavailable),
    ],
)
def test_an_error_with_no_status_before_any_text_costs_nothing(chunk, kind):
    result, _ = ask([chunk, DONE], raises=kind)
    assert (type(result.error), result.meters.get("tokens", 0)) == (kind, 0)


@pytest.mark.parametrize("written", [text("Hel"), delta(reasoning="hm")])
def test_an_error_after_the_model_began_to_write_is_not_free(written):
    result, _ = ask([written, event({"error": {"code": 400}}), DONE], raises=LlmUnavailable)
    assert result.meters["tokens"] == RESERVED


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "7"}, 7),
        (503, {"Retry-After": "0.5"}, 0.5),
        (402, {"Retry-After": "2"}, 2),
        (429, {"Retry-After": "2", "Retry-After-Ms": "1500"}, 1.5),
        (429, {"Retry-After": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
        *[(429, {"Retry-After": junk}, None) for junk in ("soon", "-1", "nan", "9" * 400)],
        (429, {}, None),
    ],
)
def test_an_error_says_how_long_the_provider_wants_to_be_left(status, headers, seconds):
    result, _ = ask(Plain(status, {}, headers.items()), raises=(LlmRateLimited, LlmUnavailable))
    assert result.error.retry_after == seconds


def test_the_wait_may_be_a_date():
    date = formatdate(time.time() + 3600, usegmt=True)
    result, _ = ask(Plain(429, {}, [("Retry-After", date)]), raises=LlmRateLimited)
    assert 3000 < result.error.retry_after <= 3600


@pytest.mark.parametrize(
    "script",
    [
        Plain(429, {"error": {"type": "insufficient_quota", "code": "insufficient_quota"}}),
        [event({"error": {"code": "insufficient_quota"}})],
        Plain(402, {}),
    ],
)
def test_an_empty_account_is_no_error_to_retry(script):
    result, _ = ask(script, raises=LlmError)
    assert (type(result.error), result.meters.get("tokens", 0)) == (LlmError, 0)


@pytest.mark.parametrize("carrier", ["status", "chunk"])
@pytest.mark.parametrize(
    ("code", "words"),
    [
        (402, "acme can only afford 12 tokens"),
        (413, "Too large for acme: limit 6000"),
        (404, "acme has no such model"),
        (400, "The credit balance of acme is too low"),
        (400, "Verify org-acme to stream"),
        (400, "No route to https://acme.internal/v1"),
    ],
)
def test_what_concerns_the_host_is_in_its_log_alone(carrier, code, words, caplog):
    script = CARRIERS[carrier]({"code": code, "message": f"{words} {KEY}"})
    result, _ = ask(script, raises=LlmError)
    assert "acme" not in str(result.error) and f"HTTP {code}" in str(result.error)
    assert words in caplog.text and KEY not in caplog.text


def call_at(server, url, **settings):
    asyncio.run(run_stage(ChatStage, HELLO, services={"model": model_at(url, **settings)}))
    return server.paths[0], server.headers[0]


@pytest.mark.parametrize("slash", ["", "/"])
def test_an_address_keeps_its_query(slash):
    with model_server(answer("a")) as server:
        path, _ = call_at(server, f"{server.url}{slash}?api-version=2024-10-21")
    assert path == "/v1/chat/completions?api-version=2024-10-21"


def test_only_what_the_configuration_names_is_sent(monkeypatch):
    for name in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY", "API_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient\nAuthorization: ambient")
    with model_server(answer("a")) as server:
        _, sent = call_at(server, server.url, headers={"X-Team": "ours"})
    assert "ambient" not in str(sent)
    assert (sent["Authorization"], sent["X-Team"]) == (f"Bearer {KEY}", "ours")


@pytest.mark.parametrize(("asked", "cap"), [("0.3", None), ("86400", 0.3)])
def test_a_retry_waits_as_the_provider_asks_within_the_plans_cap(asked, cap):
    retry = [{"error_equals": ["LlmRateLimited"], "interval_seconds": 0}]
    with model_server(Plain(429, {}, [("Retry-After", asked)]), answer("a")) as server:
        session = chat_session(server.services, Limits(max_delay_seconds=cap), retry=retry)
        assert asyncio.run(asyncio.wait_for(session.run(), 60)).meters["llm_calls"] == 2
    assert server.times[1] - server.times[0] >= 0.29
