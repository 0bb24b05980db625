"""A call stays within its reservation, whatever the provider does."""

import asyncio

import pytest

from stageflow import BaseStage, Limits, Pipeline, Session
from stageflow.llm import ChatStage, LlmBadOutput, chat, chat_reservation
from tests.support.model_server import (
    HANG,
    HELLO,
    RESERVED,
    answer,
    ask,
    chat_session,
    delta,
    finish,
    model_server,
    text,
)

JUST_ENOUGH = Limits(counters={"tokens": RESERVED})


@pytest.mark.parametrize(
    "endless",
    [
        [delta(reasoning_content="word ")] * 2000,
        [delta(reasoning="字")] * 2000,
        [delta(reasoning="word " * 100)] * 20,
        [delta(reasoning="x" * 50_000)],
        [delta(content=[{"type": "thinking", "thinking": "hm"}])] * 2000,
    ],
)
def test_reasoning_is_cut_at_the_reservation(endless):
    result, _ = ask([*endless, HANG], limits=JUST_ENOUGH, raises=LlmBadOutput)
    assert result.meters["tokens"] == RESERVED


def test_text_past_the_reservation_ends_as_if_the_provider_had_stopped_it():
    result, _ = ask([*[text("word ")] * 2000, HANG])
    assert (result.outputs["finish_reason"], result.meters["tokens"]) == ("length", RESERVED)
    assert 100 < len(result.outputs["text"].split()) < RESERVED


def test_room_for_the_template_is_not_lent_to_the_reply_where_the_plan_has_no_more():
    script = answer(*["word "] * 400, tokens=(400, 400))
    result, _ = ask(script, limits=JUST_ENOUGH)
    assert (result.status, result.meters["tokens"]) == ("completed", RESERVED)


def test_a_reply_of_exactly_max_tokens_is_not_cut():
    script = answer(*[" internationalization"] * 100, tokens=(9, 100))
    result, _ = ask(script, settings={"template_tokens": 0})
    assert (result.outputs["finish_reason"], result.meters["tokens"]) == ("stop", 109)


def test_a_stage_that_reserves_too_little_is_cut_at_the_plans_limit():
    class Thrifty(BaseStage):
        """reserve: {tokens: 150}"""

        async def run(self):
            self.set_outputs({"text": (await chat(self, **HELLO)).text})

    result, _ = ask([*[text("a ")] * 300, HANG], {}, Thrifty, limits=Limits({"tokens": 200}))
    assert len(result.outputs["text"].split()) < 200


def test_a_template_with_its_own_system_prompt_fits_by_default():
    result, _ = ask(answer("a", tokens=(400, 100)), limits=JUST_ENOUGH)
    assert (result.status, result.meters["tokens"]) == ("completed", 500)


@pytest.mark.parametrize("room", [0, 2000])
def test_the_host_sets_the_room_for_the_template(room):
    settings = {"template_tokens": room}
    result, _ = ask([text("a"), finish()], settings=settings)
    assert result.meters["tokens"] == result.reserved["tokens"] == 9 + room + 100


def reserved_by_a_new_run(server):
    return chat_reservation(chat_session(server.services), **HELLO)["tokens"]


def test_a_larger_template_is_reserved_for_in_every_later_run():
    with model_server(answer("a", tokens=(1500, 1))) as server:
        assert asyncio.run(chat_session(server.services).run()).meters["tokens"] == 1501
        assert reserved_by_a_new_run(server) == 9 + 1500 + 100
        refused = asyncio.run(chat_session(server.services, Limits({"tokens": 1000})).run())
    assert (refused.status, len(server.requests)) == ("budget_exceeded", 1)


@pytest.mark.parametrize(
    ("prompt", "tokens"), [("Think hard", (10, 9000)), ("\ufdfa" * 500, (9000, 10))]
)
def test_what_a_graph_can_provoke_is_reserved_for_in_its_own_run_alone(prompt, tokens):
    call = {"type": "stage", "stage": "ChatStage", "arguments": {"const": {"prompt": prompt}}}
    nodes = [{"id": "a", **call, "next": "b"}, {"id": "b", **call}]
    with model_server(answer("a", tokens=tokens)) as server:
        pipeline, limits = (
            Pipeline.from_dict({"entry": "a", "nodes": nodes}),
            Limits({"tokens": 15_000}),
        )
        result = asyncio.run(Session("r", pipeline, services=server.services, limits=limits).run())
        assert (result.status, result.meters["tokens"]) == ("budget_exceeded", 9010)
        assert reserved_by_a_new_run(server) == RESERVED


def test_calls_in_flight_together_raise_the_reservation_once():
    call = {"id": "a", "type": "stage", "stage": "ChatStage", "arguments": {"const": HELLO}}
    each = {"id": "each", "type": "map", "items": "[1, 2, 3]", "body": "a", "mode": "parallel"}
    with model_server(answer("a", tokens=(9, 5000))) as server:
        pipeline = Pipeline.from_dict({"entry": "each", "nodes": [each, call]})
        asyncio.run((session := Session("r", pipeline, services=server.services)).run())
    assert chat_reservation(session, **HELLO)["tokens"] == RESERVED - 100 + 5000


def test_a_subclass_keeps_a_reservation_of_its_own():
    class Twice(ChatStage):
        """reserve: {tokens: 5000, llm_calls: 2}"""

    result, _ = ask(answer("a"), stage=Twice)
    assert result.reserved == {"tokens": 5000, "llm_calls": 2}
