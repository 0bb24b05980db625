import inspect
import pickle
import sys
from collections import OrderedDict, UserDict, defaultdict, namedtuple
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import IntEnum, StrEnum
from functools import reduce
from ipaddress import ip_address
from types import MappingProxyType
from uuid import UUID

import pytest

from stageflow import cel
from stageflow.exceptions import ExpressionError, NestingError
from stageflow.values import FrozenDict, freeze, json_size
from tests.support.hosts import Tripwire


def evaluate(source, **bindings):
    return cel.compile(source).evaluate(bindings)


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        ("vars.a.b + vars['c'] + args.d", {"a", "c"}),
        ("has(vars.a) && 'b' in vars && vars.?c.hasValue() && vars[?'d'].value()", set("abcd")),
        ("[1].map(vars, vars.a + .vars.b)", {"b"}),
        ("unknown(vars.a)", {"a"}),
        ("args.a", set()),
        ("vars[args.key]", None),
        ("vars.a + size(vars)", None),
        ("cel.bind(v, vars, v.a)", None),
    ],
)
def test_fields(source, fields):
    assert cel.compile(source).fields("vars") == fields


def test_names_and_unknown_functions():
    program = cel.compile("xs.all(x, type(x) == int && math.abs(x) < y.z) || math.cos(f(1).g())")
    assert program.names == {"xs", "y"}
    assert program.unknown_functions == {"math.cos", "f", "g"}


def test_a_binding_may_have_a_dotted_name():
    assert evaluate("a.b.c", **{"a.b": {"c": 1}}) == 1


def test_a_program_survives_pickling():
    assert pickle.loads(pickle.dumps(cel.compile("x + 1"))).evaluate({"x": 1}) == 2


def test_one_program_serves_many_threads():
    program = cel.compile("vars.xs.map(x, vars.xs.filter(y, y == x)[0] + vars.n)")

    def run(n):
        frame = {"xs": list(range(60)), "n": n}
        return program.evaluate({"vars": MappingProxyType(frame) if n % 2 else frame})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(32))) == [list(range(n, n + 60)) for n in range(32)]


class KeysOnly(Mapping):
    def __getitem__(self, key):
        return {"a": 1}[key]

    def __iter__(self):
        raise AssertionError("the whole frame was read")

    __len__ = __iter__


def test_reading_keys_never_walks_the_binding():
    source = (
        "[vars.a, vars['a' + ''], 'a' in vars, has(vars.b), vars.?b.orValue(2), vars.b || true]"
    )
    assert evaluate(source, vars=KeysOnly()) == [1, 1, True, False, 2, True]


def test_a_mapping_used_whole_is_a_map_and_never_comes_out():
    frame = MappingProxyType({"a": 1})
    assert evaluate("[size(vars), vars == {'a': 1}, vars.map(k, k)]", vars=frame) == [
        1,
        True,
        ["a"],
    ]
    assert type(evaluate("vars", vars=frame)) is FrozenDict
    assert type(evaluate("{'all': [vars]}", vars=frame)["all"][0]) is FrozenDict


def test_a_frozen_value_is_passed_on_as_it_is():
    frame = freeze({"xs": [[1], [2]]})
    assert evaluate("vars.xs", vars=frame) is frame["xs"]
    assert evaluate("vars.xs.filter(x, true)", vars=frame)[1] is frame["xs"][1]


def test_a_result_shares_nothing_that_can_change():
    mine = {"xs": [1]}
    result = evaluate("[m]", m=mine)
    mine["xs"].append(2)
    assert result == [{"xs": [1]}]
    with pytest.raises(TypeError):
        result[0]["xs"].append(3)


def test_a_list_grown_in_a_loop_keeps_its_size_and_depth():
    grow, grown = cel.compile("acc + [n] + [[n]]"), freeze([])
    for n in range(50):
        grown = grow.evaluate({"acc": grown, "n": n})
    plain = [member for n in range(50) for member in (n, [n])]
    assert (grown, grown.size, grown.depth) == (plain, json_size(freeze(plain)), 2)
    assert evaluate("(acc + [7])[100] + size(acc + acc)", acc=grown) == 207


