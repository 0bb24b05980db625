import asyncio
import gc
import json
from datetime import UTC, datetime
from decimal import Decimal
from math import inf, nan

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stageflow import (
    Context,
    ExpressionError,
    Limits,
    Pipeline,
    Session,
    StageContractError,
    cel,
    get_stages,
)
from stageflow.builtins import containers, text
from stageflow.testing import run_stage
from tests.support.virtual_time import run_virtual

BUILTINS = {n: c for n, c in get_stages().items() if (c.category or "").startswith("builtin.")}


def session(name, arguments, limits=None, **options):
    """One built-in whose arguments are variables, with its outputs written as `out_<field>`."""
    fields = [field["name"] for field in BUILTINS[f"{name}Stage"].get_specs()["outputs"]]
    node = {
        "id": "a",
        "type": "stage",
        "stage": f"{name}Stage",
        "arguments": {"vars": list(arguments)},
        "outputs": {field: f"out_{field}" for field in fields},
        "consume": list(arguments),
    }
    pipeline = Pipeline.from_dict({"entry": "a", "nodes": [node]})
    return Session("run", pipeline, Context(vars=arguments), limits=limits, **options)


def run(name, arguments, **gauges):
    return asyncio.run(session(name, arguments, Limits(gauges=gauges)).run())


def outputs(name, /, **arguments):
    return asyncio.run(run_stage(f"{name}Stage", arguments)).outputs


def doubled(times, leaf=1):
    value = [leaf]
    for _ in range(times):
        value = [value, value]
    return value


def test_each_is_described_in_both_languages():
    assert len(BUILTINS) == 21
    for name, cls in BUILTINS.items():
        specs = cls.get_specs()
        for described in (specs, *specs["arguments"], *specs["outputs"]):
            assert list(described["description"]) == ["en", "ru"]
        assert specs["icon"] and cls.pure == (name != "SleepStage")


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("SetValue", {"value": None}, {"value": None}),
        ("CopyValue", {}, {"value": None}),
        ("CopyValue", {"value": None, "default": 3}, {"value": 3}),
        ("CopyValue", {"value": 0, "default": 3}, {"value": 0}),
        ("Increment", {}, {"value": 1}),
        ("Increment", {"current": 1.5, "delta": -2}, {"value": -0.5}),
        ("MergeDict", {"src": {"a": [1]}}, {"merged": {"a": [1]}}),
        ("MergeDict", {"src": {"a": 1}, "dst": {"b": 2, "a": 0}}, {"merged": {"b": 2, "a": 1}}),
        ("PickKeys", {"src": {"a": 1, "b": 2}, "keys": [*"bzab"]}, {"result": {"b": 2, "a": 1}}),
        ("DropKeys", {"src": {"a": 1, "b": 2}, "keys": ["a", "a", 1]}, {"result": {"b": 2}}),
        ("AppendList", {"value": [1]}, {"list": [[1]]}),
        ("AppendList", {"list": None, "value": 1}, {"list": [1]}),
        ("ExtendList", {"list": [1], "items": [2, 3]}, {"list": [1, 2, 3]}),
        ("ExtendList", {"items": []}, {"list": []}),
        ("FilterList", {"items": [1, 3], "condition": "item > vars.n", "n": 2}, {"list": [3]}),
        ("FilterList", {"items": [0, 1], "condition": "item == size(vars)"}, {"list": [0]}),
        ("PopList", {"items": [1, 2]}, {"list": [1], "popped": 2}),
        ("PopList", {"items": [[1], 2], "index": 0}, {"list": [2], "popped": [1]}),
        ("Concat", {"parts": []}, {"value": ""}),
        (
            "Concat",
            {"parts": ["a", 1.0, True, None, [1, "x"], {"k": {}}], "separator": "|"},
            {"value": "a|1.0|True|None|[1, 'x']|{'k': {}}"},
        ),
        ("Assert", {"condition": "vars.n > 1", "n": 2}, {}),
    ],
)
def test_results(name, arguments, expected):
    assert repr(outputs(name, **arguments)) == repr(expected)


