"""A run holds a stage's arguments and outputs to its spec."""

import asyncio
from math import inf, nan

import pytest

from stageflow import (
    BaseStage,
    Context,
    Limits,
    Pipeline,
    PipelineValidationError,
    Session,
    StageContractError,
    StageOutputError,
    register_stage,
)
from stageflow.testing import SpecViolation, isolated_stages, run_stage
from tests.support.graphs import graph, plan

seen = []


class Search(BaseStage):
    """
    types:
      Filter: {field: string, "values?": list<int>}
    arguments:
      text: {type: string, max_length: 10}
      limit: {type: int, optional: true, default: 5, minimum: 1, maximum: 100}
      weight: {type: number, optional: true, maximum: 1}
      mode: {enum: [fast, 1], default: fast}
      filters: {type: list<Filter>, default: [], max_length: 2}
    reserve:
      rows: args.limit + size(args.text)
    """

    async def run(self):
        seen.append(dict(self.arguments))


class Echo(BaseStage):
    """
    arguments: {returned: map, "*": int}
    outputs:
      hits: {type: list<string>, max_length: 2}
      note: {type: string, optional: true}
    reserve: {rows: 3}
    """

    async def run(self):
        self.set_outputs(self.get_arguments()["returned"])


@pytest.fixture(autouse=True)
def stages():
    seen.clear()
    with isolated_stages(Search=Search, Echo=Echo):
        yield


def session(name, arguments, outputs=None, const=None, **document):
    wiring = {"arguments": {"vars": list(arguments), "const": const or {}}}
    node = {"id": "a", "type": "stage", "stage": name, **wiring, "outputs": outputs or {}}
    pipeline = Pipeline.from_dict(graph(node, **document))
    return Session("run", pipeline, Context(arguments), limits=Limits({"rows": 1000}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": ["x" * 5000]}, "'text': expected string, got list"),
        ({"text": None}, "'text': expected string, got null"),
        ({"text": "x" * 11}, "'text': expected a length of at most 10, got 11"),
        ({"limit": True}, "'limit': expected int, got bool"),
        ({"limit": 2.0}, "'limit': expected int, got float"),
        ({"limit": -4}, "'limit': expected at least 1, got -4"),
        ({"limit": 10**5000}, "'limit': expected at most 100, got int"),
        ({"weight": nan}, "'weight': expected at most 1, got nan"),
        ({"weight": inf}, "'weight': expected at most 1, got inf"),
        ({"mode": "slow"}, "'mode': expected one of 'fast', 1, got 'slow'"),
        ({"mode": True}, "'mode': expected one of 'fast', 1, got true"),
        ({"mode": ["fast"]}, "'mode': expected one of 'fast', 1, got list"),
        ({"filters": [{}]}, "'filters'[0]: missing field 'field'"),
        ({"filters": [{"field": ""}] * 3}, "'filters': expected a length of at most 2, got 3"),
        (
            {"filters": [{"field": "", "values": [1, "2"]}]},
            "'filters'[0].values[1]: expected int, got str",
        ),
    ],
    ids=lambda each: each[:40] if isinstance(each, str) else "",
)
def test_an_argument_outside_the_spec_is_refused_and_costs_nothing(arguments, message):
    run = session("Search", {"text": "", **arguments})
    with pytest.raises(StageContractError) as refused:
        asyncio.run(run.run())
    assert str(refused.value) == f"a: Search: argument {message}"
    assert (seen, run.meters.get("rows", 0)) == ([], 0)


def test_null_means_the_default_and_so_cannot_lift_a_bound():
    result = asyncio.run(session("Search", {"text": "ab", "limit": None, "weight": None}).run())
    assert seen == [{"text": "ab", "limit": 5, "weight": None, "mode": "fast", "filters": []}]
    assert result.meters["rows"] == 7


def test_a_uint_is_an_int_within_the_same_bounds():
    def search(n):
        run = session("Search", {"text": ""}, const={"limit.$": f"uint(size(vars.text) + {n})"})
        return asyncio.run(run.run())

    assert search(100).meters["rows"] == 100
    with pytest.raises(StageContractError, match="at most 100, got 101"):
        search(101)


def test_a_graphs_own_type_of_the_same_name_changes_nothing():
    run = session("Search", {"text": "", "filters": [7]}, types={"Filter": "any"})
    with pytest.raises(StageContractError, match="expected Filter, got int"):
        asyncio.run(run.run())


@pytest.mark.parametrize("arguments", [{}, {"text": "", "admin": True}])
def test_a_missing_or_unknown_argument_never_reaches_the_stage(arguments):
    with pytest.raises((PipelineValidationError, StageContractError), match=r"'(text|admin)'"):
        asyncio.run(session("Search", arguments).run())
    assert seen == []


