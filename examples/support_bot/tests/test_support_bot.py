"""Run with `pytest`, from this project's folder."""

import asyncio
from pathlib import Path

import pytest

from stageflow import (
    BaseStage,
    Context,
    Pipeline,
    Session,
    StageContractError,
    get_stage,
    register_stage,
)
from stageflow.config import load_config
from stageflow.testing import isolated_stages, run_stage

CONFIG = load_config(Path(__file__).parents[1] / "stageflow.toml")


@pytest.fixture(scope="module", autouse=True)
def stages():
    CONFIG.load_stages()


def stage(name, **arguments):
    """Run one stage alone. `run_stage` also holds it to its spec and its reservation."""
    return asyncio.run(run_stage(get_stage(name), arguments))


def run(pipeline, plan="pro", **variables):
    if isinstance(pipeline, str):
        pipeline = Pipeline.from_file(CONFIG.pipelines / pipeline)
    policy = CONFIG.plan(plan).policy
    pipeline.validate(policy)
    session = Session(id="test", pipeline=pipeline, context=Context(vars=variables), policy=policy)
    return asyncio.run(session.run())


@pytest.mark.parametrize(
    ("ticket_id", "topic", "urgency", "article_id"),
    [
        ("T-1001", "billing", "normal", "KB-1"),
        ("T-1002", "account", "normal", "KB-2"),
        ("T-1003", "delivery", "normal", "KB-3"),
        ("T-1004", "account", "high", None),
        ("T-1005", "billing", "low", "KB-4"),
        ("T-1006", "technical", "normal", "KB-5"),
        ("T-1007", "delivery", "normal", "KB-6"),
        ("T-1008", "technical", "high", None),
        ("T-1009", "billing", "low", "KB-7"),
        ("T-1010", "technical", "normal", "KB-8"),
        ("T-1011", "other", "normal", None),
        ("T-1012", "billing", "normal", "KB-1"),
    ],
)
def test_tickets_find_their_topic_and_their_article(ticket_id, topic, urgency, article_id):
    text = stage("LoadTicketStage", ticket_id=ticket_id).outputs["text"]
    assert stage("ClassifyByRulesStage", text=text).outputs == {"topic": topic, "urgency": urgency}
    search = stage("SearchKnowledgeBaseStage", query=text)
    assert (search.outputs["article_id"], search.meters["kb_lookups"]) == (article_id, 1)


def test_a_reply_is_billed_by_the_character():
    sent = stage("SendReplyStage", ticket_id="T-1003", reply="Готово")
    assert (sent.meters["replies_sent"], sent.meters["reply_chars"]) == (1, 6)


def test_a_russian_ticket_is_answered_in_russian_on_the_basic_plan():
    reply = run("rules-only.json", "basic", ticket_id="T-1003").artifacts["reply"]
    assert reply.startswith("Здравствуйте!")
    assert "отправим замену" in reply


def test_a_list_cannot_pass_for_a_short_reply():
    send = {"id": "send", "type": "stage", "stage": "SendReplyStage"}
    send["arguments"] = {"const": {"ticket_id": "T-1001"}, "vars": ["reply"]}
    with pytest.raises(StageContractError, match="'reply': expected string, got list"):
        run(Pipeline.from_dict({"entry": "send", "nodes": [send]}), reply=["x" * 10_000])


def test_a_one_reply_plan_never_sends_two():
    send = {"type": "stage", "stage": "SendReplyStage"}
    send["arguments"] = {"const": {"ticket_id": "T-1001", "reply": "Hello"}}
    nodes = [{"id": "first", **send, "next": "second"}, {"id": "second", **send}]
    result = run(Pipeline.from_dict({"entry": "first", "nodes": nodes}), "basic")
    assert result.status == "budget_exceeded"
    assert [event.type for event in result.history].count("reply_sent") == 1


def test_with_no_model_the_bot_falls_back_to_rules_and_pays_for_no_tokens():
    result = run("support-bot.json")
    assert (result.result, result.artifacts["topic"]) == ({"status": "answered"}, "billing")
    assert not result.meters.get("tokens")


def test_what_the_model_finds_urgent_goes_to_a_person():
    with isolated_stages():

        @register_stage("LlmTriageStage")
        class AlarmedTriage(BaseStage):
            async def run(self):
                self.set_outputs({"topic": "billing", "urgency": "high"})

        result = run("support-bot.json")
    assert (result.result, result.artifacts["queue"]) == ({"status": "escalated"}, "billing")
    assert (result.meters["escalations"], result.meters.get("replies_sent")) == (1, None)


def test_the_trial_plan_stops_before_the_reply_that_it_cannot_pay_for():
    result = run("answer-inbox.json", "trial")
    assert (result.status, result.result["meter"]) == ("budget_exceeded", "cost")
    assert (result.meters["replies_sent"], str(result.cost)) == (3, "0.065")


def test_the_batch_picks_out_the_urgent_tickets():
    result = run("batch-triage.json")
    assert result.artifacts["urgent"] == ["T-1004", "T-1008"]
    assert (result.meters["iterations"], result.meters["kb_lookups"]) == (12, 12)