def test_subclasses_read_as_their_base():
    values = {
        "color": StrEnum("Color", ["red"]).red,
        "level": IntEnum("Level", ["low"]).low,
        "point": namedtuple("Point", "x y")(1, 2),
        "ordered": OrderedDict(a=1),
        "counts": defaultdict(int),
    }
    source = "[v.color + '!', v.level + 1, v.point + [3], v.ordered.a, v.counts.?a.orValue(9)]"
    assert evaluate(source, v=values) == ["red!", 2, [1, 2, 3], 1, 9]
    assert not values["counts"]


@pytest.mark.parametrize("source", ["n + 1", "n * 0", "n / n", "n + 0.5", "string(n)", "{n: 1}"])
def test_a_python_int_past_64_bits_overflows(source):
    with pytest.raises(ExpressionError, match="overflow"):
        evaluate(source, n=10**5000)


def test_python_times():
    aware = datetime(2030, 1, 1, 3, tzinfo=timezone(timedelta(hours=3)))
    assert evaluate("a == b", a=aware, b=datetime(2030, 1, 1)) is True
    assert evaluate("a + d", a=aware, d=timedelta(days=1)) == datetime(2030, 1, 2, tzinfo=UTC)


def test_a_host_object_is_carried_and_compared_by_identity():
    host = Tripwire()
    bindings = {"v": {"host": host, "other": object()}}
    source = "[v.host == v.host, v.host == v.other, 'a' in [v.host], v.host in [1, v.host]]"
    assert evaluate(source, **bindings) == [True, False, False, True]
    assert evaluate("[v.host].map(x, {'a': x})", **bindings)[0]["a"] is host


@pytest.mark.parametrize(
    "source",
    ["h.x", "h[0]", "has(h.x)", "size(h)", "h + 1", "string(h)", "h.all(x, true)", "{h: 1}", "!h"],
)
def test_a_host_object_is_opaque(source):
    with pytest.raises(ExpressionError, match="host object"):
        evaluate(source, h=Tripwire())


@pytest.mark.parametrize("source", ["'a'.__class__", "[].append(1)", "v.proxy.a", "v.items()"])
def test_no_python_attribute_is_reached(source):
    with pytest.raises(ExpressionError):
        evaluate(source, v={"proxy": MappingProxyType({"a": 1})})


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 1)


def with_frames_left(frames, action):
    def descend(remaining):
        return descend(remaining - 1) if remaining else action()

    return descend(sys.getrecursionlimit() - len(inspect.stack(0)) - frames)


DEEP = {
    "sum": lambda n: "1" + " + 1" * n,
    "parentheses": lambda n: "(" * n + "1" + ")" * n,
    "right operands": lambda n: "(1 + " * n + "1" + ")" * n,
    "negations": lambda n: "!" * n + "true",
    "conditionals": lambda n: "false ? 0 : " * n + "1",
    "alternatives": lambda n: "(x == x)" + " || x" * (n - 1),
    "lists": lambda n: "size(" + "[" * (n - 2) + "x == x" + "]" * (n - 2) + ")",
    "maps": lambda n: "size(" + "{1: " * (n - 1) + "x" + "}" * (n - 1) + ")",
    "calls": lambda n: "dyn(" * (n - 1) + "x == x" + ")" * (n - 1),
    "methods": lambda n: "'a'.replace('a', " * n + "'b'" + ")" * n,
    "indexes": lambda n: "zero[" * n + "0" + "]" * n,
    "fields": lambda n: "{}" + ".?a" * (n - 2) + ".hasValue()",
    "path": lambda n: "optional.none()" + ".a" * (n - 2) + ".hasValue()",
    "loops": lambda n: "zero.all(y, " * (n - 1) + "x == x" + ")" * (n - 1),
    "filters": lambda n: "size(" + "zero.map(y, " * (n - 1) + "x" + ")" * n,
    "bindings": lambda n: "cel.bind(y, 1, " * n + "x" + ")" * n,
}


