"""Stages that are typed functions."""

import asyncio
import functools
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, ConfigDict, Field, field_validator

from stageflow import (
    Context,
    Described,
    Limits,
    MemoryStore,
    Pipeline,
    RegistryError,
    Session,
    StageContext,
    StageContractError,
    get_stage,
    get_stages,
    pipeline_schema,
    stage,
)
from stageflow.testing import SpecViolation, isolated_stages, run_stage
from tests.support.graphs import graph


@pytest.fixture(autouse=True)
def own_registry():
    with isolated_stages():
        yield


class Lead(BaseModel):
    company: str = Field(description="Where they work")
    employees: int = Field(gt=0)

    @field_validator("company")
    @classmethod
    def is_known(cls, company):
        if company == "?":
            raise ValueError("No such company")
        return company


class Colour(Enum):
    RED = "red"


class Point(TypedDict):
    x: int
    label: NotRequired[Annotated[str, Described(en="A name", ru="Имя")]]


@dataclass
class Shape:
    corner: Point
    drawn: date = date(2020, 1, 2)


class Tree(TypedDict):
    children: "list[Tree]"


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    due_on: date = Field(alias="dueOn")


class Left(BaseModel):
    next: "Left | Right | None"


class Right(BaseModel):
    next: "Left | Right | None"


Left.model_rebuild()
ACME = {"company": "Acme", "employees": 40}
NOON = datetime(2020, 1, 2, 12, tzinfo=UTC)


def outputs(function, /, **arguments):
    return asyncio.run(run_stage(function, arguments)).outputs


def taking(annotation, seen, **options):
    async def subject(value: annotation) -> None:
        seen.append(value)

    return stage(**options)(subject)


def session(name, arguments, **options):
    node = {"id": "a", "type": "stage", "stage": name, "arguments": {"vars": list(arguments)}}
    node["outputs"] = {"out.$": "output"}
    return Session("run", Pipeline.from_dict(graph(node)), Context(arguments), **options)


def test_a_function_has_a_spec_a_reservation_and_a_context():
    @stage(reserve={"lookups": "args.depth"}, category="crm", timeout=5, secrets=["KEY"])
    async def enrich(
        ctx: StageContext, email: str, depth: Annotated[int, Field(ge=1, le=3)] = 2
    ) -> Lead:
        """Look a person up.

        Args:
            email: Their address,
                at work.
        """
        ctx.charge(lookups=1)
        return Lead(company=email.partition("@")[2], employees=depth)

    result = asyncio.run(run_stage(enrich, {"email": "a@acme"}, secrets={"KEY": "k-1"}))
    assert result.outputs == {"company": "acme", "employees": 2}
    assert (result.reserved, result.meters) == ({"lookups": 2}, {"lookups": 1})
    specs = get_stage("enrich").get_specs()
    told = [specs[key] for key in ("description", "category", "timeout", "secrets")]
    assert told == ["Look a person up.", "crm", 5, ["KEY"]]
    email, depth = specs["arguments"]
    assert (email["type"], email["description"]) == ("string", "Their address, at work.")
    assert (depth["default"], depth["schema"]) == (
        2,
        {"type": "integer", "minimum": 1, "maximum": 3},
    )
    assert [(f["name"], f["description"]) for f in specs["outputs"]] == [
        ("company", "Where they work"),
        ("employees", ""),
    ]


@pytest.mark.parametrize(
    "docstring",
    [
        "Adds.\n\nArgs:\n    n (int): How many\n\nReturns:\n    The sum",
        "Adds.\n\n:param int n: How many\n:returns: The sum",
        "Adds.\n\nParameters\n----------\nn : int\n    How many\n\n"
        "Returns\n-------\nint\n    The sum",
    ],
)
def test_descriptions_come_from_the_usual_docstrings(docstring):
    def add(n: int) -> int: ...

    add.__doc__ = docstring
    stage(add)
    specs = get_stage("add").get_specs()
    told = [each["description"] for each in (specs, *specs["arguments"], *specs["outputs"])]
    assert told == ["Adds.", "How many", "The sum"]


