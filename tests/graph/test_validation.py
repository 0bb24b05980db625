import pytest

from stageflow import Pipeline, PipelineValidationError, Policy, check, register_stage
from tests.graph.builders import (
    Anything,
    call,
    each,
    end,
    entry,
    errors,
    fan,
    fork,
    found,
    guard,
    paid,
    retry,
    road,
    stage,
    wait,
)
from tests.support.graphs import graph, plan

CASES = [
    (graph(stage("a"), end("a")), "duplicate_id", "/nodes/1/id", "Duplicate node id: 'a'"),
    (graph(stage("a\n")), "invalid_id", "/nodes/0/id", r"a\n: an id must be printable text"),
    ({"nodes": [end()], "entry": ""}, "no_entry", "/entry", "The pipeline has no entry"),
    ({"nodes": [end()], "entry": "z"}, "unknown_node", "/entry", "entry 'z' not found in the"),
    (graph(end(), entry()), "entry_not_start", "/nodes/1", "start: an entry node must be"),
    (graph(entry(), entry(node_id="b")), "several_entries", "/nodes/1", "b: a pipeline has at"),
    (graph(entry("a"), stage("a", "start")), "link_to_entry", "/nodes/1/next", "a: next 'start'"),
    (graph(stage("a", "zz")), "unknown_node", "/nodes/0/next", "a: next 'zz' not found in the"),
    (graph(fork("a", None, "z")), "unknown_node", "/nodes/0/else", "a: else 'z' not found"),
    (
        graph(fan("p", [{"id": "b", "entry": "z"}])),
        "unknown_node",
        "/nodes/0/branches/0/entry",
        "p: branches[0].entry 'z' not found",
    ),
    (graph(fan("p", ["a", "a"]), end("a")), "duplicate_branch", "/nodes/0/branches/1", "p: dup"),
    (graph(call("c", "z")), "unknown_subpipeline", "/nodes/0/subpipeline_id", "c: subpipeline 'z'"),
    (
        graph(stage("a", name="Nope")),
        "unknown_stage",
        "/nodes/0/stage",
        "a: stage 'Nope' not found in registry",
    ),
    (
        graph(
            stage(
                "a",
                name="GraphCount",
                arguments={"vars": ["text"]},
                outputs={"totl": "n", "m.$": "1"},
            )
        ),
        "unknown_output",
        "/nodes/0/outputs/totl",
        "a: stage 'GraphCount' has no output 'totl'",
    ),
    (
        graph(stage("a", arguments={"vars": {"v": "vars.x"}})),
        "invalid_name",
        "/nodes/0/arguments/vars/v",
        "a.arguments.vars.v: 'vars.x' is not a valid variable name",
    ),
    (graph(end(artifacts=["a b"])), "invalid_name", "/nodes/0/artifacts/0", "end.artifacts[0]"),
    (graph(entry(x_=5)), "invalid_expression", "/nodes/0/variables/x.$", "start.variables.x.$: an"),
    (graph(entry(x=1, x_="2")), "name_clash", "/nodes/0/variables/x.$", "start: variables gives"),
    (
        graph(entry(a_="vars.b", b_="vars.a")),
        "variable_cycle",
        "/nodes/0/variables/a.$",
        "start: variables depend on each other: a -> b -> a",
    ),
    (graph(each("m", "a", index_var="item"), end("a")), "name_clash", "/nodes/0/index_var", "m: "),
    (
        graph(each("m", "a", collect={"x": "z", "y": "z"}), end("a")),
        "name_clash",
        "/nodes/0/collect",
        "m: collect gathers two names",
    ),
    (graph(wait("w", timeout=1)), "invalid_timeout", "/nodes/0/on_timeout", "w: timeout needs"),
    (graph(wait("w", on_timeout="end"), end()), "invalid_timeout", "/nodes/0/timeout", "w: on_"),
    (
        graph(wait("w", timeout="99999999d", on_timeout="end"), end()),
        "invalid_timeout",
        "/nodes/0/timeout",
        "w: timeout must be",
    ),
]


