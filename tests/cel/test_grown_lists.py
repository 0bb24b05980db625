"""How a frame keeps a list shows neither in an expression's value nor in its cost."""

from collections import UserDict

import pytest

from stageflow import ExpressionError, cel
from stageflow.values import GrownList, Holder, freeze, grow, json_size


class Variables(Holder, UserDict):
    def held(self, name):
        return self.data[name]

    def __getitem__(self, name):
        return freeze(self.data[name])


def grown(members):
    held = freeze([])
    for member in members:
        held = grow(held, freeze([member]))
    assert type(held) is GrownList
    return held


def outcome(source, xs, words):
    allowance = cel.Allowance()
    try:
        value = cel.compile(source).evaluate({"vars": Variables(xs=xs, words=words)}, allowance)
    except ExpressionError as error:
        value = str(error)
    return value, type(value), allowance.total


FORMS = [
    *("X", "size(X)", "X.size()", "X + [1]", "[1] + X", "X + X", "X + [1] + X", "X + (X + [1])"),
    *("X + 1", "-X", "X == X", "X != null", "[X] == [X]", "X + [1] == X", "150 in X", "X in [X]"),
    *("X[0]", "X[199]", "X[190.0]", "X[200]", "X[-1]", "X[?195].value()", "X['a']", "X.a", "X[X]"),
    *("[X, X]", "{'a': X}", "{X: 1}", "X.map(x, x)", "X.all(i, x, i == x)", "X ? 1 : 2", "X || X"),
    *(
        "type(X)",
        "dyn(X)",
        "string(X)",
        "X.sum()",
        "[X].sum()",
        "math.least(X)",
        "math.least(X, 1)",
    ),
    *("'%s'.format([X])", "'%s'.format(X)", "vars.words.join()", "vars.words.join('-')"),
    *("optional.ofNonZeroValue(X).hasValue()", "cel.bind(y, X, y + [size(y)])", "size(X + [1])"),
    *("X + [timestamp(0)]", "[1].map(i, X + [i])", "vars", "has(vars.xs)", "X == timestamp(0)"),
]


@pytest.mark.parametrize("read", ["vars.xs", "vars['xs']", "vars.?xs.orValue([])"])
@pytest.mark.parametrize("form", FORMS)
def test_a_grown_list_reads_and_costs_as_the_list_itself(form, read):
    source, xs, words = form.replace("X", read), list(range(200)), ["a", "b"] * 100
    assert outcome(source, grown(xs), grown(words)) == outcome(source, freeze(xs), freeze(words))


def test_adding_to_it_and_reading_its_end_do_not_put_it_together():
    xs = grown(range(100))
    json_size(xs)  # the first sizing does put it together
    for number in range(100, 1000):
        xs = grow(xs, freeze([number]))
    source = "has(vars.xs) ? vars.?xs.orValue([]) + [vars.xs[size(vars.xs) - 1] + 1] : [0]"
    longer = cel.compile(source).evaluate({"vars": Variables(xs=xs)}, held=True)
    assert type(longer) is GrownList
    assert type(xs.parts[0]) is type(longer.parts[0]) is GrownList
    assert freeze(longer) == list(range(1001))
