"""What each type of node does."""

import asyncio

import pytest

import stageflow
from tests.runtime.kit import (
    each,
    end,
    fail,
    guard,
    nap,
    paths,
    put,
    retry,
    run,
    script,
    session,
    stage,
)
from tests.support.graphs import graph, node, plan
from tests.support.virtual_time import run_virtual


def test_entry_computes_in_dependency_order_and_leaves_the_hosts_names_alone():
    variables = {"c.$": "vars.b + 1", "b.$": "vars.a * 2", "a": 1, "given.$": "1 / 0"}
    result = run(graph(node("start", "entry", variables=variables)), given="mine")
    assert result.context.vars == {"a": 1, "b": 2, "c": 3, "given": "mine"}
    assert (result.status, result.result, result.artifacts) == ("completed", None, {})


def test_an_unset_variable_gives_the_default_then_null_and_a_required_one_is_an_error():
    unset = {"current": "nope"}
    assert run(graph(stage("a", "IncrementStage", out="n", vars=unset))).context.vars == {"n": 1}
    copied = run(graph(stage("a", "CopyValueStage", out="n", vars={"value": "nope"})))
    assert copied.context.vars == {"n": None}
    with pytest.raises(stageflow.StageContractError, match=r"^a: .*'value'.*'nope' is not set"):
        run(graph(stage("a", "SetValueStage", vars={"value": "nope"})))


def test_outputs_are_all_computed_before_any_is_written_then_consumed_then_exposed():
    outputs = {"a.$": "vars.b", "b.$": "vars.a + output.value"}
    swap = stage(
        "s", "SetValueStage", const={"value": 10}, outputs=outputs, consume=["c"], expose={"b": "d"}
    )
    assert run(graph(swap), a=1, b=2, c=3).context.vars == {"a": 2, "b": 11, "d": 11}


def test_a_field_that_the_stage_did_not_return_is_an_error():
    with pytest.raises(stageflow.StageOutputError, match="a: stage 'RtScript' has no output 'x'"):
        run(graph(script("a", outputs={"x": "x"})), a=nap(0))


def test_a_condition_must_give_a_bool():
    with pytest.raises(stageflow.TypeCheckError, match=r"c\.condition: must be a bool, got int"):
        run(graph(node("c", "condition", condition="vars.n", then="end"), end()), n=1)


def test_an_expressions_error_names_its_node_and_field():
    cases = [{"when": "false", "next": "end"}, {"when": "vars.urgncy > 1", "next": "end"}]
    with pytest.raises(stageflow.ExpressionError) as caught:
        run(graph(node("route", "switch", cases=cases), end()), urgency=2)
    expected = "route.cases[1].when: no key 'urgncy' in vars (did you mean 'urgency'?)"
    assert str(caught.value) == expected


def test_a_terminal_cannot_forge_the_engines_status():
    result = run(graph(end("unset", status="budget_exceeded")))
    assert (result.status, result.artifacts) == ("completed", {"unset": None})


def test_a_write_of_the_wrong_type_is_refused_whole():
    outputs = {"ok.$": "1", "order.$": "{'items': [{'qty': string(size(vars))}]}"}
    types = {"Item": {"qty": "int"}, "Order": {"items": "list<Item>"}}
    running = session(
        graph(script("n1", outputs=outputs), types=types, variables={"order": "Order"}), n1=nap(0)
    )
    with pytest.raises(stageflow.TypeCheckError) as caught:
        run_virtual(running.run())
    assert str(caught.value) == "n1: vars.order.items[0].qty: expected int, got str"
    assert not running.context.has_var("ok")


def test_the_starting_frame_is_type_checked():
    with pytest.raises(stageflow.TypeCheckError, match=r"vars\.n: expected int, got bool"):
        run(graph(end(), variables={"n": "int"}), n=True)


def test_branches_merge_their_writes_and_the_join_runs_once():
    document = graph(
        node("fan", "parallel", "join", branches=["a", {"id": "second", "entry": "b"}]),
        put("a", "x", "vars.x + 1", "join", consume=["old"]),
        put("b", "y", "vars.x", "join"),
        put("join", "z", "vars.x + vars.y"),
    )
    result = run(document, x=1, old=0)
    assert result.context.vars == {"x": 2, "y": 1, "z": 3}
    assert paths(result, "stage_started") == ["fan[a]/a", "fan[second]/b", "join"]


