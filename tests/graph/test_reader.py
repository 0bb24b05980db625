import copy
import json
import pickle
from datetime import timedelta

import pytest

from stageflow import Pipeline, PipelineDefinitionError, Policy, check
from stageflow.document import Retrier
from stageflow.graph.ceilings import MAX_NESTING, MAX_NODES
from tests.graph.builders import (
    call,
    each,
    end,
    entry,
    errors,
    fan,
    found,
    guard,
    retry,
    road,
    stage,
    wait,
)
from tests.support.graphs import graph


def everything():
    arguments = {"const": {"list": [1, {"a": b"x"}]}, "vars": ["x"]}
    cases = [{"when": "true", "next": None}]
    return graph(
        entry("a", x=[timedelta(1)], y_="1"),
        stage("a", arguments=arguments, retry=[retry(3, interval_seconds=1)], outputs={}),
        stage("b", arguments={"const": {}}, metadata={"ui": {"x": 1}}, consume=["x"]),
        {"id": "s", "type": "switch", "cases": cases},
        fan("p", ["a", {"id": "other", "entry": "b"}], cancel_on_error=True),
        each("m", "a", collect={"x": "xs"}, expose={"x": "y"}),
        guard("t", "a", "b"),
        call("c", "child", inputs={"x": "x"}),
        wait("w", timeout=5, on_timeout="a"),
        end(result={"deep": [[]]}, artifacts=["x"]),
        subpipelines={"child": graph(end(), subpipelines={})},
        types={"Row": {"id": "int"}},
        variables={"row": {"inner": "Row"}},
        metadata={"tags": ["a"]},
        version=1,
        **{"$schema": "schema.json"},
    )


def scribble(value):
    if isinstance(value, (dict, list)):
        for member in list(value.values() if isinstance(value, dict) else value):
            scribble(member)
        value.clear()


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def test_to_dict_gives_the_document_as_it_was_written():
    assert Pipeline.from_dict(everything()).to_dict() == everything()


def test_neither_the_given_dict_nor_a_returned_one_can_change_the_pipeline():
    document = everything()
    pipeline = Pipeline.from_dict(document)
    assert document == everything()
    scribble(document)
    scribble(pipeline.to_dict())
    assert pipeline.to_dict() == everything()


def test_a_pipeline_can_go_to_another_process():
    pipeline = Pipeline.from_dict(everything())
    pipeline.collect_errors()
    assert pickle.loads(pickle.dumps(pipeline)).to_dict() == everything()


def test_check_looks_past_a_malformed_node_and_does_not_blame_it_twice():
    broken = {"id": "b", "type": "stage", "next": "end"}
    document = graph(stage("a", "b"), broken, stage("c", "zz"), end(), extra=1)
    assert [message for _, _, message in found(document, Policy(node_types={"stage"}))] == [
        "b: 'stage' is required",
        "unknown key 'extra'",
        "c: next 'zz' not found in the graph",
        "end: node type 'terminal' is not allowed by the policy",
    ]


def test_a_host_object_in_a_literal_passes_through():
    handle = object()
    document = graph(stage("a", arguments={"const": {"db": handle}}))
    assert Pipeline.from_dict(document).root.nodes["a"].bindings()[0]["db"] is handle


@pytest.mark.parametrize(
    ("node", "code", "pointer", "message"),
    [
        ({"id": "a", "type": "stage"}, "missing_field", "/stage", "a: 'stage' is required"),
        ({"id": "a"}, "missing_field", "/type", "a: 'type' is required"),
        (stage("a", nxt="b"), "unknown_field", "/nxt", "a: unknown key 'nxt'"),
        (stage("a", 5), "wrong_type", "/next", "a.next: expected a string or null, got 5"),
        (stage(""), "invalid_value", "/id", "nodes[0].id: must not be empty"),
        (stage("x" * 201), "invalid_value", "/id", "nodes[0].id: is longer than 200 characters"),
        (7, "wrong_type", "", "nodes[0]: expected an object, got 7"),
        (fan("a", []), "invalid_value", "/branches", "a.branches: must not be empty"),
        (
            stage("a", outputs={"x/y~": 1}),
            "wrong_type",
            "/outputs/x~1y~0",
            "a.outputs.x/y~: expected a string, got 1",
        ),
        (
            stage("a", retry=[retry(True)]),
            "wrong_type",
            "/retry/0/max_attempts",
            "a.retry[0].max_attempts: expected a whole number, got true",
        ),
        (
            stage("a", retry=[retry(2, interval_seconds=float("nan"))]),
            "invalid_value",
            "/retry/0/interval_seconds",
            "a.retry[0].interval_seconds: must be at least 0, not nan",
        ),
        (
            each("a", "b", mode="both"),
            "invalid_value",
            "/mode",
            "a.mode: expected one of 'parallel', 'sequential', got 'both'",
        ),
        (
            wait("a", timeout="5s\n"),
            "invalid_value",
            "/timeout",
            r"a.timeout: expected a duration such as '90s', '15m', '1.5h' or '7d', got '5s\n'",
        ),
    ],
)
def test_a_wrong_shape_names_its_place_and_cause(node, code, pointer, message):
    assert found({"nodes": [node]}) == [(code, f"/nodes/0{pointer}", message)]


