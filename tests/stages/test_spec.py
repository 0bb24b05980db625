import json
import subprocess
import sys

import pytest

from stageflow import (
    BaseStage,
    EventSpec,
    InputSpec,
    RegistryError,
    StageContractError,
    get_stage,
    get_stages,
    get_stages_by_category,
    register_stage,
)
from stageflow.stages.spec import spec_of
from stageflow.testing import isolated_stages


@pytest.fixture(autouse=True)
def own_registry():
    with isolated_stages():
        yield


def stage(docstring, *bases, **attributes):
    return type("Subject", bases or (BaseStage,), {"__doc__": docstring, **attributes})


class Full(BaseStage):
    """
    description: {en: Greets, ru: Здоровается}
    icon: 👋
    color: "#fff"
    arguments:
      who: string
      times: {type: int, default: 2, description: {ru: Сколько раз}}
      tone: {optional: true}
      "*": any
    types: {Greeting: string}
    outputs:
      text: Greeting
    reserve:
      calls: 1
      tokens: args.times * 10
    """

    category = "spec.demo"
    allowed_events = (EventSpec("said", {"en": "Said", "ru": "Сказано"}, {"words": list[str]}),)
    allowed_inputs = (InputSpec("go"),)


def test_a_spec_is_described_as_json():
    specs = register_stage("SpecFull")(Full).get_specs("en")
    schemas = [field.pop("schema") for field in (*specs["arguments"], *specs["outputs"])]
    assert schemas == [{"type": "string"}, {"type": "integer"}, {}, {}, {"type": "string"}]
    assert json.loads(json.dumps(specs)) == {
        "stage_name": "SpecFull",
        "description": "Greets",
        "category": "spec.demo",
        "icon": "👋",
        "icon_mono": False,
        "color": "#fff",
        "arguments": [
            {"name": "who", "type": "string", "optional": False, "description": ""},
            {
                "name": "times",
                "type": "int",
                "optional": False,
                "description": "Сколько раз",
                "default": 2,
            },
            {"name": "tone", "type": "any", "optional": True, "description": ""},
            {"name": "*", "type": "any", "optional": False, "description": ""},
        ],
        "outputs": [{"name": "text", "type": "Greeting", "optional": False, "description": ""}],
        "allowed_events": [
            {"type": "said", "description": "Said", "payload_schema": {"words": ["str"]}}
        ],
        "allowed_inputs": [
            {
                "type": "go",
                "description": None,
                "required": True,
                "default": None,
                "payload_schema": None,
            }
        ],
        "reserve": {"calls": 1, "tokens": "args.times * 10"},
        "secrets": [],
        "timeout": 30,
        "skipable": False,
    }
    assert (spec_of(Full).required, spec_of(Full).defaults) == ({"who"}, {"times": 2})


@pytest.mark.parametrize(
    ("locale", "prose"),
    [(None, {"en": "Greets", "ru": "Здоровается"}), ("ru-RU", "Здоровается"), ("de", "Greets")],
)
def test_prose_follows_the_locale(locale, prose):
    assert Full.get_specs(locale)["description"] == prose


def test_fields_may_be_a_list():
    listed = stage("arguments: [a, b: int, {name: c, default: [1]}, d: {type: str}, name: str]")
    fields = spec_of(listed).arguments.values()
    assert [(f.name, f.type) for f in fields] == [
        ("a", "any"),
        ("b", "int"),
        ("c", "any"),
        ("d", "str"),
        ("name", "str"),
    ]


@pytest.mark.parametrize(
    "docstring", [None, "Sends: it, {now", "Paints.\n\nArgs:\n    color: a name: or a code"]
)
def test_prose_declares_nothing(docstring):
    spec = spec_of(stage(docstring))
    assert (spec.arguments, spec.outputs, spec.reserve) == (None, None, {})


@pytest.mark.parametrize(
    "docstring",
    [
        "reserve: {tokens: 5}",
        "reserve:\n      tokens: 5\n    ",
        "description: x\n    reserve:\n      tokens: 5\n    ",
        "\r\n    reserve:\r\n      tokens: 5.0\r\n    ",
    ],
)
def test_a_reservation_is_read_however_the_docstring_is_laid_out(docstring):
    assert stage(docstring).get_specs()["reserve"] == {"tokens": 5}