@pytest.mark.parametrize(
    ("annotation", "given", "received"),
    [
        (float, 1, 1.0),
        (str | None, None, None),
        (Literal["a", "b"], "b", "b"),
        (Colour, "red", Colour.RED),
        (date, "2020-01-02", date(2020, 1, 2)),
        (datetime, "2020-01-02T12:00:00Z", NOON),
        (datetime, NOON, NOON),
        (Decimal, "0.10", Decimal("0.10")),
        (Decimal, 0.1, Decimal("0.1")),
        (Lead, ACME, Lead(**ACME)),
        (list[Lead] | None, [ACME] * 2000, [Lead(**ACME)] * 2000),
        (Sequence[Lead], [ACME], [Lead(**ACME)]),
        (Shape, {"corner": {"x": 1}}, Shape({"x": 1})),
        (Tree, {"children": [{"children": []}]}, {"children": [{"children": []}]}),
        (Strict, {"dueOn": "2020-01-02"}, Strict(dueOn=date(2020, 1, 2))),
        (tuple[int, str], [1, "a"], (1, "a")),
        (set[int], [1, 1], {1}),
        (set[str], [*map(str, range(9000))], {*map(str, range(9000))}),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (list[int], [], []),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_function_gets_real_objects(annotation, given, received):
    seen = []
    assert outputs(taking(annotation, seen), value=given) == {}
    assert seen == [received] and type(seen[0]) is type(received)


@pytest.mark.parametrize(
    ("annotation", "given", "message"),
    [
        (int, "1", ": expected int, got str"),
        (float, True, ": expected number, got bool"),
        (float, 10**400, ": input should be a valid number"),
        (Literal["a", "b"], "c", ": expected one of 'a', 'b', got 'c'"),
        (Colour, "blue", ": expected one of 'red', got 'blue'"),
        (Annotated[int, Field(le=3)], 4, ": expected at most 3, got 4"),
        (Annotated[int, Field(multiple_of=2)], 3, ": input should be a multiple of 2"),
        (Annotated[float, Field(lt=1)], float("nan"), ": input should be less than 1"),
        (Annotated[str, Field(min_length=2)], "a", ": string should have at least 2"),
        (Annotated[str, Field(pattern="^(a+)+$")], "a" * 9999 + "!", ": string should match"),
        (Annotated[Decimal, Field(le=5)], "5.01", ": input should be less than or equal to 5"),
        (Annotated[date, Field(gt=date(2020, 1, 1))], "2019-01-01", ": input should be greater"),
        (Annotated[list[int], Field(min_length=2)], [1], ": list should have at least 2"),
        (Decimal, "NaN", ": input should be a finite number"),
        (date, "2020-13-01", ": input should be a valid date"),
        (datetime, "20300131", ": expected a date such as 2030-01-31, got '20300131'"),
        (Strict, {"dueOn": "86400"}, ".dueOn: expected a date such as"),
        (Lead, {**ACME, "employees": "40"}, ".employees: expected int, got str"),
        (Lead, {**ACME, "company": "?"}, ".company: no such company"),
        (list[Lead], [ACME] * 900 + [{**ACME, "employees": 0}], "[900].employees: input should"),
        (Shape, {"corner": {}}, ".corner: missing field 'x'"),
        (Strict, {"dueOn": "2020-01-02", "x": 1}, ": unexpected field 'x'"),
        (Mapping[str, Any], {1: 2}, ": the key 1: expected string, got int"),
        (set[int], [n * (2**61 - 1) for n in range(30_000)], ": more than 5,000 members"),
        (dict[str, list[list[int]]], {"a": [[0] * 1000] * 1000}, ": more than 250,000 members"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_constraint_holds_before_the_reservation(annotation, given, message):
    seen = []
    taking(annotation, seen, reserve={"calls": 1})
    run = session("subject", {"value": given}, limits=Limits({"calls": 0}))
    with pytest.raises(StageContractError, match=re.escape(f"subject: argument 'value'{message}")):
        asyncio.run(run.run())
    assert (seen, run.meters.get("calls", 0)) == ([], 0)


def test_a_list_or_a_dict_is_the_functions_own_and_a_sequence_or_a_mapping_is_shared():
    @stage
    async def change(own: dict[str, Any], rows: Sequence[int], index: Mapping[str, int]) -> dict:
        own["xs"].append(2)
        for shared in (rows, index):
            with pytest.raises(TypeError, match="read-only"):
                shared.clear()
        return own

    result = asyncio.run(session("change", {"own": {"xs": [1]}, "rows": [], "index": {}}).run())
    assert (result.context.vars["own"], result.context.vars["out"]) == (
        {"xs": [1]},
        {"result": {"xs": [1, 2]}},
    )


def test_defaults_are_real_objects_too_and_fresh_for_each_call():
    counter = iter(range(9))

    @stage
    async def defaults(
        number: Annotated[int, Field(default_factory=lambda: next(counter))],
        colour: Colour = Colour.RED,
        seen: list[int] = [],  # noqa: B006
        size: int = Field(3, le=5),
        day: date | None = None,
        **others: date,
    ) -> str:
        seen.append(number)
        return f"{colour.name} {seen} {size} {day} {[each.year for each in others.values()]}"

    assert outputs(defaults) == {"result": "RED [0] 3 None []"}
    assert outputs(defaults, size=None, then="2020-01-02") == {"result": "RED [1] 3 None [2020]"}


@pytest.mark.parametrize(
    ("annotation", "returned", "expected"),
    [
        (None, None, {}),
        (int | None, None, {"result": None}),
        (bytes, b"\xff", {"result": b"\xff"}),
        (Decimal, Decimal("1.50"), {"result": "1.50"}),
        (Any, {"at": NOON}, {"result": {"at": "2020-01-02T12:00:00Z"}}),
        (list[Lead], [Lead(**ACME)], {"result": [ACME]}),
        (dict[int, int], {1: 2}, {"result": {"1": 2}}),
        (Lead | None, Lead(**ACME), {"result": ACME}),
        (Point, {"x": 1}, {"x": 1}),
        (Shape, Shape({"x": 1}), {"corner": {"x": 1}, "drawn": "2020-01-02"}),
        (Tree, {"children": [{"children": []}]}, {"children": [{"children": []}]}),
        (Strict, Strict(dueOn=date(2020, 1, 2)), {"dueOn": "2020-01-02"}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_frame_holds_the_json_form_with_or_without_a_store(annotation, returned, expected):
    @stage
    async def give() -> annotation:
        return returned

    assert outputs(give) == expected
    assert asyncio.run(session("give", {}, store=MemoryStore()).run()).context.vars == {
        "out": expected
    }


@pytest.mark.parametrize(
    ("annotation", "returned", "message"),
    [
        (int, "1", "output 'result': expected int, got str"),
        (None, 1, "output 'result' is not in the spec"),
        (Annotated[int, Field(gt=0)], 0, "output 'result': input should be greater than 0"),
        (Point, {"x": "1"}, "output 'x': input should be a valid integer"),
        (Shape, Shape({"x": "1"}), "output 'corner'.x: expected int, got str"),
        (Lead, None, "it returned null"),
        (Any, object(), "output 'result': unable to serialize"),
    ],
)
def test_a_wrong_return_breaks_the_spec(annotation, returned, message):
    async def give() -> annotation:
        return returned

    with pytest.raises(SpecViolation, match=f"give: {message}"):
        outputs(give)


def test_a_plain_def_runs_in_a_thread_and_can_still_be_called():
    @stage(name="Where")
    def where(n: int):
        return threading.current_thread() is threading.main_thread() if n else None

    assert (where(1), outputs("Where", n=1), outputs(where, n=0)) == (True, {"result": False}, {})


def test_a_decorated_function_and_quoted_annotations_work():
    class Count(TypedDict):
        of: int

    @dataclass
    class Local:
        n: int
        count: "Count | None" = None

    async def double(ctx: "StageContext", value: "Local") -> "Local":
        value.n *= (await ctx.wait_input("factor"))["payload"]["by"]
        return value

    wrapped = stage(functools.wraps(double)(lambda **arguments: double(**arguments)))
    result = asyncio.run(run_stage(wrapped, {"value": {"n": 2}}, inputs={"factor": {"by": 3}}))
    assert result.outputs == {"n": 6, "count": None}


def test_a_function_can_be_a_double():
    def instant(seconds: float = 0) -> None: ...

    with isolated_stages(SleepStage=instant):
        assert outputs("SleepStage", seconds=1000) == {}


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (threading.Event, "cannot be described"),
        (Callable[[], int], "cannot be described"),
        (Iterable[int], "cannot be described"),
        (list[type[int]], "cannot be described"),
        ("Nowhere", "name 'Nowhere' is not defined"),
        (Annotated[int, Field(alias="other")], "no alias"),
        (Annotated[int, Field(default=9, le=3)], "default: input should be less"),
        (Annotated[str, Field(pattern=re.compile("(a+)+$"))], "can backtrack"),
        (Literal[Colour.RED], "must be a StrEnum"),
        (Left, "give it a discriminator"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_cannot_be_described_is_refused_with_the_parameters_name(annotation, message):
    with pytest.raises(StageContractError, match=f"^subject: parameter 'value': .*{message}"):
        taking(annotation, [])
    assert "subject" not in get_stages()


def test_other_mistakes_are_refused_at_registration():
    def bare(value): ...
    def starred(*values: int): ...
    def opaque() -> threading.Event: ...
    def fine(): ...
    def yields():
        yield

    for function, options, message in [
        (bare, {}, "parameter 'value': it needs an annotation"),
        (starred, {}, "parameter 'values': a graph passes arguments by name"),
        (opaque, {}, "the return type: .* cannot be described"),
        (yields, {}, "cannot yield"),
        (fine, {"reserves": {}}, "did you mean 'reserve'"),
        (fine, {"reserve": {"tokens": -1}}, "reserve.tokens"),
        (fine, {"timeout": "5"}, "timeout must be"),
    ]:
        with pytest.raises(StageContractError, match=message):
            stage(**options)(function)
    with pytest.raises(RegistryError, match=r'write @stage.name="Fine"'):
        stage("Fine")


def test_a_field_can_be_described_in_several_languages():
    @stage(description={"en": "Draws", "ru": "Рисует"})
    def draw(x: Annotated[int, Described(en="Across", ru="По горизонтали")]) -> Point: ...

    specs = get_stage("draw").get_specs("ru")
    told = [each["description"] for each in (specs, *specs["arguments"], *specs["outputs"])]
    assert told == ["Рисует", "По горизонтали", "", "Имя"]


@pytest.mark.parametrize(
    ("const", "is_valid"),
    [
        ({"tree": {"children": [{"children": []}]}, "depth": 3}, True),
        ({"tree.$": "vars.tree", "depth": None}, True),
        ({"tree": {"children": [{}]}}, False),
        ({"depth": 4}, False),
        ({"other": 1}, False),
    ],
)
def test_the_schema_of_pipelines_holds_the_fields_schemas(const, is_valid):
    @stage
    def prune(tree: Tree, depth: Annotated[int, Field(le=3)] = 1) -> None: ...

    node = {"id": "a", "type": "stage", "stage": "prune", "arguments": {"const": const}}
    Draft202012Validator.check_schema(schema := pipeline_schema())
    assert Draft202012Validator(schema).is_valid({"entry": "a", "nodes": [node]}) is is_valid


def test_a_reservation_can_depend_on_the_hosts_services():
    def priced(declared, arguments, session):
        return {"cents": declared["cents"] * session.services["rate"]}

    subject = taking(int, [], reserve={"cents": "args.value"}, reservation=priced)
    assert asyncio.run(run_stage(subject, {"value": 2}, services={"rate": 3})).reserved == {
        "cents": 6
    }