def test_every_wrong_shape_is_reported_at_once_subpipelines_included():
    pick = {"id": "pick", "type": "switch", "cases": [{"next": "a"}], "defualt": "a"}
    document = graph(pick, subpipelines={"child": {"nodes": []}}, extra=1)
    with pytest.raises(PipelineDefinitionError) as refusal:
        Pipeline.from_dict(document)
    assert str(refusal.value) == (
        "Pipeline schema validation failed: pick.cases[0]: 'when' is required; "
        "pick: unknown key 'defualt'; unknown key 'extra'; [child] nodes: must not be empty"
    )
    assert refusal.value.problems[1].hint == "did you mean 'default'?"
    assert refusal.value.problems[3].pointer == "/subpipelines/child/nodes"


@pytest.mark.parametrize("document", [None, [], "text", 5, {}, {"nodes": None}, {1: 2}])
def test_what_is_no_pipeline_at_all_is_a_problem_not_a_crash(document):
    assert {problem.severity for problem in check(document)} == {"error"}


def test_problems_are_capped_and_echo_little():
    problems = check({"nodes": [stage(f"n{i}", **{"k" * 10_000: 1}) for i in range(500)]})
    assert len(problems) == 100
    assert len(json.dumps([problem.to_dict() for problem in problems])) < 100 * 1000


def test_a_literal_may_nest_200_levels_and_no_more():
    assert errors(graph(entry(x=nested(200)))) == []
    for depth in (201, 100_000):
        assert found(graph(entry(x=nested(depth))))[0][:2] == ("too_deep", "/nodes/0/variables/x")


def test_a_document_that_contains_itself_is_refused():
    document = graph(end())
    document["metadata"] = {"self": document}
    assert found(document)[0][0] == "too_deep"
    document = graph(end())
    document["subpipelines"] = {"a": document, "b": document}
    assert found(document)[0][0] == "too_deep"


def test_the_node_ceiling_counts_subpipelines():
    half = graph(*road("n", MAX_NODES // 2))
    assert errors({**half, "subpipelines": {"child": half}}) == []
    assert found({**half, "subpipelines": {"child": half, "more": graph(end())}}) == [
        ("too_many_nodes", "/nodes", "the pipeline has more than 50,000 nodes")
    ]


def test_subpipelines_may_be_declared_100_deep():
    document = graph(end())
    for _ in range(MAX_NESTING):
        document = graph(call("c", "child"), subpipelines={"child": document})
    pipeline = Pipeline.from_dict(document)
    assert pipeline.collect_errors() == []
    assert pipeline.estimate().meters["steps"][:2] == (101, 101)
    assert found(graph(end(), subpipelines={"child": copy.copy(document)}))[0][0] == "too_deep"


def test_vars_wins_over_const_whatever_the_form():
    const = {"a": 1, "b.$": "2", "c": 3, "d.$": "4"}
    node = stage("s", arguments={"const": const, "vars": {"a.$": "5", "b": "x"}})
    bindings = Pipeline.from_dict(graph(node)).root.nodes["s"].bindings()
    assert bindings == ({"c": 3}, {"b": "x"}, {"a": "5", "d": "4"})


@pytest.mark.parametrize(
    ("timeout", "seconds"), [(2, 2), (0.5, 0.5), ("90s", 90), ("1.5h", 5400), ("7d", 604_800)]
)
def test_a_timeout_is_read_as_seconds(timeout, seconds):
    node = Pipeline.from_dict(graph(wait("w", timeout=timeout))).root.nodes["w"]
    assert node.seconds() == seconds


def test_a_pause_never_overflows():
    assert [Retrier(["*"]).pause(n) for n in (1, 2, 3, 10**9)] == [1, 2, 4, float("inf")]
    assert Retrier(["*"], max_delay_seconds=9).pause(10**9) == 9
    assert Retrier(["*"], interval_seconds=0).pause(10**9) == 0


def test_a_file_with_a_bom_and_crlf_reads_as_a_clean_one(tmp_path):
    document = graph(entry(имя="Ада"))
    text = json.dumps(document, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "p.json").write_bytes(text.encode("utf-8-sig"))
    assert Pipeline.from_file(tmp_path / "p.json").to_dict() == document


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  "nodes": [,]}', "line 2, column 13"),
        (b'{"id": "a", "next": 1, "next": 2}', "'next' is repeated in the object with id 'a'"),
        (b'{"a": NaN}', "NaN is not a JSON value"),
        (b'{"a": 1e999}', "too large"),
        (b'"\xff"', "not UTF-8"),
        (b"[" * 100_000, "nests more than 200"),
        (b"", "line 1, column 1"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_json_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "p.json").write_bytes(content)
    with pytest.raises(PipelineDefinitionError, match=rf"p\.json: .*{cause}"):
        Pipeline.from_file(tmp_path / "p.json")


def test_a_version_too_long_to_print_is_one_of_our_errors():
    with pytest.raises(PipelineDefinitionError, match="version: expected"):
        Pipeline.from_dict({"nodes": [{"id": "a", "type": "entry"}], "version": 10**5000})