def test_a_subclass_inherits_what_it_does_not_declare_even_from_an_unregistered_mixin():
    mixin = type("Mixin", (), {"__doc__": "reserve: {rows: 3}"})
    middle = stage("Only prose.", mixin, Full)
    specs = stage("description: Other\nreserve: {calls: 2}", middle).get_specs()
    assert specs["reserve"] == {"calls": 2, "tokens": "args.times * 10", "rows": 3}
    assert (specs["description"], specs["icon"], len(specs["arguments"])) == ("Other", "👋", 4)


@pytest.mark.parametrize(
    ("docstring", "message"),
    [
        ("reserve: {tokens: 5", "not valid YAML"),
        ("Calls a model.\n\nreserve:\n  tokens: 5", "not valid YAML"),
        ("Notes:\n\n  reserve: {tokens: 5}\nMore: x", "must be a YAML mapping"),
        ("reserve: {a: 1}\nreserve: {b: 1}", "'reserve' twice"),
        ("reserve: {a: 9, a: 1}", "'a' twice"),
        ("description: x\nreserves: {a: 1}", "did you mean 'reserve'"),
        ("icon: x\narguments:\n  a: int\n  reserve:\n    tokens: 5", "inside another key"),
        ("icon: x\ndescription: |\n  Asks.\n  reserve: {tokens: 5}", "inside another key"),
        ("reserve:", "must map meters"),
        ("reserve: [tokens]", "must map meters"),
        ("reserve: {tokens: -1}", "reserve.tokens: an amount"),
        ("reserve: {tokens: true}", "reserve.tokens: an amount"),
        ("reserve: {steps: args.n}", "belongs to the engine"),
        ("reserve: {tokens: args.n +}", "reserve.tokens"),
        ("reserve: {tokens: vars.n}", "not 'vars'"),
        ("reserve: {tokens: len(args.n)}", "no function 'len'"),
        ("reserve: {tokens: int(now())}", "not available in a reserve"),
        ("icon: x\nargumnets: {a: int}", "did you mean 'arguments'"),
        ("icon: x\nsecrets: KEY", "secrets must be a list"),
        ("arguments: {a: {type: int, maximun: 3}}", "arguments.a: .*did you mean 'maximum'"),
        ("outputs: {a: {description: One, two}}", "outputs.a: unknown key 'two'.*comma"),
        ("arguments: {a: {type: int, maximum: 3, maximum: 9}}", "'maximum' twice"),
        ("arguments: [a, a: int]", "listed twice"),
        ("arguments: {a: strng}", "did you mean 'string'"),
        ("arguments: {a: list<Ticket>}", "unknown type 'Ticket' .declare it"),
        ("arguments: {a: list<}", "malformed type"),
        ("arguments: {a: int<int>}", "there is no type"),
        ("arguments: {a: 5}", "a type is a string or an object"),
        ("icon: x\ntypes: {A: B, B: int | A}", "defined by itself"),
        ("icon: x\ntypes: {string: any}", "cannot name a type"),
        ("arguments: {a: {optional: 'no'}}", "true or false"),
        ("arguments: {a: {type: int, default: ten}}", "default: expected int, got str"),
        ("arguments: {a: {type: int, default: 9, maximum: 3}}", "default: expected at most 3"),
        ("arguments: {'*': {default: 1}}", "no default"),
        ("arguments: {a: {maximum: 3}}", "needs the type to be a number, not any"),
        ("arguments: {a: {type: int, max_length: 3}}", "a string, a list or a map"),
        ("arguments: {a: {type: list, max_length: -1}}", "whole number from 0"),
        ("arguments: {a: {type: number, maximum: .nan}}", "maximum is a number"),
        ("arguments: {a: {type: number, minimum: 2, maximum: 1}}", "above maximum"),
        ("arguments: {a: {enum: []}}", "one value or more"),
        ("arguments: {a: {type: string, enum: [yes, no]}}", "needs quotes"),
        ("arguments: text", "mapping or a list"),
        ("arguments: {on: bool}", "put it in quotes"),
    ],
)
def test_a_bad_spec_is_refused_at_registration(docstring, message):
    for cls in (stage(docstring), stage(None, stage(docstring))):
        with pytest.raises(StageContractError, match=f"(?s)^Subject: .*{message}"):
            register_stage("SpecBad")(cls)
    assert "SpecBad" not in get_stages()


