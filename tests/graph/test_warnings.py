"""What is probably a mistake gets a warning with a hint, and what is right gets none."""

import json

import pytest

from stageflow import Pipeline, PipelineDefinitionError, Policy, check, register_stage
from stageflow.wording import misspelt
from tests.graph.builders import Anything, each, end, entry, fork, paid, retry, stage
from tests.support.graphs import graph, plan


class GraphThrottledError(Exception):
    pass


@register_stage("GraphLookup")
class Lookup(Anything):
    """
    types:
      User: {name: string, address: {city: string}, extra: any, tags: map<string>}
    outputs:
      user: User?
    """


def warnings(document, policy=None):
    problems = check(document, policy)
    assert all(problem.severity == "warning" for problem in problems), problems
    return [(problem.code, problem.hint) for problem in problems]


def given(name="GraphAny", /, **const):
    return graph(stage("a", name=name, arguments={"const": const}))


@pytest.mark.parametrize(
    ("document", "hint"),
    [
        (given(text="Hello {{name}}"), 'compute the value: "text.$": "vars.name"'),
        (given(to=[{"a": "{{ vars.user.id }}"}]), 'compute the value: "to.$": "vars.user.id"'),
        (given(text="Hello ${name}"), 'compute the value: "text.$": "vars.name"'),
        (graph(entry(copy="vars.name")), 'compute the value: "copy.$": "vars.name"'),
        (given("TemplateStage", template="{{a}}", a=1), "write {a}, and pass it as an argument"),
        (graph(end(result={"a": "{{a}}"})), "a result is literal; return variables in 'artifacts'"),
        (given(text="Hello {{name}}", name="Ada"), None),
        (given("TemplateStage", template="${sum}", sum=1), None),
        (given(text='{{"json": 1}} costs $5 {name} in vars.py'), None),
    ],
)
def test_a_placeholder_in_a_literal(document, hint):
    assert warnings(document) == ([("placeholder", hint)] if hint else [])


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("TimeoutEror", "did you mean 'TimeoutError'?"),
        ("valueerror", "did you mean 'ValueError'?"),
        ("stageflow.ExpresionError", "did you mean 'ExpressionError'?"),
        ("GraphThrotledError", "did you mean 'GraphThrottledError'?"),
        ("States.ALL", "name an error's class, or '*' for any"),
        ("PolicyViolationError", "it ends the run"),
        *((name, None) for name in ("*", "OSError", "json.JSONDecodeError", "GraphThrottledError")),
    ],
)
def test_a_name_that_no_error_has(name, hint):
    handlers = {"except": [{"error_equals": [name], "next": None}]}
    nodes = (
        {"id": "t", "type": "try", "body": "a", **handlers},
        stage("a", retry=[retry(2, [name])]),
    )
    assert warnings(graph(*nodes)) == [("unknown_error", hint)] * (2 if hint else 0)


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("user.nmae", "did you mean 'name'?"),
        ("user.address.zip", "the fields are city"),
        ("user.name.first", ""),
        *((path, None) for path in ("user.address.city", "user.extra.a", "user.tags.a", "user.?b")),
    ],
)
def test_a_field_that_the_type_lacks(path, hint):
    outputs = {"user": "user", "b.$": f"output.{path} == 1"}
    look = stage("a", "c", "GraphLookup", outputs=outputs)
    document = graph(look, fork("c", None, condition=f"vars.{path} == 1"))
    assert warnings(document) == ([] if hint is None else [("missing_member", hint or None)] * 2)


def test_a_field_that_the_outputs_or_a_declared_type_lack():
    document = graph(stage("a", name="GraphLookup", outputs={"b.$": "output.usr"}))
    assert warnings(document) == [("missing_member", "did you mean 'user'?")]
    document = graph(entry(b_="vars.row.qyt"), variables={"row": {"qty": "int"}})
    assert warnings(document) == [("missing_member", "did you mean 'qty'?")]


def test_reservations_that_no_road_avoids_are_added_up():
    straight = graph(paid("a", "b"), paid("b", "c"), paid("c"))
    [warning] = check(straight, plan(tokens=599))
    assert warning.message == "even the cheapest road needs 600 tokens, and the policy allows 599"
    assert (warning.severity, warning.code) == ("warning", "reservation_exceeded")
    assert warning.hint
    assert warnings(straight, plan(tokens=600)) == []
    assert warnings(graph(paid("a", "c"), fork("c", "b"), paid("b")), plan(tokens=200)) == []
    listed = graph(each("m", "a", items="[1, 2, 3]"), stage("a"))
    assert [code for code, _ in warnings(listed, plan(iterations=2))] == ["reservation_exceeded"]


@pytest.mark.parametrize(
    ("word", "name", "is_typo"),
    [
        ("LlmReplyStage", "SendReplyStage", False),
        ("LlmStage", "LogStage", False),
        ("KeyError", "OSError", False),
        ("a", "b", False),
        ("total", "title", False),
        ("SendRelpyStage", "SendReplyStage", True),
        ("SendReply", "SendReplyStage", True),
        ("SendReplyStgae", "SendReplyStage", True),
        ("maxTokens", "max_tokens", True),
        ("nxt", "next", True),
        ("subpipline_di", "subpipeline_id", True),
    ],
)
def test_a_hint_is_only_for_what_looks_like_a_typo(word, name, is_typo):
    assert misspelt(word, ["unrelated", name]) == (name if is_typo else None)


def test_a_stage_that_the_plan_lacks_is_not_taken_for_a_typo():
    policy = Policy(stages={"SetValueStage", "AppendListStage"})
    assert check(graph(stage("a", name="ExtendListStage")), policy)[0].hint is None
    assert "SetValueStage" in check(graph(stage("a", name="SetValeuStage")), policy)[0].hint


TEXT = json.dumps(graph(end("é")), indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```json\n{TEXT}\n```\n", "line 1, column 1: the JSON is inside a Markdown fence"),
        (f"Here it is:\n\n```\n{TEXT}\n```", "Markdown fence"),
        (f"{TEXT}\n```", "Markdown fence"),
        (f"// mine\n{TEXT}", "JSON has no comments"),
        (f"# mine\n{TEXT}", "JSON has no comments"),
        (TEXT.replace('\n "nodes"', '\n /* all */ "nodes"'), "line 3, column 2: JSON has no comm"),
        ('{"nodes": [1,\n]}', "no comma after the last item"),
        (TEXT.replace('"', "'"), "double quotes"),
        ('{"entry": None}', "true, false and null"),
        (" \n", "there is no text"),
        ('{"nodes" []}', "Expecting ':' delimiter"),
    ],
)
def test_text_that_is_not_json_is_told_why(tmp_path, text, cause):
    (tmp_path / "graph.json").write_text(text, "utf-8")
    with pytest.raises(PipelineDefinitionError, match=cause):
        Pipeline.from_file(tmp_path / "graph.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    (tmp_path / "graph.json").write_text(TEXT, encoding, newline="\r\n")
    assert Pipeline.from_file(tmp_path / "graph.json").to_dict() == json.loads(TEXT)


def test_a_pipeline_shows_its_entry_and_nodes_and_cannot_be_changed_through_them():
    document = graph(entry("a"), stage("a", outputs={"x": "y"}))
    pipeline = Pipeline.from_dict(document)
    assert pipeline.entry == "start"
    assert [(n.id, n.type) for n in pipeline.nodes] == [("start", "entry"), ("a", "stage")]
    pipeline.nodes[1].outputs.clear()
    with pytest.raises(AttributeError):
        pipeline.entry = "a"
    assert pipeline.to_dict() == document
