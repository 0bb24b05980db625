"""CEL beside plain Python, on generated values."""

import json
from datetime import UTC, timedelta
from fractions import Fraction
from math import trunc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stageflow import cel
from stageflow.exceptions import ExpressionError
from stageflow.values import freeze, json_size

quick = settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
INTS = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), -1, 0, 1, 2**63 - 1])
WORDS = st.text("abя😀", max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, -1.5]) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
EXACT = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: trunc(Fraction(a, b)) if b else None,
}


def evaluate(source, **bindings):
    return cel.compile(source).evaluate(bindings)


def text_of(value):
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


@quick
@given(INTS, st.sampled_from(list(EXACT)), INTS)
def test_integer_arithmetic_is_exact_or_fails(a, symbol, b):
    expected = EXACT[symbol](a, b)
    for source in (f"a {symbol} b", f"{a} {symbol} {b}"):
        if expected is not None and -(2**63) <= expected < 2**63:
            assert evaluate(source, a=a, b=b) == expected
        else:
            with pytest.raises(ExpressionError):
                evaluate(source, a=a, b=b)


@quick
@given(JSON)
def test_json_is_a_cel_literal(value):
    result = evaluate(text_of(value))
    assert text_of(result) == text_of(value)
    assert json_size(result) == len(text_of(value).encode())


@quick
@given(JSON, JSON)
def test_values_are_equal_when_their_json_is(a, b):
    same = text_of(a) == text_of(b)
    source = "[a == b, a != b, a in [b], a == copy]"
    assert evaluate(source, a=a, b=freeze(b), copy=freeze(a)) == [same, not same, same, True]


@quick
@given(st.text())
def test_quoted_text_reads_back(text):
    assert evaluate(evaluate("strings.quote(s)", s=text)) == text
    assert evaluate("string(base64.decode(base64.encode(bytes(s))))", s=text) == text


@quick
@given(WORDS, WORDS, st.integers(-2, 4).filter(bool))
def test_join_undoes_split(text, separator, most):
    assert evaluate("s.split(by, n).join(by)", s=text, by=separator, n=most) == text


@quick
@given(
    st.floats(allow_nan=False), st.datetimes(timezones=st.just(UTC)), st.integers(-(2**52), 2**52)
)
def test_string_conversions_read_back(number, moment, microseconds):
    span = timedelta(microseconds=microseconds)
    source = "[double(string(n)), timestamp(string(t)), duration(string(d))]"
    assert evaluate(source, n=number, t=moment, d=span) == [number, moment, span]