VALUES = {"n": 3000, "price": 2.5, "s": "é", "w": 9, "xs": [None, "é"], "имя": "Ада"}


@pytest.mark.parametrize(
    "template",
    [
        "{{n}} {n:,} {price:.2f} {имя}",
        "{s!r} {s!a} {s!s} {xs} {xs!a}",
        "{n:{w}} {price:>{w}.{w}f} {xs!s:>20}",
        "{s:.1000000} {s:9>3} {n:0000000005}",
    ],
)
def test_a_template_reads_as_str_format_does(template):
    result = run("Template", {"template": template, **VALUES}, frame_bytes=1000)
    assert result.context.vars["out_value"] == template.format(**VALUES)


def test_a_value_that_is_cut_short_is_printed_once_however_often_it_is_named():
    template = "{x!r:.1}" * 10_000
    assert outputs("Template", template=template, x=[0] * 50_000) == {"value": "[" * 10_000}


def test_a_host_object_prints_its_str_and_never_its_attributes():
    class Client:
        def __repr__(self):
            return "Client(key='hunter2')"

    template = "{c} {c!r} {cs} {price:.1f} {day:%Y}"
    day = datetime(2020, 1, 2, tzinfo=UTC)
    values = {"c": Client(), "cs": [Client()], "price": Decimal("2.50"), "day": day}
    assert outputs("Template", template=template, **values) == {
        "value": "<Client> <Client> [<Client>] 2.5 2020"
    }


def test_unique_compares_as_json_does():
    first = [1, True, 0, False, None, "1", "True", b"1", [1], [True], [], {}, [[]], 0.5]
    first += [{"a": 1, "b": 2}, {"a": 2, "b": 1}, ["a", "b"], ["b", "a"], ["a,b"], {1, 2}]
    again = [1.0, -0.0, [1.0], {"b": 2, "a": 1}, "1", None]
    assert repr(outputs("UniqueList", items=first + again)["list"]) == repr(first)


def test_unique_is_not_slowed_by_equal_hashes_or_shared_values():
    items = [k * (2**61 - 1) for k in range(30_000)]
    items += [doubled(100), doubled(100), doubled(100, 2)]
    node = {"id": "a", "type": "stage", "stage": "UniqueListStage"}
    node |= {"arguments": {"vars": ["items"]}, "outputs": {"n.$": "size(output.list)"}}
    graph = Pipeline.from_dict({"entry": "a", "nodes": [{**node, "consume": ["items"]}]})
    result = asyncio.run(Session("run", graph, Context(vars={"items": items})).run())
    assert result.context.vars["n"] == 30_002


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("AppendList", {"list": "a", "value": 1}, "'list': expected list.*, got str"),
        ("ExtendList", {"items": None}, "'items': expected list.*, got null"),
        ("Increment", {"current": True}, "'current': expected number.*, got bool"),
        ("Increment", {"current": 2**62, "delta": 2**62}, "64-bit"),
        ("Increment", {"current": 10**400, "delta": 0.5}, "64-bit"),
        ("Increment", {"current": 1e308, "delta": 1e308}, "finite"),
        ("MergeDict", {"src": [1]}, "'src': expected object.*, got list"),
        ("PickKeys", {"src": {}, "keys": "ab"}, "'keys': expected list"),
        ("DropKeys", {"src": {}, "keys": [[1]]}, "'keys' must hold keys"),
        ("PopList", {"items": []}, "cannot pop from an empty list"),
        ("PopList", {"items": [1], "index": -2}, "index -2 is out of range"),
        ("PopList", {"items": [1], "index": 10**5000}, "out of range"),
        ("PopList", {"items": [1], "index": 0.5}, "'index': expected int"),
        ("FilterList", {"items": [], "condition": "1" * 10_001}, "the most is 10,000"),
        ("Assert", {"condition": True}, "'condition': expected string"),
        ("Concat", {"parts": [], "separator": 1}, "'separator': expected string"),
        ("Concat", {"parts": [10**5000]}, "too many digits"),
        ("Sleep", {"seconds": "1"}, "'seconds': expected number"),
        ("Sleep", {"seconds": nan}, "NaN"),
    ],
)
def test_a_wrong_argument_is_a_contract_error(name, arguments, message):
    with pytest.raises(StageContractError, match=f"{name}Stage: .*{message}"):
        run(name, arguments)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        *((t, "not an argument name") for t in ("{}", "{0}", "{s.__class__}", "{xs[0]}")),
        ("{n:{s.__class__}}", "not an argument name"),
        ("{nope}", "no such argument"),
        ("{template}", "no such argument"),
        ("{", "cannot be read"),
        ("{s!x}", "unknown conversion"),
        ("{s:d}", "cannot format 's'"),
        ("{xs:>9}", "cannot format 'xs'"),
        ("{n:{w:{w}}}", "bare name"),
        ("{n:" + "0" * 101 + "}", "more than 100 characters"),
        ("{n:>1500000000}", "would pass 16,000,000 characters"),
        ("{price:.1500000000f}", "would pass 16,000,000 characters"),
        ("{n:{n}{n}{n}}", "would pass 16,000,000 characters"),
        ("{n:>١٥٠٠٠٠٠٠٠٠}", "would pass 16,000,000 characters"),
    ],
)
def test_a_bad_template_is_refused(template, message):
    with pytest.raises(StageContractError, match=message):
        run("Template", {"template": template, **VALUES})


