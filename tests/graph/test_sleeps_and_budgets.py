"""What validation, the schema and the estimate make of sleeps, prompts and budgets."""

from fractions import Fraction

import pytest
from jsonschema import Draft202012Validator

from stageflow import Limits, Pipeline, Policy, check, pipeline_schema
from tests.graph.builders import call, each, end, entry, found, guard, paid, retry, wait
from tests.support.graphs import graph, plan

AN_HOUR = Policy(limits=Limits(max_sleep_seconds=3600))


def sleep(**fields):
    return {"id": "z", "type": "sleep", **fields}


def budgeted(budget, body="a", handler=None, **more):
    return guard("t", body, handler, budget=budget, **more)


@pytest.mark.parametrize(
    "node",
    [
        sleep(**{"for": 0.5}),
        sleep(**{"for": "1h"}),
        sleep(**{"for.$": "duration('72h')"}),
        sleep(**{"until.$": "now() + duration('72h')"}),
        wait("w", prompt="Refund?", show=["x"]),
        wait("w", **{"prompt.$": "'Refund ' + string(vars.x) + '?'"}),
        budgeted({"tokens": 5000, "pages": 0, "cost": "0.50", "minutes": 1.5}, "end"),
    ],
)
def test_a_sound_node_passes_and_is_kept_as_written(node):
    document = graph(entry(node["id"], x=1), node, end())
    assert found(document, AN_HOUR) == []
    assert Pipeline.from_dict(document).to_dict() == document
    Draft202012Validator(pipeline_schema(AN_HOUR)).validate(document)


@pytest.mark.parametrize(
    ("node", "code", "field", "in_schema"),
    [
        (sleep(), "invalid_sleep", "", True),
        (sleep(**{"for": None}), "invalid_sleep", "", True),
        (sleep(**{"for": 1, "until.$": "now()"}), "invalid_sleep", "", True),
        (sleep(**{"for": "0s"}), "invalid_sleep", "/for", False),
        (sleep(**{"for": -1}), "invalid_value", "/for", True),
        (sleep(**{"for": "soon"}), "invalid_value", "/for", True),
        (sleep(**{"for.$": "1 +"}), "invalid_expression", "/for.$", False),
        (sleep(**{"for.$": "true"}), "type_mismatch", "/for.$", False),
        (sleep(**{"until.$": "'tomorrow'"}), "type_mismatch", "/until.$", False),
        (sleep(**{"for": 3601}), "sleep_exceeded", "/for", True),
        (sleep(**{"for": "3d"}), "sleep_exceeded", "/for", False),
        (wait("w", prompt="a", **{"prompt.$": "'b'"}), "name_clash", "/prompt.$", False),
        (wait("w", show=["a.b"]), "invalid_name", "/show/0", False),
        (budgeted({"steps": 5}, "end"), "invalid_budget", "/budget/steps", True),
        (budgeted({"depth": 5}, "end"), "invalid_budget", "/budget/depth", True),
        (budgeted({"tokens": -1}, "end"), "invalid_value", "/budget/tokens", True),
        (budgeted({"tokens": True}, "end"), "wrong_type", "/budget/tokens", True),
        (budgeted({"cost": "$1"}, "end"), "invalid_value", "/budget/cost", True),
    ],
)
def test_each_mistake_has_its_code_and_place(node, code, field, in_schema):
    document = graph(node, end())
    assert [problem[:2] for problem in found(document, AN_HOUR)] == [(code, f"/nodes/0{field}")]
    assert Draft202012Validator(pipeline_schema(AN_HOUR)).is_valid(document) is not in_schema


def test_showing_a_variable_reads_it():
    [warning] = check(graph(entry("w", amount=1), wait("w", show=["amuont"])))
    assert (warning.code, warning.hint) == ("unwritten_variable", "did you mean 'amount'?")


def test_a_budget_that_would_bound_nothing_is_pointed_out():
    budget = {"token": 500, "dollars": 1, "cost": "1", "fast_output_tokens": 9}
    assert {(each.code, each.hint) for each in check(graph(budgeted(budget), paid("a")))} == {
        ("unknown_meter", "did you mean 'tokens'?"),
        ("unknown_meter", "a budget in money is named 'cost'"),
    }


def test_a_budget_is_exact():
    pipeline = Pipeline.from_dict(graph(budgeted({"a": 0.1, "b": "0.10", "c": 2.0}), end("a")))
    assert pipeline.root.nodes["t"].ceilings() == {
        "a": Fraction(1, 10),
        "b": Fraction(1, 10),
        "c": 2,
    }


BY_DATA = paid("a", arguments={"vars": ["size"]})
TWICE = graph(
    budgeted({"tokens": 500}, "a", then="b"),
    call("a", "child"),
    call("b", "child"),
    subpipelines={"child": graph(each("m", "p"), paid("p"))},
)


@pytest.mark.parametrize(
    ("document", "limits", "most"),
    [
        (graph(budgeted({"tokens": 500}), BY_DATA), {}, 500),
        (graph(budgeted({"calls": 1}), BY_DATA), {}, None),
        (graph(budgeted({"tokens": 500}), paid("a")), {}, 200),
        (graph(budgeted({"tokens": 500}, handler="h"), BY_DATA, paid("h")), {}, 700),
        (graph(budgeted({"tokens": 500}, retry=[retry(3)]), BY_DATA), {}, 1500),
        (graph(budgeted({"tokens": 500}), paid("a", "a2"), paid("a2", "a"), end()), {}, 500),
        (graph(each("m", "t"), budgeted({"tokens": 500}), BY_DATA), {"iterations": 4}, 2000),
        (graph(budgeted({"tokens": 500}, "m"), each("m", "a"), paid("a")), {"iterations": 9}, 500),
        (graph(budgeted({"tokens": 500}, "m"), each("m", "a"), paid("a")), {"iterations": 2}, 400),
        (
            graph(guard("o", "t", None, budget={"tokens": 9}), budgeted({"tokens": 500}), BY_DATA),
            {},
            9,
        ),
        (TWICE, {"iterations": 9}, 500 + 1800),
    ],
)
def test_the_estimate_takes_a_budget_as_a_bound(document, limits, most):
    assert Pipeline.from_dict(document).estimate(plan(**limits)).meters["tokens"].at_most == most


def test_the_time_is_no_constant():
    document = graph(
        paid("a", arguments={"const": {"size.$": "now() > timestamp(0) || true ? 1 : 2"}})
    )
    assert Pipeline.from_dict(document).estimate().meters["tokens"].at_most is None
