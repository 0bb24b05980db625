"""Lists that grow in a loop, and variables that are read from deep inside blocks."""

import asyncio

import pytest

from stageflow import (
    Context,
    MemoryStore,
    Pipeline,
    Session,
    StepDebugger,
    TypeCheckError,
    get_stage,
    register_stage,
)
from stageflow.testing import run_stage
from stageflow.values import FrozenList, GrownList
from tests.runtime.kit import each, end, guard, put, run, stage, stopped_by
from tests.support.graphs import graph, node, plan

NEXT = "size(vars.xs)"
WAYS = {
    "append": lambda then: stage(
        "add",
        "AppendListStage",
        then,
        None,
        {"value.$": NEXT},
        {"list": "xs"},
        outputs={"list": "xs"},
    ),
    "extend": lambda then: stage(
        "add",
        "ExtendListStage",
        then,
        const={"list.$": "vars.xs", "items.$": f"[{NEXT}]"},
        outputs={"xs.$": "output.list"},
    ),
    "set": lambda then: put("add", "xs", f"vars.xs + [{NEXT}]", then),
    "output": lambda then: stage(
        "add",
        "CopyValueStage",
        then,
        outputs={"xs.$": "vars.xs + [vars.xs[size(vars.xs) - 1] + 1]"},
    ),
}


def growing(way, length, *after, **fields):
    more = node("more", "condition", condition=f"size(vars.xs) < {length}", then="add")
    after = after or [end("xs")]
    return graph(WAYS[way]("more"), {**more, "else": after[0]["id"]}, *after, **fields)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("policy", [plan(), plan(frame_bytes=10**6)], ids=["free", "limited"])
def test_a_growing_list_is_not_copied_on_each_turn(way, policy, monkeypatch):
    copied, since = [], GrownList.since

    def counting(held, start):
        copied.append(len(held) - start)
        return since(held, start)

    monkeypatch.setattr(GrownList, "since", counting)
    document = growing(way, 2000, variables={"xs": "list<int>"})
    result = run(document, policy, {"secrets": {"key": "hunter2"}}, xs=[0])
    assert result.artifacts == {"xs": list(range(2000))}
    assert 2000 <= sum(copied) < 5 * 2000


@register_stage("RtOwnAppend")
class OwnAppend(get_stage("AppendListStage")):
    category = "tests"

    async def run(self):
        await super().run()
        assert type(self.arguments["list"]) is type(self.collected_outputs["list"]) is FrozenList


@pytest.mark.parametrize("way", WAYS)
def test_everyone_else_gets_a_real_list(way):
    seen = []

    async def look(stage):
        seen.extend([stage.arguments["plain"], stage.arguments["computed"]])
        seen.append(stage.session.context.vars["xs"])

    arguments = {"vars": {"do": "look", "plain": "xs", "computed.$": "vars.xs + []"}}
    nodes = [
        node("look", "stage", "own", stage="RtScript", arguments=arguments),
        stage("own", "RtOwnAppend", "nest", const={"value": 1}, vars={"list": "xs"}),
        put("nest", "nested", "{'xs': vars.xs}", "m"),
        each("m", "pass", "end", collect={"item": "items"}),
        put("pass", "y", "1"),
        end("xs", "nested", "items"),
    ]
    result = run(growing(way, 200, *nodes), xs=[0], look=look)
    artifacts = result.artifacts
    for held in [*seen, artifacts["xs"], artifacts["nested"]["xs"], artifacts["items"]]:
        assert isinstance(held, list)
        assert held == list(range(200))
    with pytest.raises(TypeError, match="read-only"):
        seen[0].append(1)


def test_a_debugger_and_a_test_of_one_stage_get_real_lists():
    events = []
    run(growing("append", 100), options={"debugger": StepDebugger(on_event=events.append)}, xs=[0])
    assert events[-1]["vars"] == {"xs": list(range(100))}
    tested = asyncio.run(run_stage("AppendListStage", {"list": [0] * 99, "value": 0}))
    assert tested.outputs == {"list": [0] * 100}


def test_a_node_that_fails_adds_nothing_and_two_lists_may_share_a_start():
    spoil = stage("spoil", "CopyValueStage", outputs={"xs.$": "vars.xs + [-1]", "y.$": "vars.nope"})
    nodes = [
        guard("t", "spoil", None, "left"),
        spoil,
        put("left", "left", "vars.xs + ['l']", "right"),
        put("right", "right", "vars.xs + ['r']", "end"),
        end("xs", "left", "right"),
    ]
    xs = list(range(100))
    artifacts = run(growing("set", 100, *nodes), xs=[0]).artifacts
    assert artifacts == {"xs": xs, "left": [*xs, "l"], "right": [*xs, "r"]}


@pytest.mark.parametrize("way", WAYS)
def test_a_grown_list_is_held_to_its_type_and_to_frame_bytes(way):
    spoiled = growing(way, 100, put("bad", "xs", "vars.xs + ['a']"), variables={"xs": "list<int>"})
    with pytest.raises(TypeCheckError, match=r"vars\.xs\[100\]: expected int, got str"):
        run(spoiled, xs=[0])
    size = len(str({"xs": list(range(300))}).replace(" ", ""))
    result = run(growing(way, 300), plan(frame_bytes=size), xs=[0])
    assert result.meters["peak_frame_bytes"] == size
    assert stopped_by(run(growing(way, 300), plan(frame_bytes=size - 1), xs=[0])) == "frame_bytes"


@pytest.mark.parametrize("in_branch", [False, True])
def test_a_grown_list_outlasts_a_stored_wait(in_branch):
    ask = node("ask", "wait", input="go", outputs={"xs.$": "vars.xs + [output.n]"})
    document = growing("append", 300, ask)
    fan = node("fan", "parallel", branches=["add"])
    pipeline = Pipeline.from_dict(graph(fan, *document["nodes"]) if in_branch else document)

    async def main():
        store = MemoryStore()
        await Session("r", pipeline, Context({"xs": []}), policy=plan(), store=store).run()
        resumed = await Session.restore(store, "r", policy=plan())
        await resumed.input("go", {"n": 300})
        return await resumed.run()

    assert asyncio.run(main()).context.vars["xs"] == list(range(301))


@pytest.mark.parametrize("width", [1, 100])
def test_the_innermost_write_or_removal_wins_under_many_blocks(width):
    nodes = []
    for level in range(40):
        writes = {f"v{level}_{n}.$": str(level) for n in range(width)} | {"last.$": str(level)}
        gone = [f"v{level - 5}_0"] if level >= 5 and level % 2 else []
        inner = f"m{level + 1}" if level < 39 else "end"
        nodes += [
            each(f"m{level}", f"w{level}", items="[0]"),
            stage(f"w{level}", "CopyValueStage", inner, outputs=writes, consume=gone),
        ]
    names = [f"v{level}_0" for level in range(40)]
    artifacts = run(graph(*nodes, end("root", "last", *names)), root="r").artifacts
    kept = {f"v{n}_0": None if n < 35 and not n % 2 else n for n in range(40)}
    assert artifacts == {"root": "r", "last": 39, **kept}