def test_a_bad_timeout_is_refused():
    with pytest.raises(StageContractError, match="timeout must be"):
        register_stage("SpecBad")(stage(None, timeout="30"))


def test_the_registry_refuses_a_taken_name_an_unknown_name_and_what_is_no_stage():
    first = register_stage("SpecOne")(stage(None, category="spec.one"))
    with pytest.raises(RegistryError, match="'SpecOne' already registered"):
        register_stage("SpecOne")(stage(None))
    with pytest.raises(RegistryError, match="'SpecTwo' not found in registry"):
        get_stage("SpecTwo")
    with pytest.raises(RegistryError, match="subclass of BaseStage"):
        register_stage("SpecTwo")(dict)
    with pytest.raises(RegistryError, match="needs a name"):
        register_stage(first)
    get_stages().clear()
    assert get_stage("SpecOne") is first and get_stages_by_category()["spec.one"] == [first]


def test_without_docstrings_only_a_stage_that_needs_none_can_register():
    program = """
import sys, stageflow
print(len(stageflow.get_stages()), "yaml" in sys.modules)
stageflow.register_stage("A")(type("A", (stageflow.BaseStage,), {}))
"""
    done = subprocess.run([sys.executable, "-BOO", "-c", program], capture_output=True, text=True)
    assert done.stdout == "21 False\n" and "python -OO strips docstrings" in done.stderr


@pytest.mark.parametrize("details", ["bool", "{type: bool, default: false}"])
def test_an_argument_may_be_called_reserve(details):
    specs = stage(f"icon: x\narguments:\n  reserve: {details}").get_specs()
    assert ([field["name"] for field in specs["arguments"]], specs["reserve"]) == (["reserve"], {})


@pytest.mark.parametrize(
    ("spellings", "fit", "unfit"),
    [
        (("string", "str", "String", "text"), "a", ["a"]),
        (("int", "integer"), 1, True),
        (("number", "float", "double"), 1, "1"),
        (("bool", "boolean"), True, 1),
        (("map", "dict", "object", "Dict", "dict[str, Any]"), {"a": 1}, []),
        (("list", "array", "List", "list[Any]"), [1], {}),
        (("list<str>", "list[str]", "List[str]", "string[]", "tuple[str, ...]"), ["a"], [1]),
        (("map<int>", "dict[str, int]", "Mapping[str, int]"), {"a": 1}, {"a": "1"}),
        (("str?", "str | None", "Optional[str]", "Union[str, None]"), None, 1),
        (("bytes",), b"", ""),
    ],
)
def test_a_type_has_its_usual_spellings(spellings, fit, unfit):
    for spelling in spellings:
        expected = spec_of(stage(f"arguments:\n  a: {spelling}")).argument_type("a")
        assert expected.mismatch(fit) is None and expected.mismatch(unfit), spelling


def test_each_field_has_a_json_schema():
    docstring = """
    types:
      Line: {sku: string, "note?": string}
      Tree: {children: list<Tree>}
    arguments:
      mode: {type: string, enum: [fast, slow]}
      limit: {type: number, minimum: 1, maximum: 9}
      lines: {type: list<Line>, max_length: 3}
      tree: Tree
    secrets: [CRM_TOKEN]
    """
    specs = stage(docstring).get_specs()
    text, tree = {"type": "string"}, {"$ref": "#/$defs/Tree"}
    line = {"type": "object", "properties": {"sku": text, "note": text}, "required": ["sku"]}
    children = {"children": {"type": "array", "items": tree}}
    defs = {"Tree": {"type": "object", "properties": children, "required": ["children"]}}
    assert [field["schema"] for field in specs["arguments"]] == [
        {"type": "string", "enum": ["fast", "slow"]},
        {"type": "number", "minimum": 1, "maximum": 9},
        {"type": "array", "items": line, "maxItems": 3},
        {**tree, "$defs": defs},
    ]
    assert specs["secrets"] == ["CRM_TOKEN"]


def test_a_payload_schema_that_cannot_be_read_is_refused():
    cls = stage(None, allowed_events=[EventSpec("said", None, {"words": 5})])
    with pytest.raises(StageContractError, match="allowed_events: 'said': 5 is not a type"):
        register_stage("SpecBad")(cls)
