import pickle

import pytest

from stageflow import cel
from stageflow.exceptions import ExpressionError


def refusal(source):
    with pytest.raises(cel.CompileError) as caught:
        cel.compile(source)
    return caught.value


def failure(source, **bindings):
    with pytest.raises(ExpressionError) as caught:
        cel.compile(source).evaluate(bindings)
    return str(caught.value)


def test_a_compile_error_shows_the_place():
    error = refusal("vars.a +\r\n\tvars.b * * 2\r\n+ 1")
    assert str(error).splitlines() == [
        "expected a value but found '*' at line 2, column 11",
        "   vars.b * * 2",
        "            ^",
    ]
    assert (error.line, error.column, error.offset) == (2, 11, 20)
    assert error.reason == "expected a value but found '*'"
    assert isinstance(error, ExpressionError)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("source", "offset", "reason"),
    [
        ("", 0, "expected a value but found the end"),
        ("(1 + 2", 6, "expected ')' but found the end"),
        ("[1 2]", 3, "expected ',' or ']' but found '2'"),
        ("size(1,)", 7, "expected a value but found ')'"),
        ("a = 1", 2, "unexpected character '=' (did you mean '=='?)"),
        ("a.я", 2, "unexpected character 'я' (a name that is not ASCII goes in brackets"),
        ("a and b", 2, "expected an operator but found 'and' (did you mean '&&'?)"),
        ("a ? b ? 1 : 2 : 3", 6, "expected ':' but found '?'"),
        ("1 + 'abc", 4, "the string is not closed"),
        ("1 + '''a'", 4, "the string is not closed"),
        ("// why\n  r'a", 9, "the string is not closed"),
        ("'a\nb'", 0, "the string is not closed"),
        (r"b'я\d'", 3, "invalid escape 'd'"),
        (r"'\ud800'", 1, "invalid escape 'ud800'"),
        ("9223372036854775808", 0, "the integer does not fit in 64 bits"),
        pytest.param("9" * 9000, 0, "the integer does not fit in 64 bits", id="many digits"),
        ("1e999", 0, "the number is too large for a double"),
        ("1 + if", 4, "'if' is a reserved word"),
        ("vars.", 5, "expected a field name but found the end"),
        ("has(vars)", 0, "has is called as has(map.field)"),
        ("xs.map(x)", 3, "map is called as items.map(x, value)"),
        ("xs.map(1, 2)", 7, "expected the name of a variable"),
        ("xs.all(x, x, true)", 10, "the two variables have one name"),
        ("contains(a, b)", 0, "contains is called as string.contains(string)"),
    ],
)
def test_refused(source, offset, reason):
    error = refusal(source)
    assert error.offset == offset
    assert error.reason.startswith(reason)


def test_the_excerpt_of_a_long_line_is_short_and_printable():
    _, excerpt, caret = str(refusal("1 + " * 200 + "\x1b[2J" + " + 1" * 200)).splitlines()
    assert len(excerpt) < 90 and excerpt.isprintable()
    assert excerpt[caret.index("^") :].startswith(" [2J")


def test_only_a_string_compiles():
    with pytest.raises(ExpressionError, match="must be a string, not int"):
        cel.compile(5)


def test_a_misspelt_name_gets_a_hint():
    frame = {"urgency": 1, "ticket": {"text": ""}}
    assert failure("vars.urgncy", vars=frame) == "no key 'urgncy' in vars (did you mean 'urgency'?)"
    assert failure("vars.ticket['txt']", vars=frame) == (
        "no key 'txt' in vars.ticket (did you mean 'text'?)"
    )
    assert failure("vars.zzz", vars=frame) == "no key 'zzz' in vars"
    assert failure("vras.a", vars=frame) == "unknown variable 'vras' (did you mean 'vars'?)"
    assert failure("'a'.lowerascii()") == (
        "unknown function 'lowerascii' (did you mean 'lowerAscii'?)"
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("v.m.k.z", "cannot read 'z' of v.m.k, an int"),
        ("has(v.m.k.z)", "cannot read 'z' of v.m.k, an int"),
        ("v.xs[0].k.z", "cannot read 'z' of v.xs[0].k, an int"),
        ("v.xs.map(x, x.k.z)", "cannot read 'z' of x.k, an int"),
        ("v.?m.k.z", "cannot read 'z' of v.?m.k, an int"),
        ("{'{}': [1]}['{}'][1]", "no index 1 in {'{}': [1]}['{}'], whose size is 1"),
        (f"[{'1, ' * 30}2][true]", f"cannot index ... {'1, ' * 18}2] with a bool"),
    ],
)
def test_a_failed_read_names_what_it_read_from(source, message):
    assert failure(source, v={"m": {"k": 1}, "xs": [{"k": 1}]}) == message


@pytest.mark.parametrize("source", ["{}[s]", "int(s)", "timestamp(s)", "[][n]", "s.matches(s)"])
def test_an_echoed_value_is_cut_short(source):
    message = failure(source, s="(\x1b{0}" * 1000, n=10**5000)
    assert len(message) < 300 and message.isprintable()