def test_a_star_gives_every_other_argument_its_type():
    with pytest.raises(StageContractError, match="argument 'other': expected int, got str"):
        asyncio.run(session("Echo", {"returned": {}, "fine": 1, "other": "1"}).run())


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"hits": ["a", 1]}, r"output 'hits'\[1\]: expected string, got int"),
        ({"hits": ["a"] * 3}, "output 'hits': expected a length of at most 2"),
        ({"hits": [], "key": "sk-1"}, "output 'key' is not in the spec"),
    ],
)
def test_an_output_outside_the_spec_fails_the_stage_which_is_still_billed(returned, message):
    run = session("Echo", {"returned": returned}, {"all.$": "output"})
    with pytest.raises(StageContractError, match=message):
        asyncio.run(run.run())
    assert run.meters["rows"] == 3
    with pytest.raises(SpecViolation, match=f"Echo: {message}"):
        asyncio.run(run_stage(Echo, {"returned": returned}))


def test_a_missing_output_fails_the_node_that_reads_it():
    assert asyncio.run(session("Echo", {"returned": {"note": None}}).run()).status == "completed"
    with pytest.raises(StageOutputError, match="no output 'hits'"):
        asyncio.run(session("Echo", {"returned": {}}, {"hits": "hits"}).run())


class Counted(str):
    """Counts how often the checker looks at it: a subclass has to be asked for its class."""

    looks = 0

    @property
    def __class__(self):
        Counted.looks += 1
        return Counted


@pytest.mark.parametrize(
    ("start", "grow", "passed"),
    [
        ("rows", ("SetValueStage", {"value.$": "vars.rows"}, "value"), "vars.rows"),
        ("rows", ("SetValueStage", {"value.$": "vars.rows + [{'id': ''}]"}, "value"), "vars.rows"),
        (
            "rows",
            ("AppendListStage", {"list.$": "vars.rows", "value": {"id": ""}}, "list"),
            "vars.rows",
        ),
        ("rows", ("PopListStage", {"items.$": "vars.rows"}, "list"), "vars.rows"),
        ("rows", ("SetValueStage", {"value.$": "vars.rows"}, "value"), "{'all': vars.rows}"),
        (
            "index",
            (
                "MergeDictStage",
                {"dst.$": "vars.rows", "src.$": "{string(vars.i): {'id': ''}}"},
                "merged",
            ),
            "vars.rows",
        ),
    ],
)
def test_a_large_value_is_not_walked_again_on_each_call(start, grow, passed):
    for name, row in (("One", "{id: string}"), ("Two", "{id: string | int}")):
        spec = f"types: {{Row: {row}}}\narguments:\n  rows: list<Row> | map<Row> | map<list<Row>>"
        register_stage(name)(type(name, (Search,), {"__doc__": f"{spec}\nreserve: {{rows: 0}}"}))

    def looks(turns):
        def call(id, stage, const, outputs, next):
            wiring = {"arguments": {"const": const}, "outputs": outputs, "next": next}
            return {"id": id, "type": "stage", "stage": stage, **wiring}

        document = graph(
            call("one", "One", {"rows.$": passed}, {}, "two"),
            call("two", "Two", {"rows.$": passed}, {}, "grow"),
            call("grow", grow[0], grow[1], {grow[2]: "rows", "i.$": "vars.i + 1"}, "again"),
            {"id": "again", "type": "condition", "condition": f"vars.i < {turns}", "then": "one"},
            types={"Row": {"id": "string"}},
            variables={"rows": "list<Row> | map<Row>"},
        )
        rows = [{"id": Counted()} for _ in range(500)]
        rows = rows if start == "rows" else {f"k{n}": row for n, row in enumerate(rows)}
        run = Session(
            "run", Pipeline.from_dict(document), Context({"rows": rows, "i": 0}), policy=plan()
        )
        Counted.looks = 0
        assert asyncio.run(run.run()).context.vars["i"] == turns
        return Counted.looks

    assert 1500 <= looks(30) < looks(2) + 500


def test_a_list_that_fitted_is_checked_where_it_grew():
    grown = {"filters.$": "vars.filters + [{'field': size(vars.text)}]"}
    nodes = [
        {"id": "a", "arguments": {"vars": ["text", "filters"]}, "next": "b"},
        {"id": "b", "arguments": {"vars": ["text"], "const": grown}},
    ]
    document = graph(*({**node, "type": "stage", "stage": "Search"} for node in nodes))
    context = Context({"text": "", "filters": [{"field": "", "values": [0] * 1000}]})
    with pytest.raises(
        StageContractError, match=r"b: Search: argument 'filters'\[1\].field: expected"
    ):
        asyncio.run(Session("run", Pipeline.from_dict(document), context).run())
