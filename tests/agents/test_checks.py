"""What validation, the estimate and the schema say of an agent."""

import jsonschema
import pytest

import stageflow.llm  # noqa: F401
from stageflow import Limits, Pipeline, Policy, check, pipeline_schema
from stageflow.stages.registry import unregister_stage
from stageflow.testing import isolated_stages
from tests.agents.kit import MAIL, agent, refund

REFUND = {"subpipeline": "refund"}
WHOLE = agent(
    "look_up",
    {**MAIL, "approval": True},
    REFUND,
    subpipelines=refund(),
    model="fast",
    max_turns=4,
    max_tokens=500,
    on_limit="hand_over",
    retry=[{"error_equals": ["LlmRateLimited"], "max_attempts": 2}],
) | {"variables": {"email": "string"}}


def found(document, policy=None):
    return [(p.code, p.pointer.removeprefix("/nodes/0")) for p in check(document, policy)]


def fits(document, policy=None):
    return jsonschema.Draft202012Validator(pipeline_schema(policy)).is_valid(document)


def test_a_sound_agent_has_no_problem_and_is_written_back_as_it_was_read():
    assert found(WHOLE) == []
    assert fits(WHOLE)
    assert Pipeline.from_dict(WHOLE).to_dict() == WHOLE


def test_an_agent_needs_no_stage_nodes_in_its_plan():
    policy = Policy({"ChatStage", "look_up"}, {"agent", "terminal"})
    document = agent("look_up", on_limit="hand_over")
    assert (found(document, policy), fits(document, policy)) == ([], True)


@pytest.mark.parametrize(
    ("plan", "problem"),
    [
        ({"node_types": {"stage", "subpipeline", "terminal"}}, ("node_type_not_allowed", "/type")),
        ({"node_types": {"stage", "agent", "terminal"}}, ("node_type_not_allowed", "/tools/2")),
        ({"stages": {"look_up", "mail"}}, ("stage_not_allowed", "")),
        ({"stages": {"look_up", "ChatStage"}}, ("stage_not_allowed", "/tools/1")),
        ({"models": {"dear"}}, ("model_not_allowed", "/model")),
        ({"limits": Limits(max_retries=1)}, ("retry_attempts_exceeded", "/retry/0/max_attempts")),
    ],
)
def test_the_plan_must_allow_the_node_the_chat_stage_the_model_and_every_tool(plan, problem):
    assert found(WHOLE, Policy(**plan)) == [problem]
    assert not fits(WHOLE, Policy(**plan))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"prompt": None}, ("missing_prompt", "/prompt")),
        ({"prompt.$": "'a'"}, ("name_clash", "/prompt.$")),
        ({"system.$": "1"}, ("type_mismatch", "/system.$")),
        ({"tools": ["look_upp"]}, ("unknown_stage", "/tools/0")),
        ({"tools": [{"subpipeline": "nothing"}]}, ("unknown_subpipeline", "/tools/0")),
        ({"tools": ["look_up", "look_up"]}, ("invalid_tool", "/tools/1")),
        ({"tools": [{"approval": True}]}, ("invalid_tool", "/tools/0")),
        ({"tools": [{"stage": "mail", "name": "send mail"}]}, ("invalid_tool", "/tools/0")),
        ({"tools": [{"stage": "mail", "aproval": True}]}, ("unknown_field", "/tools/0/aproval")),
        (
            {"tools": [{"stage": "mail", "const": {"cc": 1}}]},
            ("unknown_argument", "/tools/0/const/cc"),
        ),
        (
            {"tools": [{"stage": "mail", "const": {"to": 1}}]},
            ("type_mismatch", "/tools/0/const/to"),
        ),
        ({"outputs": {"txet": "answer"}}, ("unknown_output", "/outputs/txet")),
        ({"outputs": {"data": "answer"}}, ("unknown_output", "/outputs/data")),
        ({"budget": {"steps": 1}}, ("invalid_budget", "/budget/steps")),
        ({"max_turns": 0}, ("invalid_value", "/max_turns")),
        ({"on_limit": "nowhere"}, ("unknown_node", "/on_limit")),
    ],
)
def test_a_mistake_is_named_where_it_stands(fields, problem):
    errors = [p for p in check(agent(**fields)) if p.severity == "error"]
    assert [(p.code, p.pointer.removeprefix("/nodes/0")) for p in errors] == [problem]


def test_types_that_multiply_cannot_make_a_tools_schema_huge():
    def chain(length):
        types = {f"T{n}": {"a": f"T{n + 1}", "b": f"T{n + 1}"} for n in range(length)}
        document = agent(REFUND, subpipelines=refund(big="T0"), on_limit="hand_over")
        return document | {"types": types | {f"T{length}": "int"}}

    assert found(chain(40)) == []
    assert found(chain(5000)) == [("invalid_tool", "/tools/0")]


def test_the_estimate_counts_max_turns_and_heeds_the_budget():
    def meters(document):
        return {k: v[:2] for k, v in Pipeline.from_dict(document).estimate().meters.items()}

    plain = meters(agent(MAIL, "look_up", model="fast", max_tokens=100))
    assert (plain["llm_calls"], plain["fast_output_tokens"]) == ((1, 8), (100, 800))
    assert (plain["mails"], plain["steps"]) == ((0, 8 * 128), (3, 2 + 8 * 129))
    assert plain["tokens"] == plain["lookups"] == (0, None)
    assert meters(agent())["llm_calls"] == (1, 1)
    assert meters(WHOLE)["llm_calls"][1] == 4 * 2
    bounded = meters(agent("look_up", budget={"tokens": 9000, "lookups": 5}))
    assert (bounded["tokens"], bounded["lookups"]) == ((0, 9000), (0, 5))


def test_an_agent_that_is_its_own_tool_has_no_upper_bound():
    again = {"subpipeline": "again"}
    estimate = Pipeline.from_dict(agent(again, subpipelines={"again": agent(again)})).estimate()
    assert estimate.meters["llm_calls"][:2] == (1, None)


def test_a_host_with_no_model_says_so():
    with isolated_stages():
        unregister_stage("ChatStage")
        [problem] = check(agent(on_limit="hand_over"))
    assert (problem.code, "offers no model" in problem.hint) == ("unknown_stage", True)
