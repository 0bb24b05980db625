import tracemalloc
from types import MappingProxyType

import pytest

from stageflow import cel
from stageflow.cel.functions import FUNCTIONS
from stageflow.cel.functions.table import FLAT, METERED
from stageflow.exceptions import BudgetExceeded, ExpressionError
from stageflow.values import freeze

LIMIT = 200_000
SPIN = "xs.all(a, xs.all(b, xs.all(c, xs.all(d, true))))"
SHARED = "[1]" + ".map(x, [x, x])" * 40
BINDINGS = freeze({"xs": list(range(200)), "text": "a" * 20_000})


def cost(source, **bindings):
    allowance = cel.Allowance()
    cel.compile(source).evaluate(bindings, allowance)
    return allowance.peak


def overloads():
    return [overload for function in FUNCTIONS.values() for overload in function.overloads]


def test_every_function_has_a_cost_rule():
    for overload in overloads():
        rule = overload.cost
        assert rule in (FLAT, METERED) or callable(rule) or rule > 0, overload.signature


def test_a_fixed_cost_on_a_value_of_any_size_is_deliberate():
    sized = {"string", "bytes", "list", "map", "any"}
    fixed = [o for o in overloads() if o.cost is FLAT or isinstance(o.cost, int)]
    signatures = {o.signature for o in fixed if sized.intersection(o.kinds)}
    assert {s for s in signatures if not s.startswith("<timestamp>.get")} == {
        "size(string|bytes|list|map)",
        "<string|bytes|list|map>.size()",
        "<string>.charAt(int)",
        "==(any, null_type)",
        "!=(any, null_type)",
        "dyn(any)",
        "string(string)",
        "bytes(bytes)",
        "optional.of(any)",
        "timestamp(string)",
    }


BOMBS = {
    "spin": SPIN,
    "spin under ||": f"{SPIN} || true",
    "spin under exists": f"[1, 2].exists(n, n == 2 || {SPIN})",
    "spin under bind": f"cel.bind(unread, {SPIN}, true)",
    "absorbed errors": "xs.all(a, xs.all(b, 1 / 0 == 1))",
    "doubled text": "['xx']" + ".map(x, x + x)" * 40,
    "doubled bytes": "size([b'xx']" + ".map(x, x + x)" * 40 + ")",
    "doubled list": "size([xs]" + ".map(x, x + x)" * 40 + ")",
    "shared result": SHARED,
    "shared result after a frozen list": f"xs + {SHARED}",
    "shared result taken from a joined list": f"(xs + {SHARED})[200]",
    "shared text": "xs.map(x, text)",
    "shared equality": f"cel.bind(x, {SHARED}, x == x)",
    "shared membership": f"cel.bind(x, {SHARED}, x in [x])",
    "shared format": f"size('%s'.format([{SHARED}]))",
    "replace": "size(text.replace('', text))",
    "join": "size(text.split('').join(text))",
    "split": "size(xs.map(x, text.split('')))",
    "quote": "size(['\\\\']" + ".map(x, strings.quote(x))" * 40 + ")",
    "base64": "size([text]" + ".map(x, base64.encode(bytes(x)))" * 80 + ")",
    "backward search": "text.lastIndexOf(text.substring(10000) + 'b')",
    "regex on long text": "text.matches('a[ab]{500}c')",
    "regex slow to compile": "''.matches('" + "a{0,1000}" * 10 + "')",
    "regex after flags": "''.matches('" + "(?:a?a?a?)(?i){1000}" * 3 + "')",
    "many regexes": r"xs.exists(x, ''.matches(r'\pL' + string(x)))",
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_stopped_before_it_takes_the_memory(name):
    program, allowance = cel.compile(BOMBS[name]), cel.Allowance(LIMIT)
    tracemalloc.start()
    try:
        with pytest.raises(BudgetExceeded) as caught:
            program.evaluate(BINDINGS, allowance)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (caught.value.meter, caught.value.limit) == ("expression_cost", LIMIT)
    assert allowance.peak <= LIMIT < caught.value.spent
    assert peak_bytes < 3 * 16 * LIMIT


def test_the_default_ceiling():
    with pytest.raises(BudgetExceeded) as caught:
        cel.compile("text.replace('', text)").evaluate(BINDINGS)
    assert caught.value.limit == 10_000_000


@pytest.mark.parametrize("source", ["1 + 1", "xs.map(x, [x])", "text.matches('a+b')"])
def test_the_limit_is_exact_and_each_evaluation_starts_from_zero(source):
    program, needed = cel.compile(source), cost(source, **BINDINGS)
    enough = cel.Allowance(needed)
    assert program.evaluate(BINDINGS, enough) == program.evaluate(BINDINGS, enough)
    with pytest.raises(BudgetExceeded):
        program.evaluate(BINDINGS, cel.Allowance(needed - 1))


def test_peak_is_the_dearest_evaluation_even_if_it_failed():
    allowance = cel.Allowance()
    with pytest.raises(ExpressionError):
        cel.compile("xs.map(x, 1 / (199 - x))").evaluate(BINDINGS, allowance)
    cel.compile("1").evaluate({}, allowance)
    assert allowance.peak > 200


def test_the_interrupt_ends_a_long_evaluation_and_is_not_absorbed():
    calls = []

    def interrupt():
        calls.append(None)
        if len(calls) == 3:
            raise TimeoutError

    allowance = cel.Allowance(interrupt=interrupt)
    cel.compile("xs.map(x, x)").evaluate(BINDINGS, allowance)
    assert not calls
    with pytest.raises(TimeoutError):
        cel.compile(f"{SPIN} || true").evaluate(BINDINGS, allowance)
    assert allowance.peak < LIMIT


def test_cost_ignores_what_is_not_read():
    source = "vars.a + vars['a' + ''] + ('b' in vars ? 1 : 0) + (vars.b || true ? 1 : 0)"
    small, large = {"a": 1}, {"a": 1, **{f"v{n}": "x" * 100 for n in range(5000)}}
    assert cost(source, vars=MappingProxyType(small)) == cost(source, vars=MappingProxyType(large))


def test_passing_a_value_on_is_free_and_wrapping_it_is_not():
    small, large = freeze([1]), freeze(["a" * 160_000])
    assert cost("x", x=small) == cost("x", x=large)
    assert 10_000 < cost("[x]", x=large) < 10_200


@pytest.mark.parametrize("source", ["xs + [1]", "[xs]", "'q'.matches('q{1,77}')", "xs[0] + 0.5"])
def test_cost_does_not_depend_on_what_is_cached(source):
    xs = freeze(list(range(500)))
    assert cost(source, xs=xs) == cost(source, xs=xs)


def test_a_loop_pays_only_for_the_turns_that_it_takes():
    assert cost("xs.exists(x, x == 0)", xs=[0]) == cost("xs.exists(x, x == 0)", xs=[0] * 1000)


@pytest.mark.parametrize(
    "source",
    [
        r"text.matches(r'^[\pL\s]+$')",
        r"text.matches(r'^[\w.+-]+@[\w-]+\.\w+$')",
        "text.matches('(?i)refund|chargeback|возврат')",
        "text.split(' ').filter(word, word.lowerAscii().contains('ефон')).join(' ')",
    ],
)
def test_everyday_work_on_a_message_fits_a_small_limit(source):
    assert cost(source, text="мой телефон сломан " * 50) < LIMIT


def test_a_pattern_too_large_for_re2_is_an_error_and_is_never_compiled():
    with pytest.raises(ExpressionError, match="too large"):
        cel.compile("''.matches(p)").evaluate({"p": "a{0,1000}" * 1000})