def test_assert_fail_and_log_say_what_they_were_given():
    with pytest.raises(AssertionError, match=r"^assertion failed"):
        run("Assert", {"condition": "false"})
    with pytest.raises(ExpressionError):
        run("Assert", {"condition": "1 +"})
    with pytest.raises(RuntimeError, match=r"^\['no'\]"):
        run("Fail", {"message": ["no"]})
    result = asyncio.run(run_stage("LogStage", {"n": [1]}))
    assert result.payloads("log") == [{"message": "", "n": [1]}]


@pytest.mark.parametrize(
    ("seconds", "status"), [(-1, "completed"), (2, "completed"), (inf, "budget_exceeded")]
)
def test_sleep_is_on_the_clock(seconds, status):
    result = run_virtual(session("Sleep", {"seconds": seconds}, Limits({"seconds": 5})).run())
    assert result.status == status
    assert result.meters["seconds"] == pytest.approx(min(max(seconds, 0), 5), abs=0.1)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Template", {"template": "{x:>1500000000}", "x": 1}),
        ("Template", {"template": "{x}" * 10_000, "x": "y" * 50_000}),
        ("Template", {"template": "{x:>999}" * 10_000, "x": 1}),
        ("Template", {"template": "{x:" + "%99999Y" * 9 + "}", "x": datetime(2020, 1, 1)}),
        ("WriteJson", {"value": [[[[[[[[[0] * 40_000]]]]]]]], "indent": 8}),
        ("WriteCsv", {"rows": [{}] * 10_000, "columns": [""] * 10_000}),
        ("ParseCsv", {"text": "x" * 2000 + "\n1" * 30_000}),
        ("Concat", {"parts": [""] * 10_000, "separator": "y" * 50_000}),
    ],
)
def test_a_result_is_refused_near_the_limit_and_not_at_its_full_size(name, arguments):
    stop = run(name, arguments, frame_bytes=100_000).result
    assert stop["meter"] == "frame_bytes"
    assert stop["spent"] < 1_000_000 or ":>15" in arguments["template"]


def test_a_log_event_cannot_multiply_a_variable():
    node = {"id": "a", "type": "stage", "stage": "LogStage"}
    node["arguments"] = {"vars": {f"copy{i}": "big" for i in range(50)}}
    graph = Pipeline.from_dict({"entry": "a", "nodes": [node]})
    limits = Limits(gauges={"frame_bytes": 2000})
    result = asyncio.run(Session("r", graph, Context(vars={"big": "x" * 999}), limits=limits).run())
    assert result.result["meter"] == "frame_bytes"