@pytest.mark.parametrize(("document", "code", "pointer", "opening"), CASES)
def test_each_rule_has_a_code_a_pointer_and_a_message(document, code, pointer, opening):
    [problem] = found(document, plan())
    assert problem[:2] == (code, pointer)
    assert problem[2].startswith(opening)


def test_validate_reports_everything_at_once():
    child = graph(stage("b", name="GraphCont"))
    document = graph(stage("a", "cal"), call("call", "child"), subpipelines={"child": child})
    with pytest.raises(PipelineValidationError) as refusal:
        Pipeline.from_dict(document).validate()
    assert str(refusal.value) == (
        "Pipeline validation failed: a: next 'cal' not found in the graph; "
        "[child] b: stage 'GraphCont' not found in registry"
    )
    assert [(p.node, p.pointer, p.hint) for p in refusal.value.problems] == [
        ("a", "/nodes/0/next", "did you mean 'call'?"),
        ("b", "/subpipelines/child/nodes/0/stage", "did you mean 'GraphCount'?"),
    ]


def test_bad_cel_carries_its_position():
    [problem] = check(graph(fork("c", None, condition="true &&\n  1 >")))
    assert (problem.code, problem.pointer) == ("invalid_expression", "/nodes/0/condition")
    assert problem.position == (2, 6)
    assert problem.message.startswith("c.condition: ")
    assert problem.message.endswith("line 2, column 6")


def test_a_cycle_is_spelled_out_and_needs_the_policys_leave():
    document = graph(entry("loop"), fork("loop", "a"), stage("a", "b"), stage("b", "loop"))
    assert found(document) == [
        ("cycle_not_allowed", "/nodes/3/next", "cycle in the graph: loop -> a -> b -> loop")
    ]
    assert errors(document, Policy(allow_cycles=True)) == []
    assert errors(graph(*road("n", 10_000, "n0")))[0].endswith("n11 -> (9988 more) -> n0")


def test_entry_variables_are_ordered_by_what_they_read():
    node = entry(count_="size(vars)", c_="vars.b", b_="vars.a + vars.host", a=1, d_="vars.count")
    order = Pipeline.from_dict(graph(node)).root.entry_order()
    assert order == ["a", "b.$", "c.$", "count.$", "d.$"]


def test_subpipelines_resolve_outwards_and_never_inwards():
    inner = graph(call("c", "shared"), subpipelines={"shared": graph(end("near"))})
    outer = {"inner": inner, "shared": graph(end("far")), "other": graph(call("c", "shared"))}
    root = Pipeline.from_dict(graph(call("c", "inner"), subpipelines=outer)).root
    assert root.subpipeline("inner").subpipeline("shared").start == "near"
    assert root.subpipeline("other").subpipeline("shared").start == "far"
    assert errors(graph(call("c", "shared"), subpipelines={"inner": inner})) == [
        "c: subpipeline 'shared' not found"
    ]


# The policy


def test_the_policy_marks_the_type_or_the_stage():
    document = graph(each("m", "a"), stage("a"))
    assert found(document, Policy(stages=set(), node_types={"stage"})) == [
        (
            "node_type_not_allowed",
            "/nodes/0/type",
            "m: node type 'map' is not allowed by the policy",
        ),
        ("stage_not_allowed", "/nodes/1/stage", "a: stage 'GraphAny' is not allowed by the policy"),
    ]