@pytest.mark.parametrize("shape", DEEP)
def test_250_levels_run_with_300_frames_in_use_and_251_are_refused(shape):
    bindings = {"x": nested(200), "zero": [0]}
    with_frames_left(700, lambda: cel.Program(DEEP[shape](250)).evaluate(bindings))
    for levels in (251, 5000):
        with pytest.raises(cel.CompileError, match="more than 250 levels"):
            cel.compile(DEEP[shape](levels))


def test_a_short_stack_is_an_expression_error():
    source = DEEP["calls"](250)
    with pytest.raises(cel.CompileError, match="stack"):
        with_frames_left(100, lambda: cel.Program(source))
    program = cel.Program(source)
    with pytest.raises(ExpressionError, match="stack"):
        with_frames_left(100, lambda: program.evaluate({"x": 1}))


def test_the_deepest_value_can_be_built_and_formatted():
    x = freeze(nested(199))
    assert with_frames_left(700, lambda: evaluate("[x]", x=x)).depth == 200
    assert with_frames_left(700, lambda: evaluate("size('%s'.format([[x]]))", x=x)) == 401


def test_a_result_too_deep_for_a_frame_is_refused():
    cycle = []
    cycle.append(cycle)
    for x in (freeze(nested(200)), nested(200), cycle):
        with pytest.raises(ExpressionError, match="more than 200 levels") as caught:
            evaluate("[x]", x=x)
        assert isinstance(caught.value, NestingError)


def test_length_is_limited():
    assert len(evaluate("'" + "a" * 99_998 + "'")) == 99_998
    with pytest.raises(cel.CompileError, match="longer than 100,000 characters"):
        cel.compile("1" + " " * 100_000)


def test_a_binding_that_is_used_whole_is_listed_once():
    class Counting(UserDict):
        def __iter__(self):
            listings.append(None)
            return super().__iter__()

    listings = []
    program = cel.compile("vars.xs.map(x, size(vars))")
    assert program.evaluate({"vars": Counting(xs=[1, 2, 3])}) == [1, 1, 1]
    assert len(listings) == 1


def test_now_is_the_time_that_the_caller_binds():
    program = cel.compile("[now() + duration('1h'), now().getFullYear(), now() == now()]")
    moment = datetime(2030, 12, 31, 23, 30, tzinfo=UTC)
    assert program.evaluate({cel.NOW: moment}) == [moment + timedelta(hours=1), 2030, True]
    assert program.reads_time
    assert not program.names
    assert not cel.compile("vars.now").reads_time


def test_now_is_a_clear_error_where_no_time_is_bound():
    with pytest.raises(ExpressionError, match=r"now\(\) is not available here"):
        cel.compile("now()").evaluate({"now": 1})
    with pytest.raises(cel.CompileError, match=r"now is called as now\(\)"):
        cel.compile("now(1)")


def test_an_allowance_adds_up_its_evaluations():
    allowance, program = cel.Allowance(), cel.compile("6 / x")
    program.evaluate({"x": 2}, allowance)
    with pytest.raises(ExpressionError):
        program.evaluate({"x": 0}, allowance)
    assert allowance.total == 2 * allowance.peak > 0


@pytest.mark.parametrize(
    "source",
    [
        "row.price == 19.99 && row.price == twin.price && row.price * 2 > 39",
        "row.id == twin.id && row.id in ['00000000-0000-0000-0000-000000000007']",
        "row.day == timestamp('2030-01-31T00:00:00Z') && row.day.getDate() == 31",
        "row.opens < '10:00:00' && row.host == '10.0.0.1' && row == twin",
    ],
)
def test_a_database_rows_values_read_as_what_they_stand_for(source):
    def row():
        values = Decimal("19.99"), UUID(int=7), date(2030, 1, 31), time(9), ip_address("10.0.0.1")
        return dict(zip(("price", "id", "day", "opens", "host"), values, strict=True))

    assert cel.compile(source).evaluate({"row": row(), "twin": row()}) is True
    assert cel.compile("[row.price]").evaluate({"row": row()}) == [Decimal("19.99")]


def test_equal_host_objects_are_never_called_different():
    with pytest.raises(ExpressionError, match="two host objects of the class 'frozenset'"):
        cel.compile("a == b").evaluate({"a": frozenset([1]), "b": frozenset([1])})
