from datetime import UTC, datetime, timedelta
from math import inf, nan

import pytest

from stageflow import cel
from stageflow.cel import UInt
from stageflow.exceptions import ExpressionError

NOON = "timestamp('2031-03-04T12:30:45.678Z')"

VALUES = [
    # Literals
    ("0x1F + 010", 41),
    ("-9223372036854775808", -(2**63)),
    ("18446744073709551615u", UInt(2**64 - 1)),
    (".5 + 1e2", 100.5),
    (r"'\x41\101\u044f\U0001F600\n'", "AAя😀\n"),
    (r"r'\d' + '''it's\tso'''", "\\dit's\tso"),
    (r"b'я\xff\377'", b"\xd1\x8f\xff\xff"),
    ("[1, 2,] + []", [1, 2]),
    ("{'a': [null], 2: {},}", {"a": [None], 2: {}}),
    ("1 + // one\r\n 2 // two", 3),
    ("\ufeff1", 1),
    ("{'a-b': 1}.`a-b` + {'if': 2}.if", 3),
    # Precedence
    ("2 + 3 * 4 - 10 / 5 % 3", 12),
    ("10 - 3 - 2", 5),
    ("-[1][0] * 2", -2),
    ("true || false && false", True),
    ("!true == false", True),
    ("false ? 1 : false ? 2 : 3", 3),
    ("1 < 2 == true", True),
    # Numbers
    ("[-7 / 2, 7 / -2, -7 % 2, 7 % -2]", [-3, -3, -1, 1]),
    ("[1 + 0.5, 3.0 - 1, 2 * 1.5, 1 / 2.0]", [1.5, 2.0, 3.0, 0.5]),
    ("[1.0 / 0.0, 1.0 / -0.0, 0.0 / 0.0]", [inf, -inf, nan]),
    ("7u / 2u + 7u % 2u * 2u - 1u", UInt(4)),
    ("[1 == 1.0, 1u == 1, 1 < 1.5, 2u > -1]", [True] * 4),
    ("[1 == true, 0 == false, 1 in [true], null == 0, '1' == 1]", [False] * 5),
    ("[0.0 / 0.0] == [0.0 / 0.0]", False),
    ("{'a': [1, {'b': 2.0}]} == {'a': [1.0, {'b': 2u}]}", True),
    ("{'a': 1} == {'b': 1} || {1: 1} == {true: 1} || [1] == [1, 1]", False),
    # Maps tell true from 1, which a dict does not
    ("cel.bind(m, {1: 'one', true: 'yes'}, [m[1], m[true], m[1.0]])", ["one", "yes", "one"]),
    ("[true in {1: 0}, 0 in {false: 0}]", [False, False]),
    ("{true: 1}", {True: 1}),
    ("{false: 1}.map(k, k)", [False]),
    # Errors that do not matter
    ("[1 / 0 == 1 || true, 1 / 0 == 1 && false, 'x' || true]", [True, False, True]),
    ("[[0, 1].exists(x, 1 / x == 1), [0, 2].all(x, 1 / x == 1)]", [True, False]),
    ("unknown(1) || true", True),
    ("cel.bind(x, 1 / 0, 2)", 2),
    ("optional.of(1).orValue(1 / 0)", 1),
    # Macros
    ("[has({'a': null}.a), has({}.a)]", [True, False]),
    ("[1, 2, 3].map(x, x != 2, x * 10)", [10, 30]),
    ("{'a': 1, 'b': 2}.filter(k, k > 'a')", ["b"]),
    ("[[1, 2].exists_one(x, x > 1), [5, 5].existsOne(i, x, x == 5)]", [True, False]),
    ("['a', 'b'].transformList(i, x, string(i) + x)", ["0a", "1b"]),
    ("{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2)", {"b": 4}),
    ("['a', 'b'].transformMapEntry(i, x, {x: i})", {"a": 0, "b": 1}),
    ("[1, 2].map(x, [10].map(x, x + 1)[0] + x)", [12, 13]),
    ("cel.bind(x, [1].map(x, x + 1), cel.bind(y, x + x, y + x))", [2, 2, 2]),
    ("[[1]].map(math, math.size())", [1]),
    # Optionals
    ("{'a': {'b': 1}}.?a.b.orValue(0) + {}.?a.b.orValue(10) + [5][?1].orValue(100)", 111),
    ("[?optional.none(), ?optional.ofNonZeroValue(''), ?optional.of(0)]", [0]),
    ("{?'a': {}.?a, ?'b': optional.none().or(optional.of(2))}", {"b": 2}),
    ("optional.of(2).optMap(x, x * 2).optFlatMap(x, [x][?0]).value()", 4),
    # Conversions
    ("[string(1000000.0), string(0.1), string(1e21)]", ["1000000", "0.1", "1e+21"]),
    ("[int('-012'), int(-2.9), uint('7'), double('1e3')]", [-12, -2, UInt(7), 1000.0]),
    (
        "[bool('true'), string(false), string(b'ok'), bytes('я')]",
        [True, "false", "ok", b"\xd1\x8f"],
    ),
    ("[type(1) == int, type([]) == list, type(1.0) == int]", [True, True, False]),
    ("[base64.encode(b'hi'), base64.decode('aGk')]", ["aGk=", b"hi"]),
    # Strings
    ("[size('привет'), size(b'привет'), 'я😀'.size()]", [6, 12, 2]),
    ("['abc'.contains('bc'), 'abc'.startsWith('b'), 'abc'.endsWith('c')]", [True, False, True]),
    ("['abab'.indexOf('b', 2), 'abab'.lastIndexOf('ab', 1), 'ab'.indexOf('c')]", [3, 0, -1]),
    ("['я😀z'.charAt(1), 'я😀z'.substring(1), 'я😀z'.reverse()]", ["😀", "😀z", "z😀я"]),
    ("['aЯ'.upperAscii(), 'AЯ'.lowerAscii(), '\\u00a0 a\\x1f'.trim()]", ["AЯ", "aЯ", "a\x1f"]),
    ("['aaa'.replace('a', 'b', 2), 'ab'.replace('', '-')]", ["bba", "-a-b-"]),
    ("['a,b,c'.split(',', 2), 'abc'.split('', 2)]", [["a", "b,c"], ["a", "bc"]]),
    ("['ab'.split(''), ''.split(','), 'a'.split(',', 0)]", [["a", "b"], [""], []]),
    ("['a', 'b'].join(', ') + strings.quote('\"\\n')", 'a, b"\\"\\n"'),
    ("'%d%% %.1f %e %x %b'.format([5, 2.25, 1, 255, 5])", "5% 2.2 1.000000e+00 ff 101"),
    ("'%s'.format([{'b': [1.0, null], 'a': duration('1m')}])", "{a: 60s, b: [1, null]}"),
    (r"['я'.matches(r'^\w$'), 'я'.matches(r'^\pL$'), matches('aB', '(?i)b')]", [False, True, True]),
    # Math
    ("[[].sum(), [1, 2].sum(), [40, 1800, 12.5].sum()]", [0, 3, 1852.5]),
    ("[math.least(3, 1.5, 2u), math.greatest([1, 7]), math.abs(-2)]", [1.5, 7, 2]),
    ("[math.round(2.5), math.round(0.49999999999999994), math.ceil(-0.5)]", [3.0, 0.0, -0.0]),
    ("[math.floor(-1.5), math.trunc(1e300), math.sign(-3), math.sqrt(9)]", [-2.0, 1e300, -1, 3.0]),
    ("[math.bitShiftLeft(1, 63), math.bitShiftRight(-1, 63), math.bitXor(6, 3)]", [-(2**63), 1, 5]),
    # Time
    (f"{NOON} + duration('1h30m')", datetime(2031, 3, 4, 14, 0, 45, 678000, UTC)),
    (f"{NOON} - timestamp('2031-03-04T13:30:45.678+02:00')", timedelta(hours=1)),
    (f"string({NOON} + duration('1ns'))", "2031-03-04T12:30:45.678000001Z"),
    (f"[{NOON}.getMonth(), {NOON}.getDayOfWeek(), {NOON}.getDayOfYear()]", [2, 2, 62]),
    (f"[{NOON}.getHours('Asia/Tokyo'), {NOON}.getMinutes('-03:30')]", [21, 0]),
    ("[string(duration('-1.5s')), duration('-90m').getHours()]", ["-1.5s", -1]),
    ("[int(timestamp('1969-12-31T23:59:59.5Z')), timestamp(1) > timestamp(0)]", [-1, True]),
]