@pytest.mark.parametrize("policy", [Policy(stages={"GraphAny"}), Policy(node_types={"entry"})])
@pytest.mark.parametrize("name", ["GraphCount", "GraphPaid"])
def test_a_stage_outside_the_policy_gives_nothing_away(policy, name):
    def answers(stage_name):
        node = stage("a", name=stage_name, arguments={"vars": ["text"]}, outputs={"no": "text"})
        pipeline = Pipeline.from_dict(graph(node, variables={"text": "int"}))
        pipeline.require_runnable(policy)
        problems = [problem._replace(hint=None) for problem in check(pipeline, policy)]
        assert all(name not in (problem.hint or "") for problem in check(pipeline, policy))
        return repr((problems, pipeline.estimate(policy))).replace(stage_name, "?")

    assert answers(name) == answers(name + "x")


def test_being_runnable_takes_a_sound_graph_and_allowed_cycles_but_no_more():
    pipeline = Pipeline.from_dict(graph(stage("a", "a", retry=[retry(9)])))
    pipeline.require_runnable(Policy(stages=set(), allow_cycles=True))
    pipeline.require_runnable(plan(steps=0, max_retries=1))
    with pytest.raises(PipelineValidationError, match="cycle"):
        pipeline.require_runnable()


def test_being_runnable_is_judged_again_for_another_policy_or_registry():
    pipeline = Pipeline.from_dict(graph(stage("a", name="GraphLate")))
    pipeline.require_runnable(Policy(stages=set()))
    with pytest.raises(PipelineValidationError, match="not found in registry"):
        pipeline.require_runnable()
    register_stage("GraphLate")(type("Late", (Anything,), {}))
    pipeline.require_runnable()


@pytest.mark.parametrize(
    ("retriers", "expected"),
    [
        ([retry(3)], []),
        ([retry(4, backoff_rate=1)], ["a: retry asks for 4 attempts, and the policy allows 3"]),
        ([retry(2), retry(50)], []),
        (
            [retry(3, backoff_rate=3)],
            ["a: retry waits 3s between attempts, and the policy allows 2s"],
        ),
        ([retry(3, interval_seconds=99, max_delay_seconds=2)], []),
        ([retry(1, interval_seconds=99)], []),
    ],
)
def test_retries_are_judged_by_what_they_can_reach(retriers, expected):
    document = graph(stage("a", retry=retriers))
    assert errors(document, plan(max_retries=3, max_delay_seconds=2)) == expected


CHILD = {"child": graph(*road("c", 4))}


@pytest.mark.parametrize(
    ("document", "fewest"),
    [
        (graph(*road("n", 7)), 7),
        (graph(fork("c", "n0"), *road("n", 7)), 1),
        (graph(fork("c", "n0", "n4"), *road("n", 7)), 4),
        (graph(each("m", "n0", "end", "[1, 2]"), *road("n", 7), end()), 2),
        (graph(fan("p", ["a0", "b0"], "end"), *road("a", 2), *road("b", 3, "end"), end()), 7),
        (graph(fan("p", ["a0", "end"], "b0"), *road("a", 5), *road("b", 5), end()), 2),
        (graph(guard("t", "n0", "h", "end"), *road("n", 7), stage("h"), end()), 4),
        (graph(guard("t", "a", "h0", "n0"), stage("a", "n2"), *road("h", 5), *road("n", 3)), 3),
        (graph(call("a", "child", "b"), call("b", "child"), subpipelines=CHILD), 10),
        (graph(wait("w", "n0", timeout=1, on_timeout="end"), *road("n", 7), end()), 2),
        (graph(wait("w", "n0"), *road("n", 7)), 8),
        (graph(stage("a", "c"), fork("c", "a", "end"), end()), 3),
    ],
)
def test_steps_refuses_exactly_below_the_shortest_way(document, fewest):
    assert errors(document, plan(steps=fewest)) == []
    [message] = errors(document, plan(steps=fewest - 1))
    assert message.startswith(f"the shortest way through this graph is {fewest} node")