@pytest.mark.parametrize(("cancel", "finished"), [(True, 0), (False, 1)])
def test_a_failed_branch_cancels_the_others_or_lets_them_finish(cancel, finished):
    async def late_failure(stage):
        await asyncio.sleep(1)
        raise ValueError("no")

    fan = node("fan", "parallel", branches=["a", "b"], cancel_on_error=cancel)
    running = session(graph(fan, script("a"), script("b")), a=late_failure, b=nap(5))
    with pytest.raises(stageflow.BranchError, match=r"^branch 'a' failed: no") as caught:
        run_virtual(running.run())
    assert isinstance(caught.value.__cause__, ValueError)
    assert caught.value.__notes__ == ["at fan[a]/a in run 'run'"]
    assert [e.type for e in running.event_history].count("stage_completed") == finished


def test_a_map_collects_in_item_order_and_nothing_else_leaves():
    document = graph(
        each("m", "a", index_var="i", collect={"y": "ys", "i": "indexes"}),
        stage("a", "SleepStage", "b", vars={"seconds": "item"}),
        put("b", "y", "vars.item * 2"),
    )
    result = run(document, xs=[3, 1, 2])
    assert result.context.vars == {"xs": [3, 1, 2], "ys": [6, 2, 4], "indexes": [0, 1, 2]}
    assert result.meters["seconds"] == pytest.approx(3, abs=0.1)


def test_a_pass_without_the_collected_name_is_an_error():
    skip = node("c", "condition", condition="vars.item == 0", then="a")
    with pytest.raises(stageflow.StageOutputError, match="each: item 1 did not write 'y'"):
        run(graph(each("each", "c", collect=["y"]), skip, put("a", "y", "1")), xs=[0, 1])


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_passes_that_all_finish_report_the_first_failure_by_position(mode):
    document = graph(
        each("m", "a", mode=mode, cancel_on_error=False),
        stage("a", "SleepStage", "b", vars={"seconds": "item"}),
        stage("b", "FailStage", const={"message.$": "string(vars.item)"}),
    )
    running = session(document, xs=[3, 1])
    with pytest.raises(RuntimeError, match=r"^3"):
        run_virtual(running.run())
    assert running.meters["steps"] == 5


def test_a_handler_sees_the_frame_of_the_last_node_that_completed():
    document = graph(
        guard("g", "a", "h", "end"),
        put("a", "x", "1", "m"),
        each("m", "b", items="[1]"),
        fail("b"),
        put("h", "seen", "vars.x"),
        end("seen", "error"),
    )
    error = {"type": "RuntimeError", "full_type": "builtins.RuntimeError", "message": "boom"}
    assert run(document).artifacts == {"seen": 1, "error": {**error, "node": "m"}}


@pytest.mark.parametrize("name", ["ConnectionError", "OSError", "builtins.OSError", "Exception"])
def test_a_handler_matches_base_classes(name):
    def reset(stage):
        raise ConnectionResetError

    assert run(graph(guard("g", "a", "end", errors=[name]), script("a"), end(ok=1)), a=reset).result


def test_a_road_that_leaves_its_region_goes_on_unprotected():
    document = graph(
        guard("g", "a", "h", "after"),
        put("a", "x", "1", "shared"),
        put("after", "y", "1", "shared"),
        fail("shared"),
        end(id="h"),
    )
    running = session(document)
    with pytest.raises(RuntimeError):
        run_virtual(running.run())
    assert running.context.vars == {"x": 1}


def test_a_node_after_nested_blocks_runs_once():
    document = graph(
        guard("outer", "inner", "h", "after"),
        guard("inner", "fan", None),
        node("fan", "parallel", branches=["a", "b"]),
        put("a", "x", "1", "after"),
        put("b", "y", "1", "after"),
        put("after", "n", "vars.n + 1"),
        end(id="h"),
    )
    assert run(document, n=0).context.vars["n"] == 1