def test_with_no_frame_limit_a_result_still_has_a_ceiling(monkeypatch):
    monkeypatch.setattr(containers, "MAX_LENGTH", 1000)
    monkeypatch.setattr(text, "MAX_LENGTH", 1000)
    with pytest.raises(StageContractError, match="would pass 1,000 characters"):
        run("Concat", {"parts": doubled(100)})
    with pytest.raises(StageContractError, match="would pass 1,000 items"):
        run("ExtendList", {"list": [0] * 600, "items": [0] * 600})


LONG = 200_000


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FilterList", lambda: {"items": [0] * LONG, "condition": "false"}),
        ("UniqueList", lambda: {"items": [[0] * LONG]}),
        ("Concat", lambda: {"parts": [[[""] * LONG]]}),
        ("Template", lambda: {"template": "{x}" * LONG, "x": ""}),
        ("PickKeys", lambda: {"src": {}, "keys": [0] * LONG * 5}),
        ("ParseJson", lambda: {"text": json.dumps([[0]] * LONG)}),
        ("WriteJson", lambda: {"value": [[0] * LONG]}),
        ("ParseCsv", lambda: {"text": "a\n" + "\n" * LONG}),
        ("WriteCsv", lambda: {"rows": [[0] * LONG]}),
        ("MergeDict", lambda: {"src": dict.fromkeys(range(LONG))}),
    ],
)
def test_a_long_stage_can_be_stopped_in_the_middle(name, arguments):
    def stop_soon(event):
        if event.type == "stage_started":
            asyncio.get_running_loop().call_soon(running.stop)

    running = session(name, arguments(), event_handler=stop_soon)
    result = asyncio.run(running.run())
    assert result.status == "stopped"
    assert "stage_completed" not in [event.type for event in result.history]


KEYS = st.sampled_from(["a", "b", "я", '"', "long key"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.text("aя\n'\"", max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


def compact(value, **options):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), **options)


def depth(value):
    if not isinstance(value, (list, dict)):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.lists(JSON, min_size=1), st.dictionaries(KEYS, JSON), st.dictionaries(KEYS, JSON))
def test_results_agree_with_plain_python_and_know_their_size_and_depth(items, src, dst):
    firsts = {}
    for item in items:
        firsts.setdefault(compact(item, sort_keys=True), item)
    cases = [
        ("MergeDict", {"src": src, "dst": dst}, dst | src),
        ("PickKeys", {"src": src, "keys": [*dst]}, {k: src[k] for k in dst if k in src}),
        ("DropKeys", {"src": src, "keys": [*dst]}, {k: src[k] for k in src if k not in dst}),
        ("AppendList", {"list": items, "value": src}, [*items, src]),
        ("ExtendList", {"list": items[1:], "items": [*dst]}, [*items[1:], *dst]),
        ("PopList", {"items": items}, items[:-1]),
        ("UniqueList", {"items": items}, [*firsts.values()]),
        ("FilterList", {"items": items, "condition": "item != []"}, [i for i in items if i != []]),
        ("Concat", {"parts": items, "separator": ","}, ",".join(map(str, items))),
    ]
    for name, arguments, expected in cases:
        seen = {}

        class Probe(BUILTINS[f"{name}Stage"]):
            def set_outputs(self, outputs, seen=seen):
                seen["result"] = next(iter(outputs.values()))
                super().set_outputs(outputs)

        asyncio.run(run_stage(Probe, arguments, limits=Limits(gauges={"frame_bytes": 10**6})))
        result = seen["result"]
        assert compact(result) == compact(expected)
        if name != "Concat":
            assert result.depth == depth(expected)
            assert result.size in (0, len(compact(expected).encode()))


def test_long_conditions_do_not_pile_up_in_the_process():
    for number in range(40):
        outputs("Assert", condition=f"{number} >= 0 // {'pile' * 100}")
    gc.collect()
    programs = [each for each in gc.get_objects() if type(each) is cel.Program]
    assert sum("pilepile" in getattr(program, "source", "") for program in programs) <= 8
