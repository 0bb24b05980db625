"""Problems in each language, and the catalogue that words them."""

import ast
import json
import pickle
import re
from functools import cache
from pathlib import Path
from string import Formatter

import pytest

import stageflow
from stageflow import Limits, Policy, check
from stageflow.document import NODE_CLASSES
from stageflow.graph.files import JsonError, parse_json
from stageflow.phrases import LOCALES, Phrase, catalogue, choose_locale


@cache
def uses():
    """Each `Phrase(...)` in the source: where it is, its key and its parameters."""
    found = []
    for file in Path(stageflow.__file__).parent.rglob("*.py"):
        source = file.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if "Phrase(" in source else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Phrase":
                params = {keyword.arg for keyword in node.keywords}
                found.append((f"{file.name}:{node.lineno}", ast.literal_eval(node.args[0]), params))
    return found


@pytest.mark.parametrize("locale", LOCALES)
def test_each_phrase_is_worded_with_exactly_its_params(locale):
    templates = catalogue(locale)
    for where, key, params in uses():
        assert key in templates, f"{where}: {locale}.toml lacks {key}"
        specs = {field: spec for _, field, spec, _ in Formatter().parse(templates[key]) if field}
        assert specs.keys() == params, f"{where}: {key} in {locale}.toml"
        samples = {name: [2] if spec in ("or", "->") else 2 for name, spec in specs.items()}
        assert Phrase(key, **samples).worded(locale)
    unused = templates.keys() - {key for _, key, _ in uses()}
    node_types = {f"node.{type}" for type in NODE_CLASSES if locale != "en"}
    assert unused == {"grammar.or", "grammar.quoted", *node_types}


def test_a_node_that_was_just_drawn_is_explained_in_the_editors_words():
    node = {"id": "a", "type": "map", "items": "[]", "body": None}
    [unlinked] = check({"nodes": [node], "entry": "a"})
    assert unlinked.message == "a.body: must be linked to a node"
    sleeps = {"nodes": [{"id": "a", "type": "sleep", "for": 1}], "entry": "a"}
    [refused] = check(sleeps, Policy(node_types={"stage"}))
    assert refused.to_dict("ru")["message"] == "a: тариф не разрешает узлы типа «Пауза»"
    assert refused.to_dict("ru")["params"] == {"type": "sleep"}


def test_no_sentence_is_left_in_english():
    for key, template in catalogue("ru").items():
        words = "".join(literal for literal, *_ in Formatter().parse(template))
        assert re.search("[а-я]", words) or not re.search("[a-z]", words), key


def stage(name="ConcatStage", **fields):
    return {"nodes": [{"id": "a", "type": "stage", "stage": name, **fields}], "entry": "a"}


def condition(source):
    node = {"id": "a", "type": "condition", "condition": source, "then": None}
    return {"nodes": [node], "entry": "a"}


TYPED = {
    "variables": {"lines": "list<int>"},
    "nodes": [{"id": "a", "type": "entry", "variables": {"lines": [1, "2"]}}],
}
CHAIN = {
    "entry": "n0",
    "nodes": [{"id": f"n{i}", "type": "sleep", "for": 1, "next": f"n{i + 1}"} for i in range(21)]
    + [{"id": "n21", "type": "terminal"}],
}


@pytest.mark.parametrize(
    ("document", "policy", "message", "hint", "params"),
    [
        (
            stage("ConcatStag"),
            None,
            "a: этапа «ConcatStag» не существует",
            "возможно, имелось в виду «ConcatStage»",
            {"stage": "ConcatStag", "meant": "ConcatStage"},
        ),
        (
            stage(next=[]),
            None,
            "a.next: ожидается строка или пустое значение (null), а указано значение типа list",
            None,
            {"expected": ["a string", "null"], "got": "list"},
        ),
        (
            condition("vars.a +"),
            None,
            "a.condition: выражение оборвалось там, где ожидается значение (строка 1, позиция 9)",
            None,
            {"reason": "expected a value but found the end", "line": 1, "column": 9},
        ),
        (
            TYPED,
            None,
            "a: переменная vars.lines[1]: ожидается тип int, а дан str",
            None,
            {"variable": "lines", "path": "[1]", "reason": "expected int, got str"},
        ),
        (
            CHAIN,
            Policy(limits=Limits({"steps": 11})),
            "даже кратчайший путь по графу проходит 22 узла, а тариф разрешает 11 шагов",
            None,
            {"steps": 22, "limit": 11},
        ),
    ],
)
def test_a_problem_in_russian(document, policy, message, hint, params):
    problem = check(document, policy)[0]
    russian = pickle.loads(pickle.dumps(problem)).in_locale("ru")
    assert (russian.message, russian.hint, problem.params) == (message, hint, params)
    assert russian.in_locale("en") == problem == problem.in_locale("de")
    assert message.endswith(problem.to_dict("ru")["text"])


@pytest.mark.parametrize("text", ["", "{", "[1 2]", '{"a" 1}', "1 2", '"a', '"\n"', r'"\q"', "NaN"])
def test_bad_json_in_russian(text):
    with pytest.raises(JsonError) as caught:
        parse_json(text)
    message = caught.value.problems[0].in_locale("ru").message
    assert not re.search("[a-z]{2}", message)


@pytest.mark.parametrize(
    "value", ["{0.__class__}", "\ud800\n", "x" * 10**6, float("nan"), 10**5000], ids=range(5)
)
def test_any_value_makes_short_plain_params(value):
    (problem,) = check({"nodes": [{"id": "a", "type": "entry"}], "version": value})
    for locale in LOCALES:
        shown = json.dumps(problem.to_dict(locale), ensure_ascii=False, allow_nan=False)
        assert len(shown.encode()) < 1000 and problem.in_locale(locale).message.isprintable()


@pytest.mark.parametrize(
    ("preferred", "chosen"),
    [
        (None, "en"),
        ("ru_RU", "ru"),
        ("de-DE, de;q=0.9, RU;q=0.8, en;q=0.7", "ru"),
        ("ru;q=0.5, en-GB", "en"),
        ("ru;q=0", "en"),
        ("ru;q=high, *", "en"),
    ],
)
def test_choosing_a_language(preferred, chosen):
    assert choose_locale(preferred) == chosen