def test_a_subpipeline_sees_only_its_inputs_and_its_terminal_ends_only_it():
    child = graph(
        each("m", "t", items="[1]"),
        put("t", "names", "vars.map(k, k)", "end"),
        end("names", via="child"),
    )
    call = node("c", "subpipeline", "end", subpipeline_id="child", inputs={"a": "x", "b": "unset"})
    call |= {"artifact_outputs": {"got": "names"}, "result_output": "how"}
    result = run(graph(call, end("got", "how"), subpipelines={"child": child}), x=1, hidden=2)
    assert result.artifacts == {"got": ["a", "item"], "how": {"via": "child"}}
    inner = next(e for e in result.history if e.type == "stage_started")
    assert (inner.session_id, inner.path) == ("run:c", "c/m[0]/t")
    assert inner.payload == {"stage": "SetValueStage", "subpipeline_node": "c"}


def test_a_missing_artifact_is_named():
    child = graph(node("c", "condition", condition="false", then="end"), end("y"))
    call = node("c", "subpipeline", subpipeline_id="child", artifact_outputs={"x": "y"})
    with pytest.raises(stageflow.ArtifactNotFoundError, match=r"^c: .* no artifact 'y'"):
        run(graph(call, subpipelines={"child": child}))


def test_endless_recursion_meets_the_engines_ceiling_and_no_try_catches_it():
    call = node("c", "subpipeline", subpipeline_id="again", retry=[retry(2)])
    again = graph(guard("g", "m", "h"), each("m", "c", items="[1, 2]"), call, end(id="h"))
    with pytest.raises(stageflow.NestingError, match="more than 100 levels"):
        run(graph(call, subpipelines={"again": again}))


def test_the_first_matching_retrier_backs_off_and_the_key_stays_the_same():
    seen = []

    def flaky(stage):
        seen.append((round(asyncio.get_running_loop().time()), stage.idempotency_key))
        if len(seen) < 4:
            raise TimeoutError

    retriers = [
        retry(9, ["KeyError"]),
        retry(4, ["OSError"], 1, backoff_rate=3, max_delay_seconds=5),
    ]
    result = run(graph(script("a", retry=retriers)), a=flaky)
    assert [moment for moment, _ in seen] == [0, 1, 4, 9]
    assert len({key for _, key in seen}) == 1
    assert paths(result, "stage_started") == ["a", "a@2", "a@3", "a@4"]


def test_a_retried_try_starts_from_the_frame_that_it_was_given():
    document = graph(
        guard("g", "a", "h", errors=["KeyError"], retry=[retry(3)]),
        put("a", "n", "vars.n + 1", "b"),
        stage("b", "FailStage", const={"message.$": "string(vars.n)"}),
        end(id="h"),
    )
    running = session(document, plan(frame_bytes=99), n=0)
    with pytest.raises(RuntimeError, match=r"^1\n"):
        run_virtual(running.run())
    assert running.meters["steps"] == 9


@pytest.mark.parametrize(("caught", "seen"), [("KeyError", 1), ("RuntimeError", 2)])
def test_an_inner_try_that_fails_writes_nothing(caught, seen):
    document = graph(
        guard("outer", "a", "look", "end"),
        put("a", "x", "1", "inner"),
        guard("inner", "b", "again", "then", errors=[caught]),
        put("b", "x", "2", "c"),
        fail("c"),
        put("again", "y", "0"),
        fail("then"),
        put("look", "seen", "vars.x"),
        end("seen"),
    )
    assert run(document, plan(frame_bytes=999)).artifacts == {"seen": seen}


def test_the_context_follows_a_retried_try_and_keeps_its_last_attempt():
    seen = []

    def look(stage):
        seen.append({k: v for k, v in stage.session.context.vars.items() if k != "look"})
        if len(seen) == 1:
            raise OSError

    document = graph(
        guard("g", "a", None, errors=["KeyError"], retry=[retry(2)]),
        put("a", "n", "vars.n + vars.old", "look", consume=["old"]),
        script("look", "never"),
        put("never", "n", "0"),
    )
    result = run(document, plan(steps=6, frame_bytes=99), n=1, old=2, look=look)
    assert (result.status, seen) == ("budget_exceeded", [{"n": 3}, {"n": 3}])
    assert result.context.vars == {"n": 3, "look": look}


def test_each_visit_has_a_path_of_its_own_whatever_the_ids_hold():
    document = graph(
        put("a#2", "n", "0", "a"),
        put("a", "n", "vars.n + 1", "c"),
        node("c", "condition", condition="vars.n < 2", then="a"),
    )
    assert paths(run(document), "stage_started") == ["a%232", "a", "a#2"]
