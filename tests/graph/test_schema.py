import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import stageflow.llm  # noqa: F401 - an agent needs ChatStage
from stageflow import Limits, Policy, pipeline_schema
from tests.graph.builders import each, end, retry, stage, wait
from tests.support.graphs import graph

EXAMPLES = Path(__file__).parents[2] / "examples/support_bot/pipelines"
PLAN = Policy(
    stages={"GraphCount"}, node_types={"stage", "terminal", "wait"}, limits=Limits(max_retries=2)
)


def count(**more):
    return stage("a", name="GraphCount", **more)


@pytest.mark.parametrize("policy", [None, PLAN, Policy(stages=set()), Policy(node_types=set())])
def test_it_is_a_valid_schema(policy):
    Draft202012Validator.check_schema(json.loads(json.dumps(pipeline_schema(policy))))


@pytest.mark.parametrize(
    ("document", "valid"),
    [
        (graph(count(outputs={"total": "n", "m.$": "1"}, retry=[retry(2)])), True),
        (graph(count(arguments={"vars": ["text"]}), wait("w", timeout="1.5h")), True),
        (graph(end(), subpipelines={"s": graph(count())}, types={"A": {"a": "int"}}), True),
        (graph(count(outputs={"other": "n"})), False),
        (graph(count(retry=[retry(3)])), False),
        (graph(count(retry=[{"error_equals": ["*"]}])), False),
        (graph(count(nxt="a")), False),
        (graph(stage("a")), False),
        (graph(each("m", "a")), False),
        (graph(wait("w", timeout="soon")), False),
        (graph(end(), subpipelines={"s": graph(stage("a"))}), False),
        (graph(end(), variables={"a": 5}), False),
        ({"nodes": []}, False),
    ],
)
def test_it_holds_a_document_to_the_policy(document, valid):
    assert Draft202012Validator(pipeline_schema(PLAN)).is_valid(document) is valid


def test_it_describes_what_the_policy_allows_and_nothing_else():
    text = json.dumps(pipeline_schema(PLAN))
    assert "default 0)" in text
    assert not any(word in text for word in ("GraphPaid", "MapNode", "Handler"))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_the_examples_fit_it_but_for_their_own_stages(path):
    schema = pipeline_schema()
    for name in ("StageNode", "Tool"):
        schema["$defs"][name]["properties"]["stage"] = {}
    Draft202012Validator(schema).validate(json.loads(path.read_text("utf-8")))
