"""What is certain to fail when it is reached is an error, and nothing less is."""

from random import Random

import pytest

from stageflow import (
    ExpressionError,
    Pipeline,
    PipelineValidationError,
    Session,
    cel,
    check,
    register_stage,
)
from tests.graph.builders import Anything, call, each, end, entry, fork, found, road, stage
from tests.support.graphs import graph


@register_stage("GraphBounded")
class Bounded(Anything):
    """
    arguments:
      tone: {type: string, enum: [warm, plain], default: plain}
      tags: {type: list<string>, optional: true}
      size: {type: int, maximum: 10, default: 1}
    """


def count(**arguments):
    return graph(stage("a", name="GraphCount", arguments=arguments))


def bounded(**const):
    return graph(stage("a", name="GraphBounded", arguments={"const": const}))


def value(source):
    return graph(entry(x_=source), variables={"a": "any"})


CHILD = {"child": graph(entry("end", total=1), end(artifacts=["total"]))}
CERTAIN = [
    (count(), "missing_argument", "/arguments", None),
    (
        count(vars=["text", "strat"]),
        "unknown_argument",
        "/arguments/vars/1",
        "did you mean 'start'?",
    ),
    (
        count(const={"text": "a", "model.$": "1"}),
        "unknown_argument",
        "/arguments/const/model.$",
        "the arguments are hint, start, text",
    ),
    (count(const={"text": ["a"]}), "type_mismatch", "/arguments/const/text", None),
    (count(const={"text": None}), "type_mismatch", "/arguments/const/text", None),
    (count(vars={"text.$": "1 + 2"}), "type_mismatch", "/arguments/vars/text.$", None),
    (bounded(tone="cold"), "type_mismatch", "/arguments/const/tone", None),
    (bounded(tags=["a", 1]), "type_mismatch", "/arguments/const/tags", None),
    (bounded(size=11), "type_mismatch", "/arguments/const/size", None),
    (graph(fork("c", None, condition="'yes'")), "type_mismatch", "/condition", None),
    (graph(each("m", "end", items="{'a': 1}"), end()), "type_mismatch", "/items", None),
    (graph(entry(x_="'a'"), variables={"x": "int"}), "type_mismatch", "/variables/x.$", None),
    (value("a + 1"), "unknown_name", "/variables/x.$", "did you mean 'vars.a'?"),
    (value("True"), "unknown_name", "/variables/x.$", "did you mean 'true'?"),
    (value("Vars.a"), "unknown_name", "/variables/x.$", "did you mean 'vars'?"),
    (value("output.a"), "unknown_name", "/variables/x.$", "only a node's 'outputs' can read it"),
    (value("sise(vars.a)"), "unknown_function", "/variables/x.$", "did you mean 'size'?"),
    (value("vars.a.fliter(m, m)"), "unknown_function", "/variables/x.$", "did you mean 'filter'?"),
    (value("vars.a.startsWith(1)"), "type_mismatch", "/variables/x.$", None),
    (
        graph(call("c", "child", artifact_outputs={"sum": "totl"}), subpipelines=CHILD),
        "unknown_artifact",
        "/artifact_outputs/sum",
        "did you mean 'total'?",
    ),
]


@pytest.mark.parametrize(("document", "code", "field", "hint"), CERTAIN)
def test_a_certain_failure_is_an_error_and_the_graph_still_opens(document, code, field, hint):
    pipeline = Pipeline.from_dict(document)
    assert pipeline.to_dict() == document
    [problem] = [p for p in check(pipeline) if p.code != "unwritten_variable"]
    assert (problem.severity, problem.code) == ("error", code)
    assert (problem.pointer, problem.hint) == (f"/nodes/0{field}", hint)
    with pytest.raises(PipelineValidationError):
        Session("r", pipeline)