FAILURES = [
    ("9223372036854775807 + 1", "integer overflow"),
    ("-9223372036854775808 / -1", "integer overflow"),
    ("0u - 1u", "unsigned integer overflow"),
    ("1 % 0", "division by zero"),
    ("1 + 1u", "no overload of '+' takes (int, uint)"),
    ("true + 1", "no overload of '+' takes (bool, int)"),
    ("'a' < 1", "no overload of '<' takes (string, int)"),
    ("'a' in 'abc'", "no overload of 'in' takes (string, string)"),
    ("1 ? 2 : 3", "'?' needs a bool, not int"),
    ("true && 'yes'", "'&&' needs a bool, not string"),
    ("1 / 0 == 1 || false", "division by zero"),
    ("[1, 2].filter(x, x)", "filter needs a bool, not int"),
    ("[0, 1].all(x, 1 / x == 1)", "division by zero"),
    ("'ab'.map(x, x)", "map needs a list or a map, not string"),
    ("cel.bind(x, 1 / 0, x)", "division by zero"),
    ("[1, 2][-1]", "no index -1 in [1, 2], whose size is 2"),
    ("[{}][1]", "no index 1 in [{}], whose size is 1"),
    ("[1][true]", "cannot index [1] with a bool"),
    ("{'a': null}.a.b", "cannot read 'b' of {'a': null}.a, null"),
    ("{1: 1, 1u: 2}", "the key 1 is repeated in a map"),
    ("{1.5: 1}", "a map key must be"),
    ("{1: 1, true: 2}", "a result cannot have both true and 1"),
    ("[optional.of(1)]", "an optional cannot be a result"),
    ("optional.none().value()", "the optional has no value"),
    ("[?1]", "needs an optional, not int"),
    ("int(' 1')", "' 1' is not an integer"),
    ("int('1_0')", "'1_0' is not an integer"),
    ("int('١')", "is not an integer"),
    ("double('1e999')", "out of range for a double"),
    ("int(0.0 / 0.0)", "out of range for an int"),
    ("string(b'\\xff')", "not valid UTF-8"),
    ("base64.decode('a!b')", "is not base64"),
    ("'abc'.substring(2, 9)", "position 9 is outside a string of size 3"),
    ("[1].join()", "join needs a list of strings"),
    ("'%s %s'.format([1])", "more clauses than its 1 arguments"),
    ("'%.999999999f'.format([1])", "a precision of at most 100"),
    ("'a'.matches('(?=a)')", "invalid regular expression"),
    ("math.least([])", "needs at least one number"),
    ("[1, '2'].sum()", "sum needs ints and doubles, not string"),
    ("[9223372036854775807, 1].sum()", "integer overflow"),
    ("timestamp('2031-02-30T00:00:00Z')", "is not a timestamp"),
    ("duration('1d')", "is not a duration"),
    (f"{NOON}.getHours('../../etc/passwd')", "unknown time zone"),
    ("timestamp(253402300799).getHours('+01:00')", "outside the years 1 to 9999"),
]


def exact(value):
    """A form in which 1, 1u, 1.0 and true all differ, and NaN equals NaN."""
    if isinstance(value, dict):
        return [(exact(key), exact(member)) for key, member in value.items()], dict
    if isinstance(value, list):
        return [exact(member) for member in value]
    return repr(value), type(value)


@pytest.mark.parametrize(("source", "expected"), VALUES, ids=[ascii(s) for s, _ in VALUES])
def test_value(source, expected):
    assert exact(cel.compile(source).evaluate({})) == exact(expected)


@pytest.mark.parametrize(("source", "message"), FAILURES, ids=[ascii(s) for s, _ in FAILURES])
def test_failure(source, message):
    program = cel.compile(source)
    with pytest.raises(ExpressionError) as caught:
        program.evaluate({})
    assert message in str(caught.value)


def test_a_type_prints_as_its_name():
    types = cel.compile("[type(1u), type(null), type(duration('1s'))]").evaluate({})
    assert [str(value) for value in types] == ["uint", "null_type", "google.protobuf.Duration"]