def test_subpipelines_that_each_call_the_next_twice_are_counted_not_walked():
    subpipelines = {
        f"s{i}": graph(call("a", f"s{i + 1}", "b"), call("b", f"s{i + 1}")) for i in range(60)
    }
    document = graph(call("c", "s0"), subpipelines={**subpipelines, "s60": graph(end())})
    assert errors(document, plan(steps=50, depth=4)) == [
        "subpipelines nest 61 deep, and the policy allows 4",
        f"the shortest way through this graph is {3 * 2**60 - 1} nodes, "
        "and the policy allows 50 steps",
    ]


def test_recursion_and_what_is_never_called_are_not_declared_depth():
    calls = [call(f"c{i}", "self") for i in range(150)]
    cases = [{"when": "false", "next": node["id"]} for node in calls]
    subpipelines = {
        "self": graph({"id": "pick", "type": "switch", "cases": cases}, *calls),
        "unused": graph(call("c", "self")),
    }
    document = graph(call("c", "self"), call("stray", "unused"), subpipelines=subpipelines)
    assert errors(document, plan(depth=1, steps=2)) == []


@pytest.mark.parametrize(
    "block",
    [
        lambda here, inner: each(here, inner),
        lambda here, inner: fan(here, [inner]),
        lambda here, inner: guard(here, inner, None),
    ],
    ids=["map", "parallel", "try"],
)
def test_blocks_nest_100_deep_and_no_more(block):
    def nest(levels):
        return graph(*(block(f"b{i}", f"b{i + 1}") for i in range(levels)), end(f"b{levels}"))

    assert errors(nest(100), plan(steps=200)) == []
    assert [code for code, _, _ in found(nest(101))] == ["too_deep"]
    assert [code for code, _, _ in found(nest(3000))] == ["too_deep"]


def test_blocks_and_subpipelines_share_the_ceiling():
    def nest(last, **more):
        return graph(*(each(f"b{i}", f"b{i + 1}") for i in range(50)), last, **more)

    child = {"child": nest(end("b50"))}
    assert found(nest(call("b50", "child"), subpipelines=child))[0][0] == "too_deep"


# Warnings


def test_warnings_do_not_fail_validation():
    arguments = {"vars": {"text": "nam"}, "const": {"start.$": "vars.host ? count : 1"}}
    document = graph(
        entry("a", name="Ada"),
        stage("a", "big", "GraphCount", arguments=arguments),
        paid("big", size=500),
        end(),
        subpipelines={"spare": graph(end())},
        variables={"host": "any"},
    )
    policy = plan(tokens=999)
    assert errors(document, policy) == []
    assert [(p.code, p.message, p.hint) for p in check(document, policy)] == [
        ("unreachable_node", "end: no road leads to this node", None),
        ("unwritten_variable", "a: nothing writes the variable 'nam'", "did you mean 'name'?"),
        (
            "unknown_name",
            "a.arguments.const.start.$: unknown name 'count'",
            "did you mean 'vars.count'?",
        ),
        ("unused_subpipeline", "[spare] no node calls this subpipeline", None),
        ("reservation_exceeded", "big: reserves 1000 tokens, and the policy allows 999", None),
    ]


def test_a_subpipeline_knows_only_its_inputs():
    child = {"child": graph(end(artifacts=["given", "x"]))}
    document = graph(entry("c", x=1), call("c", "child", inputs={"given": "x"}), subpipelines=child)
    assert [message for _, _, message in found(document, severity="warning")] == [
        "[child] end: nothing writes the variable 'x'"
    ]


def test_an_answer_that_decides_a_condition_should_be_declared():
    nodes = [
        {"id": "ask", "type": "wait", "input": "approval", "outputs": {"ok": "ok"}, "next": "if"},
        {"id": "if", "type": "condition", "condition": "!vars.ok", "then": "end"},
        {"id": "end", "type": "terminal"},
    ]
    (warning,) = check({"entry": "ask", "nodes": nodes})
    assert (warning.code, warning.pointer) == ("untyped_answer", "/nodes/0/outputs/ok")
    assert check({"entry": "ask", "nodes": nodes, "variables": {"ok": "bool"}}) == []