@pytest.mark.parametrize(
    "document",
    [
        count(const={"text": 5}, vars=["text"]),
        count(const={"text": "a", "start": None}),
        count(const={"text.$": "vars.a"}),
        bounded(tone="warm", tags=[], size=10),
        graph(stage("a", arguments={"const": {"whatever": 1}}, outputs={"y.$": "output.x"})),
    ],
)
def test_what_may_succeed_is_no_error(document):
    assert found(document) == []


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("true || nope()", "warning"),
        ("vars.a && b", "warning"),
        ("vars.a ? nope() : 1", "warning"),
        ("false ? nope() : 1", "warning"),
        ("vars.a.map(m, m + b)", "warning"),
        ("vars.?a.orValue(b)", "warning"),
        ("cel.bind(m, nope(), 1)", "warning"),
        ("vars.a || 'yes'", "warning"),
        ("1 / 0", "warning"),
        ("false || nope()", "error"),
        ("a > 1 && b < 2", "error"),
        ("vars.a ? nope() : b", "error"),
        ("true ? nope() : 1", "error"),
        ("b.map(m, m)", "error"),
        ("has(b.c)", "error"),
        ("[1, {'k': b}]", "error"),
        ("cel.bind(m, nope(), m + 1)", "error"),
        ("math.nope(1)", "error"),
        ("'a' ? 1 : 2", "error"),
        ("size(5) + vars.a", "error"),
        ("vars.a + null", "error"),
        ("'abc'.all(m, true)", "error"),
        ("cel.bind(b, 1, b) + math.abs(-1) + size([int, google.protobuf.Duration])", None),
        ("'a' in vars && 1 + 1.5 > 2u", None),
    ],
)
def test_a_mistake_that_an_evaluation_may_pass_by_is_a_warning(source, severity):
    assert {problem.severity for problem in check(value(source))} == {severity} - {None}


FORMS = [
    "({} || {})",
    "({} && {})",
    "({} ? {} : {})",
    "({} == {})",
    "!({})",
    "size({})",
    "[{}]",
    "({}).exists(m, {})",
    "({}).map(m, {})",
    "cel.bind(m, {}, {})",
    "optional.of({}).orValue({})",
]
LEAVES = ["true", "false", "vars.a", "vars.b", "m", "nope()", "1", "[]"]


def expression(dice, depth):
    if not depth or dice.random() < 0.2:
        return dice.choice(LEAVES)
    return dice.choice(FORMS).format(*(expression(dice, depth - 1) for _ in range(3)))


def test_no_values_get_past_a_certain_mistake():
    dice, certain, values = Random(0), 0, [True, False, [], [True]]
    for _ in range(1500):
        program = cel.compile(expression(dice, 3))
        if any(mistake.certain for mistake in program.mistakes({"vars"})):
            certain += 1
            for frame in ({"a": a, "b": b} for a in values for b in values):
                with pytest.raises(ExpressionError):
                    program.evaluate({"vars": frame})
    assert 300 < certain < 1200


def test_a_run_under_way_needs_only_a_sound_structure():
    child = {"child": graph(stage("inner", name="GraphGone"))}
    nodes = [entry("old", x_="nope()"), stage("old", "here", "GraphCount"), stage("here")]
    pipeline = Pipeline.from_dict(graph(*nodes, call("aside", "child"), subpipelines=child))
    pipeline.require_resumable()
    with pytest.raises(PipelineValidationError, match="not found in the graph"):
        Pipeline.from_dict(graph(stage("a", "nowhere"))).require_resumable()


# The bound on the work


def sums(count, terms=5000):
    listed = ",".join(["vars.a+1"] * terms)
    return graph(entry(a=1, **{f"x{i}_": f"[{i},{listed}]" for i in range(count)}))


def test_a_document_too_large_to_check_is_refused_each_time_and_can_still_be_resumed():
    assert check(sums(3)) == []
    pipeline = Pipeline.from_dict(sums(8))
    [problem] = check(pipeline)
    assert (problem.severity, problem.code) == ("error", "too_large")
    pipeline.require_resumable()
    assert check(pipeline) == [problem]  # though every expression is compiled by this time
    with pytest.raises(PipelineValidationError, match="too large to check"):
        Session("r", pipeline)


@pytest.mark.parametrize(
    "node",
    [
        entry(**{f"x{i}_": "(" * 99_000 for i in range(20)}),
        {"id": "s", "type": "switch", "cases": [{"when": "true", "next": None}] * 600_000},
        end(artifacts=["a"] * 600_000),
    ],
    ids=["broken expressions", "cases", "names"],
)
def test_other_kinds_of_work_count_too(node):
    assert check(graph(node))[-1].code == "too_large"


def test_the_most_nodes_and_long_literals_are_within_the_bound():
    assert check(graph(entry("n0", text="x" * 5_000_000), *road("n", 49_999))) == []


def test_the_verdict_on_long_literals_does_not_depend_on_earlier_checks():
    rows = {f"x{i}": [{"n": 1}] * 30_000 for i in range(12)} | {"x12": [{"n": "bad"}]}
    declared = {"types": {"Row": {"n": "int"}}, "variables": dict.fromkeys(rows, "list<Row>")}
    pipeline = Pipeline.from_dict(graph(entry(**rows), **declared))
    assert [pipeline.collect_errors() for _ in range(3)] == [[], [], []]
