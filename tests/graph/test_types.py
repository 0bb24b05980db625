import pytest

from stageflow import Pipeline, check
from tests.graph.builders import call, end, entry, errors, found, stage
from tests.support.graphs import graph

TYPES = {
    "Item": {"sku": "string", "qty": "int", "note?": "string"},
    "Order": {"fields": {"items": "list<Item>"}, "strict": True},
    "Tree": {"value": "int", "children": "list<Tree>"},
    "Json": "null | bool | number | string | list<Json> | map<Json>",
    "Twice": "list<Twice> | list<Twice | bool> | int",
}


class Text(str):
    pass


def declared(declaration):
    document = graph(end(), types=TYPES, variables={"x": declaration})
    return Pipeline.from_dict(document).root.variable_types["x"]


@pytest.mark.parametrize(
    ("declaration", "value", "mismatch"),
    [
        ("any", object(), None),
        ("int", True, ": expected int, got bool"),
        ("int", 1.0, ": expected int, got float"),
        ("float", 1, None),
        ("number", False, ": expected number, got bool"),
        ("str", Text("a"), None),
        ("string?", None, None),
        ("string", None, ": expected string, got null"),
        ("int | string", [], ": expected int | string, got list"),
        ("list<int?>", [1, None], None),
        ("list<int>?", [1, None], "[1]: expected int, got null"),
        ("(int|bool)?", 0.5, ": expected (int | bool)?, got float"),
        ("list", [1, "a"], None),
        ("map<int>", {"a": 1, "b": "2"}, ".b: expected int, got str"),
        ("Item", {"sku": "a", "qty": 1, "other": 2}, None),
        ("Item", {"sku": "a"}, ": missing field 'qty'"),
        ("Item", [], ": expected Item, got list"),
        ("Order", {"items": [], "x": 1}, ": unexpected field 'x'"),
        ("Order", {"items": [{"sku": "a", "qty": "2"}]}, ".items[0].qty: expected int, got str"),
        ({"fields": "int"}, {"fields": 1}, None),
        ({"a": {"b": "int"}}, {"a": {"b": None}}, ".a.b: expected int, got null"),
        ("Tree", {"value": 1, "children": [{"value": 2, "children": []}]}, None),
        ("Order | Item", {"sku": "a", "qty": "2"}, ".qty: expected int, got str"),
        ("Json", {"a": [1, {"b": b""}]}, ".a[1].b: expected Json, got bytes"),
    ],
)
def test_a_mismatch_says_where_and_why(declaration, value, mismatch):
    assert declared(declaration).mismatch(value) == mismatch


@pytest.mark.parametrize(("leaf", "fits"), [(1, True), ("a", False)])
def test_a_recursive_union_over_shared_values_is_not_exponential(leaf, fits):
    value = leaf
    for _ in range(200):
        value = [value, value]
    assert (declared("Twice").mismatch(value) is None) is fits


def test_a_union_may_offer_64_kinds_of_object():
    def document(kinds):
        types = {f"T{i}": {f"k{i}": "int"} for i in range(kinds)}
        variables = {"x": f"list<{' | '.join(types)}>"}
        return graph(entry(x=[{"k63": n} for n in range(50)]), types=types, variables=variables)

    assert errors(document(64)) == []
    assert errors(document(65)) == [
        "variables.x: a union has more than 64 kinds of list or of object"
    ]


def test_nested_unions_cannot_multiply_the_work_of_a_check():
    inner = " | ".join(["list<int | string>"] * 60)
    declaration = " | ".join([f"list<{inner}>"] * 60)
    mismatch = declared(declaration).mismatch([[1] * 1000 + [None]])
    assert mismatch == ": the unions in its type offer more than 64 ways to read it"


def test_a_value_that_contains_itself_is_a_mismatch():
    value = []
    value.append(value)
    assert declared("Json").mismatch(value) == ": nests more than 200 levels deep"


@pytest.mark.parametrize(
    "declaration",
    [
        *("", "list<", "list<int", "int |", "int string", "int<int>", "map<string, int>", "a-b"),
        *("list<" * 500 + "int" + ">" * 500, "(" * 5000, 5, ["int"], {"a": None}),
        *({"a": "int", "a?": "int"}, {"fields": {}, "strict": "yes"}),
    ],
    ids=lambda declaration: str(declaration)[:20],
)
def test_a_malformed_type_is_a_wrong_shape(declaration):
    [(code, pointer, _)] = found(graph(end(), variables={"x": declaration}))
    assert (code, pointer) == ("invalid_type", "/variables/x")


def test_an_unknown_type_gets_a_hint():
    [problem] = check(graph(end(), types=TYPES, variables={"x": "list<Itm>"}))
    assert problem.message == "variables.x: unknown type 'Itm'"
    assert problem.hint == "did you mean 'Item'?"


def test_a_type_may_not_be_only_itself_nor_take_a_built_in_name():
    assert errors(graph(end(), types={"A": "B?", "B": "int | A", "int": "string"})) == [
        "types.int: 'int' cannot name a type",
        "types.A: the type is defined by itself: A -> B -> A",
    ]


def test_a_long_chain_of_names_needs_no_recursion():
    types = {f"T{i}": f"T{i + 1}" for i in range(5000)} | {"T5000": "int"}
    document = graph(entry(x="a"), types=types, variables={"x": "T0"})
    assert errors(document) == ["start: vars.x: expected T0, got str"]


def test_type_names_resolve_outwards_from_where_they_are_written():
    child = graph(entry(x="a", y=["a"]), types={"Id": "string"}, variables={"x": "Id", "y": "Ids"})
    types = {"Id": "int", "Ids": "list<Id>"}
    assert errors(graph(call("c", "child"), types=types, subpipelines={"child": child})) == [
        "[child] start: vars.y[0]: expected Id, got str"
    ]


@pytest.mark.parametrize(
    ("source", "destination", "agrees"),
    [
        ("int", "string", False),
        ("int", "float", True),
        ("number", "int", True),
        ("bool", "int", False),
        ("any", "int", True),
        ("string?", "string", True),
        ("list<int>", "list<string>", False),
        ("list<int>", "map<int>", False),
        ("Tree", "Tree", True),
        ("Json", "Tree", True),
        ("Item", "map<string>", False),
        ("Item", {"qty": "string"}, False),
        ("Item", {"note?": "int"}, True),
        ("Item", "Order", False),
    ],
)
def test_expose_is_refused_only_if_the_types_cannot_agree(source, destination, agrees):
    variables = {"a": source, "b": destination}
    document = graph(stage("s", expose={"a": "b"}), types=TYPES, variables=variables)
    assert (errors(document) == []) is agrees


def test_declarations_are_compared_with_a_stages_spec():
    wiring = {"arguments": {"vars": {"text": "n", "hint": "n"}}, "outputs": {"total": "s"}}
    node = stage("a", name="GraphCount", **wiring)
    assert errors(graph(node, variables={"n": "string", "s": "number"})) == []
    assert errors(graph(node, variables={"n": "int", "s": "string"})) == [
        "a: argument 'text' is string, but vars.n is declared int",
        "a: output 'total' is int, but vars.s is declared string",
    ]


@pytest.mark.parametrize(("count", "is_reached"), [(100, True), (30_000, False)])
def test_validation_leaves_literals_that_are_slow_to_check_to_the_run(count, is_reached):
    types = {f"T{index}": {"x": "int"} for index in range(62)}
    rows = [*({} for _ in range(count)), "no map"]
    variables = {"rows": f"list<{' | '.join(types)} | map<int>>"}
    assert bool(errors(graph(entry(rows=rows), types=types, variables=variables))) is is_reached
